"""A doctor's referrals, which open the chart to a colleague or a partner hospital for a limited time."""

from collections.abc import Sequence
from datetime import date, timedelta

from django.utils.timezone import localdate

from ehr.consent.proxies import last_day
from ehr.gate.readers import patient_if_reader, readers
from ehr.notifications import Link, notify
from ehr.workflows import saving
from ehr.workflows.charting import blank_order
from ehr.workflows.saving import CareError, put
from ehr.workflows.team import carers, end_of
from policies import ledger
from policies.actors import Actor
from policies.engine.acts import own_care_ends
from policies.engine.events import RelationshipSet
from policies.ledger import Chain
from policies.models import Account, Organisation

LONGEST_DAYS = 365


def recipients(by: Actor) -> dict[str, str]:
    """Returns the names of possible recipients by handle: colleagues first, then partner hospitals."""
    partners = sorted(Organisation.objects.filter(kind="partner"), key=lambda one: one.name)
    colleagues = {f"user:{one.id}": one.display_name for one in carers(by) if one.id != by.id}
    return colleagues | {f"org:{one.id}": one.name for one in partners}


def refer(*, by: Actor, patient: str, to: str, until: date, reason: str, encounter: str = "", key: str = "") -> str:
    """Saves the letter and grants access in one transaction. An existing grant that lasts longer is kept."""
    with ledger.transaction(by, patient) as chains:
        if "care" not in chains[patient].context.ties:
            chains[patient].refuse("refer", "the patient is not in the actor's care")
    if (name := recipients(by).get(to)) is None:
        raise CareError("Choose a colleague or a hospital from the list.", "to")
    if not localdate() <= until <= localdate() + timedelta(LONGEST_DAYS):
        raise CareError("Choose a day between today and a year from now.", "until")
    if not reason.strip():
        raise CareError("Give the reason.", "reason")
    end, own_end = end_of(until), own_care_ends(chains[patient].context)
    if own_end and end > own_end:
        raise CareError(f"Your own care of this patient ends on {last_day(own_end):%-d %b %Y}.", "until")
    tie = RelationshipSet("care" if to.startswith("user:") else "referral", to, end=end)
    letter = put(
        blank_order(by, patient, "ServiceRequest", encounter),
        code={"text": f"Referral to {name}"},
        reasonCode=[{"text": reason.strip()}],
        performer=[{"display": name}],
        occurrencePeriod={"start": localdate().isoformat(), "end": until.isoformat()},
    )

    def grant(chain: Chain, saved: Sequence[str]) -> None:
        held = (one for one in chain.context.relationships if (one.tie, one.holder) == (tie.tie, to))
        chain.record("refer", changes=[] if any(one.end is None or one.end >= end for one in held) else [tie])
        column = "id" if tie.tie == "care" else "organisation"
        staff = Account.objects.filter(**{column: to.partition(":")[2]}, service=False).values_list("id", flat=True)
        told = readers(chain, patient, staff)
        notify(chain, told, "A patient has been referred to you.", Link("chart", (patient,)))
        told = patient_if_reader(chain, saved[0])
        notify(chain, told, "Your doctor has made a referral.", Link("privacy", (patient,)))

    return saving.add(by, patient, [saving.new(letter, key)], grant)[0]
