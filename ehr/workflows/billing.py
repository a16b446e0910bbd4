"""Billing an encounter, to an insurer or to the patient, and correcting, cancelling or settling the bill.

To correct a bill, give its id and version in place of the encounter's. It is cancelled as the new one is filed.
"""

from collections.abc import Collection
from decimal import Decimal

from django.conf import settings

from ehr import gate
from ehr.fhir.claims import REMAINDER
from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text
from ehr.fhir.status import is_void
from ehr.gate.readers import patient_if_reader, readers
from ehr.metadata.ids import owner_of
from ehr.notifications import Link, notify, with_power
from ehr.workflows import saving
from ehr.workflows.entries.terms import hl7
from ehr.workflows.queues.answering import Answer
from ehr.workflows.queues.listing import Task
from ehr.workflows.queues.unbilled import Payer
from ehr.workflows.saving import CareError, now, put, reference
from policies.actors import Actor
from policies.engine.events import HOME
from policies.ledger import Chain
from policies.models import Organisation

LARGEST_CHARGE = Decimal("99999999.99")
SELF_PAY = "Self-pay"
_CENT = Decimal("0.01")


def claim(
    *, by: Actor, encounter: str, after: int, insurer: str, charge: Decimal, diagnoses: Collection[str] = ()
) -> str:
    """Bills an insurer. The ids come from a `QueuedTask`. Raises `NotWaiting` if the encounter is billed already."""
    patient, payers = owner_of(encounter), list[Payer]()

    def make(task: Task) -> Resource:
        payers[:] = [one for one in task.payers if one.id == insurer]
        cited = [one for one in task.diagnoses if one["id"] in diagnoses]
        if not payers:
            raise CareError("That insurer did not cover the patient on the day.", "payer")
        if len(cited) != len(set(diagnoses)):
            raise CareError("The encounter's diagnoses have changed. Choose them again.", "diagnoses")
        [payer] = payers
        coverage = (reference("Coverage", payer.coverage) if payer.coverage else {}) | {"display": payer.name}
        numbered = list(enumerate(cited, 1))
        return put(
            _bill(task.record, charge, coverage),
            insurer={"display": payer.name},
            diagnosis=[{"sequence": number, "diagnosisCodeableConcept": one["code"]} for number, one in numbered],
            # The links carry each diagnosis's labels to the claim, a later correction of them too.
            supportingInfo=[
                {
                    "sequence": number,
                    "category": hl7("claiminformationcategory", "info"),
                    "valueReference": reference("Condition", one["id"]),
                }
                for number, one in numbered
            ],
        )

    def tell(chain: Chain, saved: str, _: str) -> None:
        staff = readers(chain, saved, with_power(chain, "adjudicate"), organisation=insurer)
        notify(chain, staff, "A claim has come in.", Link("adjudicate", (patient, saved)))
        if payers[0].barred:
            message = "Your insurer can't see a new claim, or pay it, unless your privacy choices allow that."
            notify(chain, patient_if_reader(chain, saved), message, Link("privacy", (patient,)))

    return gate.write(by, [Answer("unbilled", encounter, after=after, make=make, tell=tell)]).records[0]


def mark_self_paid(*, by: Actor, encounter: str, after: int, charge: Decimal) -> str:
    """Bills the patient. The bill is addressed to no insurer, so none can see it or count it."""

    def make(task: Task) -> Resource:
        return _bill(task.record, charge, {"display": SELF_PAY})

    def tell(chain: Chain, saved: str, _: str) -> None:
        link = Link("chart-section", (chain.name, "claims"))
        notify(chain, patient_if_reader(chain, saved), "A visit has been billed to you, and to no insurer.", link)

    return gate.write(by, [Answer("unbilled", encounter, after=after, make=make, tell=tell)]).records[0]


def cancel(*, by: Actor, bill: str, after: int) -> None:
    """Cancels the bill. The insurer and the patient are notified, and the encounter waits for billing again."""
    copy = saving.latest(by, "Claim", bill, after)
    if is_void(copy):
        raise CareError("This bill is cancelled already.")
    saving.amend(by, put(copy, status="cancelled"))


def bill_remainder(*, by: Actor, claim: str, after: int, charge: Decimal) -> str:
    """Bills the patient for up to what the insurer has left unpaid. The rest of that is written off."""

    def make(task: Task) -> Resource:
        if task.remainder is None or not is_amount(charge, task.remainder.amount):
            raise CareError("Enter an amount of no more than the remainder, with two decimals at most.", "charge")
        amount, kept = money(charge, task.remainder.currency), ("type", "patient", "provider", "priority")
        service = {"text": "What the insurer did not pay" if charge else "Written off: what the insurer did not pay"}
        return put(
            {"status": "active", "use": "claim", "created": now(), "total": amount},
            **{name: task.record.get(name) for name in (*kept, "billablePeriod")},
            related=[{"claim": reference("Claim", claim), "relationship": {"coding": [REMAINDER]}}],
            insurance=[{"sequence": 1, "focal": True, "coverage": {"display": SELF_PAY}}],
            item=[{"sequence": 1, "productOrService": service, "net": amount}],
        )

    def tell(chain: Chain, saved: str, _: str) -> None:
        message = "You have been billed for what your insurer did not pay."
        if charge:
            notify(chain, patient_if_reader(chain, saved), message, Link("chart-section", (chain.name, "claims")))

    return gate.write(by, [Answer("remainders", claim, after=after, make=make, tell=tell)]).records[0]


def money(amount: Decimal, currency: str = "") -> Element:
    return {"value": amount.quantize(_CENT), "currency": currency or settings.WARDKEY_CURRENCY}


def is_amount(amount: Decimal, most: Decimal = LARGEST_CHARGE) -> bool:
    return amount.is_finite() and 0 <= amount <= most and amount == amount.quantize(_CENT)


def _bill(visit: Resource, charge: Decimal, coverage: Element) -> Resource:
    if not is_amount(charge):
        raise CareError(f"Enter an amount of up to {LARGEST_CHARGE:,}, with two decimals at most.", "charge")
    item = {
        "sequence": 1,
        "productOrService": next(iter(elements(visit, "type")), {"text": "Encounter"}),
        "net": money(charge),
        "encounter": [reference("Encounter", visit["id"])],
    }
    bill = {
        "status": "active",
        "type": hl7("claim-type", "institutional" if text(visit, "class.code") in ("EMER", "IMP") else "professional"),
        "use": "claim",
        "patient": reference("Patient", owner_of(visit["id"])),
        "created": now(),
        "provider": {"display": Organisation.objects.get(id=HOME).name},
        "priority": hl7("processpriority", "normal"),
        "insurance": [{"sequence": 1, "focal": True, "coverage": coverage}],
        "item": [put(item, servicedDate=text(visit, "period.start")[:10])],
        "total": money(charge),
    }
    return put(bill, billablePeriod=visit.get("period"))
