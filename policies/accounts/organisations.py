"""Insurers, pharmacies and partner hospitals, known by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.actors import Actor
from policies.engine.acts import STAFFING_ACTS
from policies.engine.events import HOME, AccountSet, Event, OrganisationSet
from policies.engine.policy import OPERATOR
from policies.engine.terms import OrganisationKind
from policies.ledger import history
from policies.models import Account, Organisation, Premises, seal_name, spelling
from privacy.models import organisation_keys


def organisation_id(kind: OrganisationKind, name: str) -> str:
    """The id is derived from the name, so a payer's claims and its users match, whichever arrives first."""
    return organisation_keys().pseudonym(f"organisation/{kind}", spelling(name))[:8].hex()


def introduce(kind: OrganisationKind, name: str) -> OrganisationSet:
    id_ = organisation_id(kind, name)
    return OrganisationSet(id_, kind, seal_name(name.strip(), id_))


def introduce_all(*, by: Actor, names: Iterable[tuple[OrganisationKind, str]]) -> None:
    """Adds the payers and pharmacies from imported records that are not known yet."""
    known = set(Organisation.objects.values_list("id", flat=True))
    new = {change.id: change for kind, name in sorted(names) if (change := introduce(kind, name)).id not in known}
    if new:
        with ledger.organisation(by, change=True) as home:
            for change in new.values():
                home.record("write-directory", changes=[change])


@dataclass
class _Move:
    seq: int  # in the organisation's chain
    organisation: str | None

    @cached_property
    def position(self) -> int:
        return history.position(ORGANISATION, self.seq)


class Employers:
    """Tells from the log which organisation an event's actor belonged to."""

    def of(self, event: Event) -> Organisation | None:
        """Goes by the log's order. Times can tie, and two machines' clocks can disagree."""
        moves = self._moves[event.actor]
        if len(moves) > 1:
            position = history.position(event.chain, event.seq)
            moves = [move for move in moves if move.position < position]
        # The operator, whom no staffing event names, belongs to this hospital.
        return self.by_id.get((moves[-1].organisation or "") if moves else HOME)

    @cached_property
    def by_id(self) -> dict[str, Organisation]:
        return Organisation.objects.in_bulk()

    @cached_property
    def _moves(self) -> dict[str, list[_Move]]:
        moves = defaultdict[str, list[_Move]](list)
        for event in history.logged(ORGANISATION, STAFFING_ACTS):
            for change in event.changes:
                if isinstance(change, AccountSet):
                    earlier = moves[change.id]
                    if not earlier or earlier[-1].organisation != change.organisation:
                        earlier.append(_Move(event.seq, change.organisation))
        return moves


class OrganisationSummary(NamedTuple):
    organisation: Organisation
    address: str
    users: int  # who are active


def all_organisations(*, by: Actor) -> list[OrganisationSummary]:
    """This hospital first, and the others by name."""
    with ledger.organisation(by) as home:
        home.record("administer", details={"listed": "organisations"})
    addresses = {one.organisation_id: one.address for one in Premises.objects.all()}
    users = Counter(Account.objects.filter(is_active=True).exclude(id=OPERATOR).values_list("organisation", flat=True))
    known = sorted(Organisation.objects.all(), key=lambda one: (one.id != HOME, one.name.casefold()))
    return [OrganisationSummary(one, addresses.get(one.id, ""), users[one.id]) for one in known]


def add_organisation(*, by: Actor, kind: OrganisationKind, name: str, address: str = "") -> bool:
    """Returns False, and changes nothing, if the organisation is already known."""
    change = introduce(kind, name)
    with ledger.organisation(by, change=True) as home:
        new = not Organisation.objects.filter(id=change.id).exists()
        home.record("administer", changes=[change] if new else [], details={"organisation": change.id})
        if new:
            _store_address(change.id, address)
    return new


def set_address(*, by: Actor, organisation: str, address: str) -> None:
    with ledger.organisation(by) as home:
        home.record("administer", details={"address set for": organisation})
        _store_address(organisation, address)


def _store_address(organisation: str, address: str) -> None:
    Premises.objects.filter(organisation=organisation).delete()
    if address:
        sealed = seal_name(address, f"{organisation}/address")
        Premises.objects.create(organisation_id=organisation, sealed_address=sealed)
