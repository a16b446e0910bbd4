"""Duplicate charts: reception reports them, and an officer links them or unlinks them again."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

from ehr.gate.changes.linking import join, separate
from ehr.models import Review
from ehr.notifications import Link, notify, own_accounts, with_power
from ehr.oversight import reviews
from ehr.review_queue import open_review, review_id
from ehr.workflows.saving import CareError
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.ledger import Chain, Permissions

MOST_CHARTS = 5  # of one person
LINKED, APART = "One person: the charts are linked", "Two people: the charts stay apart"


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
        notify(first, with_power(first, "review"), "Two charts may be one person's.", link)


def decide(*, by: Actor, review: str, same: bool, note: str = "") -> None:
    """Linking also links each chart that either is linked to."""
    case = reviews.read_review(by=by, review=review)
    if case.review.kind != "link":
        raise CareError("This review is not about duplicate charts.")
    note, one, other = _checked(note, "note") if note or not same else "", case.review.owner, case.about["other"]
    with _locked(by, one, other) as chains:
        chain, details = chains[one], {"review": review}
        chain.record("review", details=details | {"finding": "same" if same else "different"})
        reviews.require_another_person(chain, "review", case.review)
        if not Review.objects.filter(id=review, closed=None).exists():
            raise CareError("This review is closed already.")
        if same:
            _join(chains, one, other, details)
        reviews.conclude(chain, case.review, reviews.Conclusion(LINKED if same else APART, note))
        news = f"The privacy officer has {'linked' if same else 'kept apart'} two charts that you reported."
        notify(chain, [case.review.subject], news, Link("chart", (one,)))


def unlink(*, by: Actor, patient: str, reason: str) -> None:
    """Takes this chart away from all that it is linked to. Each is then under its own consents alone."""
    details = {"reason": _checked(reason, "reason")}
    with _locked(by, patient) as chains:
        chains[patient].record("review", details=details)
        if not (others := linked_to(chains[patient])):
            raise CareError("This chart is linked to no other.")
        for other in others:
            separate(chains[patient], chains[other], {})


def awaiting_officer(by: Actor) -> list[Review]:
    """Lists the actor's own reports that wait for an officer, oldest first."""
    return list(Review.objects.filter(kind="link", subject=by.id, closed=None).order_by("opened").defer("sealed"))


def linked_to(chain: Permissions) -> list[str]:
    return links.linked(chain.context.relationships)


def _join(chains: dict[str, Chain], one: str, other: str, details: ledger.Details) -> None:
    if not chains[other].exists:
        raise CareError("The other chart has been erased.")
    ours, theirs = ({name, *(id_ for id_ in linked_to(chains[name]) if chains[id_].exists)} for name in (one, other))
    if len(ours | theirs) > MOST_CHARTS:
        raise CareError(f"One person can have {MOST_CHARTS} linked charts at most.")
    for left, right in product(sorted(ours - theirs), sorted(theirs - ours)):
        join(chains[left], chains[right], details)
    for chain in (chains[name] for name in ours ^ theirs):
        news = "The hospital has found a second record of yours. What you withhold now holds for both."
        notify(chain, own_accounts(chain), news, Link("privacy", (chain.name,)))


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
