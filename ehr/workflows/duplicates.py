"""Duplicate charts: reception reports them, and an officer links or merges them, or parts them again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ehr.gate import WriteContention
from ehr.gate.merges import merging
from ehr.gate.merges.linking import LinkError, join, separate
from ehr.models import Review
from ehr.notifications import Link, notify, with_power
from ehr.oversight import reviews
from ehr.review_queue import open_review, review_id
from ehr.workflows.saving import CareError
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.ledger import Chain, Permissions

LINKED, APART = "One person: the charts are linked", "Two people: the charts stay apart"
MERGED, UNDONE = "One person: the charts are merged", "The merge has been undone"


def ask_to_link(*, by: Actor, patient: str, other: str, reason: str) -> None:
    reason = _checked(reason, "reason")
    if patient == other:
        raise CareError("Choose another chart than this one.", "other")
    with ledger.transaction(by, patient, other) as chains:
        for chain in chains.values():
            chain.record("ask-link", kinds=["identity"])
        first, second = (chains[name] for name in sorted(chains))
        if other in linked_to(chains[patient]):
            raise CareError("These charts are linked already.", "other")
        waiting = Review.objects.filter(kind="link", owner=first.name, closed=None)
        if any(reviews.open_case(first, one).about["other"] == second.name for one in waiting):
            raise CareError("The privacy officer has been asked about these two already.", "other")
        cause = f"{second.name} {first.head.seq}"
        open_review(first, "link", cause, {"other": second.name, "reason": reason}, subject=by.id)
        link = Link("review", (review_id(first, "link", cause),))
        notify(first, with_power(first, "review"), "Two charts may belong to the same person.", link)


def decide(*, by: Actor, review: str, same: bool, note: str = "", survivor: str = "") -> None:
    """Links the charts or keeps them apart. With a `survivor`, it merges the other chart into that one."""
    case = reviews.read_review(by=by, review=review)
    if case.review.kind != "link":
        raise CareError("This review is not about duplicate charts.")
    note, one, other = _checked(note, "note") if note or not same else "", case.review.owner, case.about["other"]
    details = {"review": review}

    def close(chains: Mapping[str, Chain]) -> None:
        chain = chains[one]
        chain.record("review", details=details | {"finding": "same" if same else "different"})
        reviews.require_another_person(chain, "review", case.review)
        if not Review.objects.filter(id=review, closed=None).exists():
            raise CareError("This review is closed already.")
        finding, done = (MERGED, "merged") if survivor else (LINKED, "linked") if same else (APART, "kept apart")
        reviews.conclude(chain, case.review, reviews.Conclusion(finding, note))
        message = f"The privacy officer has {done} two charts that you reported."
        notify(chain, [case.review.subject], message, Link("chart", (one,)))

    if survivor and not ledger.permissions(by, other).exists:
        raise CareError("The other chart has been erased.")
    with as_care_errors():
        if survivor:
            [retired] = {one, other} - {survivor}
            merging.merge(by, retired, survivor, act=merging.BY_AN_OFFICER, details=details, then=close)
            return
        with _locked(by, one, other) as chains:
            close(chains)
            if same:
                join(chains, one, other, details)


def unlink(*, by: Actor, patient: str, reason: str) -> None:
    """Unlinks this chart from all others, so that each is under its own consents again.

    A chart that was merged into another gets its records back.
    """
    details = {"reason": _checked(reason, "reason")}

    def close_reviews(chains: Mapping[str, Chain]) -> None:
        chains[patient].record("review", details=details)
        for review in Review.objects.filter(kind="merge", owner=patient, closed=None):
            reviews.conclude(chains[patient], review, reviews.Conclusion(UNDONE, details["reason"]))

    ledger.require(permissions := ledger.permissions(by, patient), "review")
    if merged_into(permissions):
        with as_care_errors():
            return merging.unmerge(by, patient, details={}, then=close_reviews)
    with _locked(by, patient) as chains:
        chains[patient].record("review", details=details)
        if not (others := linked_to(chains[patient])):
            raise CareError("This chart is linked to no other.")
        if any(merged_into(chains[other]) == patient for other in others) or merged_into(chains[patient]):
            raise CareError("Another chart has been merged into this one. Undo that first, from that chart's page.")
        for other in others:
            separate(chains[patient], chains[other], {})
    return None


def merged_into(chain: Permissions) -> str | None:
    return links.merged_into(chain.context.relationships)


@contextmanager
def as_care_errors() -> Iterator[None]:
    """Turns the gate's reason for refusing a link or a merge into a `CareError`."""
    try:
        yield
    except LinkError as error:
        raise CareError(f"{str(error).capitalize()}.") from None
    except WriteContention:
        raise CareError("Someone else has just changed one of these charts. Look at it again.") from None


def awaiting_officer(by: Actor) -> list[Review]:
    """Lists the actor's own reports that wait for an officer, oldest first."""
    return list(Review.objects.filter(kind="link", subject=by.id, closed=None).order_by("opened").defer("sealed"))


def linked_to(chain: Permissions) -> list[str]:
    return links.linked(chain.context.relationships)


@contextmanager
def _locked(by: Actor, *patients: str) -> Iterator[dict[str, Chain]]:
    """Locks these charts and every chart that they are linked to."""
    names = set(patients).union(*map(linked_to, ledger.unlocked(by, *patients).values()))
    with ledger.transaction(by, *names) as chains:
        if not all(names.issuperset(linked_to(chains[name])) for name in patients):
            raise CareError("Someone else has just linked one of these charts. Look at it again.")
        yield chains


def _checked(words: str, field: str) -> str:
    if not 0 < len(words := words.strip()) <= reviews.LONGEST_NOTE:
        raise CareError(f"Give the reason, in up to {reviews.LONGEST_NOTE:,} characters.", field)
    return words
