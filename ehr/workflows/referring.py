"""A doctor's referrals, which open the chart to a colleague or a partner hospital for a limited time."""

from collections.abc import Sequence
from datetime import date, timedelta

from django.utils.timezone import localdate

from ehr.fhir.codec import Resource
from ehr.fhir.orders.courses import REFERRAL_TO
from ehr.gate.dependents.referrals import referred_staff
from ehr.gate.readers import patient_if_reader
from ehr.metadata.ids import owner_of
from ehr.metadata.states.referrals import STATES, state_of
from ehr.metadata.summaries import summary_of
from ehr.notifications import Link, notify
from ehr.periods import day_of, today
from ehr.workflows import saving
from ehr.workflows.charting import blank_order
from ehr.workflows.saving import CareError, put
from ehr.workflows.team import carers, end_of
from policies import ledger
from policies.actors import Actor
from policies.engine.rules.denial import own_care_ends
from policies.ledger import Chain
from policies.models import Organisation
from policies.wards import referrals

LONGEST_DAYS = 365


def recipients(by: Actor) -> dict[str, str]:
    """Returns the names of possible recipients by handle: colleagues first, then partner hospitals."""
    partners = sorted(Organisation.objects.filter(kind="partner"), key=lambda one: one.name)
    colleagues = {f"user:{one.id}": one.display_name for one in carers(by) if one.id != by.id}
    return colleagues | {f"org:{one.id}": one.name for one in partners}


def refer(*, by: Actor, patient: str, to: str, until: date, reason: str, encounter: str = "") -> str:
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
        last = f"{day_of(own_end) - timedelta(1):%-d %b %Y}"
        if "care" in chains[patient].context.involvement.ties:
            raise CareError(
                f"You have this patient through a stay or cover, so the last day is {last} at most.", "until"
            )
        raise CareError(f"Your own care of this patient ends on {last}.", "until")
    letter = put(
        blank_order(by, patient, "ServiceRequest", encounter),
        code={"text": REFERRAL_TO + name},
        reasonCode=[{"text": reason.strip()}],
        performer=[{"display": name}],
        occurrencePeriod={"start": localdate().isoformat(), "end": until.isoformat()},
    )

    def grant(chain: Chain, saved: Sequence[str]) -> None:
        referrals.grant(chain, saved[0], to, end)
        notify(chain, referred_staff(chain, to), "A patient has been referred to you.", Link("chart", (patient,)))
        told = patient_if_reader(chain, saved[0])
        notify(chain, told, "Your doctor has made a referral.", Link("privacy", (patient,)))

    return saving.add(by, patient, [saving.new(letter)], grant)[0]


def withdraw(*, by: Actor, referral: str, after: int) -> None:
    """Ends the referral's access, and any onward referral that depends on it. Access for another reason stays."""
    copy = saving.latest(by, "ServiceRequest", referral, after)
    if not can_be_withdrawn(copy):
        raise CareError("This referral has ended already.")
    ledger.require(ledger.permissions(by, owner_of(referral)), STATES["active"].moves["withdrawn"])
    saving.amend(by, put(copy, status=STATES["withdrawn"].status))


def can_be_withdrawn(letter: Resource) -> bool:
    summary = summary_of(letter)
    is_referral = letter["resourceType"] == "ServiceRequest" and bool(summary.last_day)
    return is_referral and STATES[state_of(summary, today())].allows("withdrawn")
