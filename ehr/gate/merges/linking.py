"""Linking the charts of one person, and keeping each under the others' consents. A link moves no record or tie."""

from collections.abc import Collection, Mapping
from itertools import product

from ehr.gate.changes.publishing import Stale
from ehr.gate.consent_terms import category_tokens, open_terms, seal_terms
from ehr.gate.merges.copying import selectors_after_merge
from ehr.notifications import Link, notify, own_accounts
from ehr.provisions.selectors import Selector
from policies.engine import links
from policies.engine.events import Change, ConsentEnded, ConsentSet, RelationshipEnded
from policies.ledger import Chain, Details

MOST_CHARTS = 5  # of one person


class LinkError(Exception):
    """The charts can't be linked, merged or parted as they stand. The message says why, and names no patient."""


def check_room(charts: Collection[str]) -> None:
    if len(charts) > MOST_CHARTS:
        raise LinkError(f"one person can have {MOST_CHARTS} linked charts at most")


def join(chains: Mapping[str, Chain], one: str, other: str, details: Details, act: str = "link") -> None:
    """A step of an act that has locked both charts, and all that are linked to either. It links them all."""
    if not chains[other].exists:
        raise LinkError("the other chart has been erased")
    ours, theirs = (
        {name, *(id_ for id_ in links.linked(chains[name].context.relationships) if chains[id_].exists)}
        for name in (one, other)
    )
    check_room(ours | theirs)
    for left, right in product(sorted(ours - theirs), sorted(theirs - ours)):
        for borrower, lender in ((chains[left], chains[right]), (chains[right], chains[left])):
            borrower.record(act, changes=[links.link_to(lender.name), *_borrowing(borrower, lender)], details=details)
    for chain in (chains[name] for name in ours ^ theirs):
        news = "The hospital has found a second record of yours. What you withhold now holds for both."
        notify(chain, own_accounts(chain), news, Link("privacy", (chain.name,)))


def separate(one: Chain, other: Chain, details: Details) -> None:
    """A step of an officer's act, with both chains locked. `other` may have been erased."""
    for borrower, lender in ((one, other), (other, one)):
        if borrower.exists:
            link = links.link_to(lender.name)
            ended = map(ConsentEnded, _held(borrower, lender))
            borrower.record("link", changes=[RelationshipEnded(link.tie, link.holder), *ended], details=details)


def lend(lender: Chain, locked: Mapping[str, Chain]) -> None:
    """Updates the linked charts' copies of these consents. Call it in the transaction that changed them."""
    for name in links.linked(lender.context.relationships):
        if name not in locked:  # the link is newer than the plan for this write
            raise Stale(lender.name)
        if locked[name].exists and (changes := _borrowing(locked[name], lender)):
            locked[name].record("follow-link", changes=changes)


def _held(borrower: Chain, lender: Chain) -> list[str]:
    return sorted(name for name in borrower.context.consents if name.startswith(links.borrowed_name(lender.name)))


def _borrowing(borrower: Chain, lender: Chain) -> list[Change]:
    """The changes that bring the borrower's copies of the lender's consents up to date."""
    theirs, ours = category_tokens(lender.keys), category_tokens(borrower.keys)
    due = links.lent(lender.name, lender.context.consents, {theirs[name]: ours[name] for name in theirs})
    changes: list[Change] = [ConsentEnded(name) for name in _held(borrower, lender) if name not in due]
    for name, provision in sorted(due.items()):
        terms = _terms(lender, own_name := name.removeprefix(links.borrowed_name(lender.name)))
        if links.merged_into(lender.context.relationships):
            terms = selectors_after_merge(terms, f"{lender.name}-{own_name}", lender.keys, borrower.keys)
        terms = {links.borrowed_name(lender.name, selector): one for selector, one in terms.items()}
        if borrower.context.consents.get(name) != provision or _terms(borrower, name) != terms:
            changes.append(ConsentSet(name, provision, seal_terms(borrower.keys, name, terms)))
    return changes


def _terms(chain: Chain, consent: str) -> dict[str, Selector]:
    return open_terms(chain.keys, consent, chain.sealed_terms[consent])
