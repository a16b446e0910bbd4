"""From a request to the erasure. One person asks and another decides, and a legal hold stops it."""

from typing import NamedTuple

from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from ehr.erasure.destruction import destroy
from ehr.gate import shredding
from ehr.gate.reviews import open_review, review_id
from ehr.models import Review
from ehr.notifications import Link, notify, own_accounts, with_power
from ehr.reviews import Conclusion, Matter, ReviewError, checked_note, conclude, open_matter, require_another_person
from policies import ledger
from policies.actors import Actor
from policies.events import Erased, HoldSet
from policies.ledger import Chain
from policies.master_keys import newest_master


class Standing(NamedTuple):
    request: Matter | None  # the latest, open or closed
    held: bool


def ask_erasure(*, by: Actor, patient: str, reason: str = "") -> None:
    """By the patient, or by an officer or the operator for them. Never by a proxy."""
    reason = checked_note(reason)
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        event = chain.record("ask-erasure", kinds=["consent"], details={"reason": reason})
        if _waiting(chain):
            raise ReviewError("a request to erase this record is waiting already")
        open_review(chain, "erasure", str(event.seq), {"reason": reason, "role": event.role}, subject=by.id)
        review = Link("review", (review_id(chain, "erasure", str(event.seq)),))
        notify(chain, with_power(chain, "erase"), "There is a new request to erase a patient's record.", review)
        _tell_patient(chain, "The hospital has entered a request to erase your record.")


def withdraw_erasure(*, by: Actor, patient: str) -> None:
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        chain.record("withdraw-erasure", kinds=["consent"])
        request = _request(chain)
        if request.subject != by.id and "self" not in chain.situation.ties:
            chain.refuse("withdraw-erasure", "only the patient or whoever asked withdraws a request", kinds=["consent"])
        conclude(chain, request, Conclusion("Withdrawn", ""))


def erasure_standing(*, by: Actor, patient: str) -> Standing:
    """For those who may ask. A proxy does not learn that there is a request."""
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        chain.record("read-erasure-request", kinds=["consent"])
        requests = Review.objects.filter(owner=patient, kind="erasure")
        latest = _waiting(chain) or requests.order_by("closed").last()
        return Standing(open_matter(chain, latest) if latest else None, chain.situation.held)


def decline_erasure(*, by: Actor, patient: str, reason: str) -> None:
    """The patient is shown the reason."""
    reason = _required(reason)
    with ledger.transaction(by, patient) as chains:
        chain = chains[patient]
        chain.record("decline-erasure", details={"reason": reason})
        request = _request(chain)
        require_another_person(chain, "decline-erasure", request)
        conclude(chain, request, Conclusion("Declined", reason))
        _tell_patient(chain, "The request to erase your record has been declined.")


def set_hold(*, by: Actor, patient: str, held: bool, reason: str) -> None:
    """Places or lifts a legal hold. It needs no request, and changes nobody's access."""
    reason = _required(reason)
    with ledger.transaction(by, patient) as chains:
        chains[patient].record("hold", changes=[HoldSet(held)], details={"reason": reason})


def erase(*, by: Actor, patient: str) -> None:
    """Grants the waiting request. Everything goes in one transaction, while every other act waits."""
    with ledger.transaction(by, ORGANISATION, patient, change_organisation=True) as chains:
        chain = chains[patient]
        chain.record("erase", changes=[Erased(newest_master())])
        require_another_person(chain, "erase", _request(chain))
        if closed := [replace(account.standing, active=False) for account in destroy(patient)]:
            chains[ORGANISATION].record("close-erased-account", changes=closed)


def readmit(*, by: Actor, source: str, key: str) -> None:
    """Lets the next import open a new chart for the erased Patient who has the id `key` in that source."""
    with ledger.organisation(by) as home:
        home.record("readmit")
        if not shredding.was_erased(source, key):
            raise ReviewError("no erased patient had that id in that source")
        shredding.remove_mark(source, key)


def _waiting(chain: Chain) -> Review | None:
    return Review.objects.filter(owner=chain.name, kind="erasure", closed=None).first()


def _request(chain: Chain) -> Review:
    if request := _waiting(chain):
        return request
    raise ReviewError("no request to erase this record is waiting")


def _required(reason: str) -> str:
    if reason := checked_note(reason):
        return reason
    raise ReviewError("this needs a reason")


def _tell_patient(chain: Chain, text: str) -> None:
    notify(chain, own_accounts(chain), text, Link("erasure-ask", (chain.name,)))
