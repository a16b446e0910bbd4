"""Putting matters before the privacy officer."""

from typing import Literal

from ehr.fhir.codec import encode
from ehr.filing.submissions import Fault, Submission
from ehr.models import Review
from policies import ledger
from policies.actors import Actor
from policies.ledger import Chain, Details

ReviewKind = Literal["alert", "consent", "emergency", "erasure", "link"]


def review_id(chain: Chain, kind: ReviewKind, cause: str) -> str:
    return chain.keys.pseudonym(f"review/{kind}", cause)[:16].hex()


def open_review(chain: Chain, kind: ReviewKind, cause: str, matter: Details, *, subject: str = "") -> bool:
    """A step of an act on this chain, inside its transaction. False if the same cause has been queued before."""
    id_ = review_id(chain, kind, cause)
    sealed = chain.keys.details.seal(encode(matter), f"review/{id_}")
    defaults = {"kind": kind, "owner": chain.name, "subject": subject, "opened": chain.situation.time, "sealed": sealed}
    return Review.objects.get_or_create(id=id_, defaults=defaults)[1]


def queue_refused_consent(actor: Actor, patient: str, fault: Fault) -> None:
    with ledger.transaction(actor, patient) as chains:
        chain = chains[patient]
        if chain.exists and _queue_consent(chain, fault.submission, fault.reason, enforced=False):
            chain.record_refusal("write", {"refused": fault.reason}, ["consent"])


def queue_doubtful_consent(chain: Chain, consent: Submission) -> None:
    _queue_consent(chain, consent, BARS_A_STRANGER, enforced=True)


BARS_A_STRANGER = "the consent bars someone to whom no account is linked, and holds for them only once one is"


def _queue_consent(chain: Chain, consent: Submission, reason: str, *, enforced: bool) -> bool:
    matter = {"consent": consent.resource, "reason": reason, "enforced": enforced}
    cause = f"{enforced} {encode(consent.resource).decode()}"
    return open_review(chain, "consent", cause, matter, subject=chain.actor.id)
