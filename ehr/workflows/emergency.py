"""Emergency access: one patient's clinical record, at once and for a limited time, with a review afterwards.

Each verb is one transaction, and waits for no administrator, worker or broker.
"""

import secrets
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.gate import ChartChanges
from ehr.metadata.ids import new_patient_id
from ehr.metadata.submissions import Submission
from ehr.notifications import Link, notify, own_accounts, with_power
from ehr.review_queue import open_review, review_id
from policies import clock, ledger
from policies.actors import Actor
from policies.clock import LEEWAY_MS
from policies.engine.events import RelationshipEnded, RelationshipSet
from policies.ledger import Chain
from policies.models import Account, Relationship

LONGEST_REASON = 1000
Sex = Literal["female", "male", "unknown"]

# Easy to tell apart when spoken across a room.
_ALIASES = (
    "Alfa", "Bravo", "Delta", "Echo", "Foxtrot", "Golf", "Hotel", "Kilo", "Lima", "Quebec", "Sierra", "Tango",
    "Uniform", "Yankee", "Zulu",
)  # fmt: skip


class BadReason(ValueError):
    """Nothing was granted or logged. The message quotes nothing."""


class Grant(NamedTuple):
    patient: str
    end: int


def break_glass(*, by: Actor, patient: str, reason: str) -> int:
    """Returns when the access ends, in milliseconds since 1970. Raises `Refused` or `BadReason`."""
    reason = _checked(reason)
    with ledger.transaction(by, patient) as chains:
        return _grant(chains[patient], reason)


def register_unidentified(*, by: Actor, reason: str, sex: Sex = "unknown") -> Grant:
    """Opens a chart under an alias for someone who can't be named, with emergency access to it."""
    reason, patient, ends = _checked(reason), new_patient_id(), []

    def grant(chains: Mapping[str, Chain], _: object) -> None:
        ends.append(_grant(chains[patient], reason))

    identity = Submission(_unidentified_patient(sex), key=secrets.token_hex(8))
    gate.write(by, [ChartChanges(patient, [identity], new=True)], act="register-unidentified", then=grant)
    return Grant(patient, ends[-1])


def end_emergency(*, by: Actor, patient: str) -> None:
    """Ends the actor's own emergency access before its time."""
    with ledger.transaction(by, patient) as chains:
        if "emergency" not in chains[patient].context.ties:
            chains[patient].refuse("end-emergency", "the actor has no emergency access to this patient")
        chains[patient].record("end-emergency", changes=[RelationshipEnded("emergency", f"user:{by.id}")])


def running_grants(by: Actor) -> list[Grant]:
    """Lists the actor's current emergency grants, the first to end first."""
    now = clock.now()
    grants = Relationship.objects.filter(holder=f"user:{by.id}", tie="emergency", end__gt=now).exclude(start__gt=now)
    return [Grant(one.patient, one.end) for one in grants.order_by("end") if one.end]


def _checked(reason: str) -> str:
    reason = " ".join(reason.split())
    if not any(map(str.isalnum, reason)):
        raise BadReason("emergency access needs a reason: the nature of the emergency, in a few words")
    if len(reason) > LONGEST_REASON:
        raise BadReason(f"the reason for emergency access has at most {LONGEST_REASON:,} characters")
    return reason


def _grant(chain: Chain, reason: str) -> int:
    start, clinician = chain.context.time, chain.actor.id
    end = start + chain.context.policy.emergency_minutes * 60_000
    # A button that is pressed twice makes one review.
    cause = f"{clinician} {start // 60_000} {reason}"
    review = review_id(chain, "emergency", cause) if chain.exists else ""
    event = chain.record(
        "break-glass",
        changes=[RelationshipSet("emergency", f"user:{clinician}", start - LEEWAY_MS, end)],
        details={"reason": reason, "review": review},
    )
    account = Account.objects.select_related("organisation").get(id=clinician)
    # 42 CFR 2.51(c) requires these details. They are copied now, since names and roles can change later.
    about = {
        "recipient": account.display_name,
        "role": event.role,
        "affiliation": account.organisation.name if account.organisation else "",
        "via": chain.actor.via,
        "reason": reason,
        "end": end,
        "seq": event.seq,
    }
    if open_review(chain, "emergency", cause, about, subject=clinician):
        used = f"{account.display_name} ({event.role}) used emergency access"
        notify(chain, with_power(chain, "review"), f"{used} to a patient's record.", Link("review", (review,)))
        log = Link("access-log", (chain.name,))
        notify(chain, own_accounts(chain), f"{used} to your record. The privacy officer will review it.", log)
    return end


def _unidentified_patient(sex: Sex) -> Resource:
    alias = f"{secrets.choice(_ALIASES)} {secrets.randbelow(9000) + 1000}"
    return {
        "resourceType": "Patient",
        "name": [{"use": "temp", "family": "Unidentified", "given": [alias]}],
        "gender": sex,
    }
