"""An insurer's answer to a claim that is addressed to it. An insurer can write nothing else."""

from decimal import Decimal

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text, values
from ehr.gate.readers import patient_if_reader, readers
from ehr.metadata.ids import owner_of
from ehr.metadata.states.bills import DENIED, PART_PAID
from ehr.metadata.states.stages import DECISION
from ehr.notifications import Link, notify, with_power
from ehr.workflows.billing import LARGEST_CHARGE, is_amount, money
from ehr.workflows.entries.terms import hl7
from ehr.workflows.queues.answering import Answer
from ehr.workflows.queues.listing import Task
from ehr.workflows.saving import CareError, now, put, reference
from policies.actors import Actor
from policies.ledger import Chain
from policies.models import Account

REASONS = (
    "The service is not covered by the plan",
    "The patient was not covered on that day",
    "It needed prior authorization",
    "It duplicates another claim",
    "Information is missing",
)
_MESSAGES = {DENIED: "An insurer has denied a claim.", PART_PAID: "An insurer has paid only part of a claim."}


def approve(*, by: Actor, claim: str, after: int, paid: Decimal) -> str:
    """Raises `NotWaiting` if the claim has been answered, cancelled or changed since version `after`."""
    return _answer(by, claim, after, paid, "")


def deny(*, by: Actor, claim: str, after: int, reason: str) -> str:
    """Denies the claim. Its encounter then waits for billing again."""
    if reason not in REASONS:
        raise CareError("Choose the reason.", "reason")
    return _answer(by, claim, after, Decimal(0), reason)


def charged(claim: Resource) -> Decimal | None:
    amounts = values(claim, "total.value") or values(claim, "item.net.value")
    numbers = [Decimal(one) for one in amounts if type(one) in (int, Decimal)]
    return sum(numbers, Decimal(0)) if numbers else None


def _answer(by: Actor, claim: str, after: int, paid: Decimal, denial: str) -> str:
    patient, decisions = owner_of(claim), list[str]()
    employer = Account.objects.select_related("organisation").get(id=by.id).organisation

    def make(task: Task) -> Resource:
        bill, most = task.record, charged(task.record)
        if not denial and not is_amount(paid, LARGEST_CHARGE if most is None else most):
            raise CareError("Enter an amount of no more than was charged, with two decimals at most.", "paid")
        decisions[:] = [DENIED if denial else PART_PAID if most is not None and paid < most else "approved"]
        assert employer  # or the claim could not be addressed to the actor
        amount = money(paid, text(bill, "total.currency"))
        # With the claim's dates, a consent that later withholds those days withholds the answer too.
        answer = put({}, **{name: bill.get(name) for name in ("type", "billablePeriod", "provider")})
        return put(
            answer,
            status="active",
            use="claim",
            patient=reference("Patient", patient),
            created=now(),
            insurer={"display": employer.name},
            claim=reference("Claim", claim),
            outcome="complete",
            disposition=denial,
            insurance=[{"focal": True, "coverage": {"display": employer.name}}],
            adjudication=[{"category": {"coding": [{"system": DECISION, "code": decisions[0]}]}}],
            total=[{"category": hl7("adjudication", "benefit"), "amount": amount}],
            payment=None if denial else {"date": now()[:10], "amount": amount},
        )

    def tell(chain: Chain, answer: str, biller: str) -> None:
        link = Link("chart-section", (patient, "claims"))
        notify(chain, patient_if_reader(chain, answer), "Your insurer has answered a claim.", link)
        if message := _MESSAGES.get(decisions[0]):
            billing = readers(chain, answer, [biller]) or readers(chain, answer, with_power(chain, "bill"))
            notify(chain, billing, message, link if denial else Link("bill-remainder", (patient, claim)))

    return gate.write(by, [Answer("claims", claim, after=after, make=make, tell=tell)]).records[0]
