"""The door for writes. A write is worked out with no lock held, then decided, logged and stored in one transaction."""

import random
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.utils.timezone import get_default_timezone

from audit.tlog.entry import ORGANISATION
from ehr import review_queue
from ehr.gate.changes import proxy_ties, quotas
from ehr.gate.changes.consequences import Consequences
from ehr.gate.changes.edits import Edit, Outcome
from ehr.gate.changes.publishing import Stale, publish
from ehr.gate.changes.records import Change, ChartChanges
from ehr.gate.merges import linking
from ehr.gate.notes.versions import keep_hidden_passages
from ehr.gate.reading import Asked, relabel_first
from ehr.gate.stays.following import Unheeded, follow_records
from ehr.gate.store import staging
from ehr.gate.store.charts import edition_and_directory
from ehr.gate.store.directory import Directory
from ehr.metadata.extraction import Extractor
from ehr.metadata.submissions import Fault, InvalidRecord
from ehr.models.value_sets import vocabulary
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.engine.terms import OrganisationKind
from policies.ledger import Chain, Details
from privacy.keys.cipher import Keys

_ATTEMPTS = 40

Then = Callable[[Mapping[str, Chain], Sequence[str]], None]


class WriteContention(Exception):
    """Another write has just opened a chart for the same patient, or others keep changing this one. Try again."""


class Written(NamedTuple):
    outcomes: Counter[Outcome]
    records: list[str]  # the id of each submission to a chart, in their order
    doubts: list[Fault]  # stored, with something that its sender should know. Most are put before the officer too.
    organisations: set[tuple[OrganisationKind, str]]  # payers and pharmacies that were named
    directory_types: set[str]  # of the directory's records that have changed
    stays: dict[str, Unheeded]  # by record, for the operator's import


def write(
    actor: Actor, changes: Sequence[Change], *, act: str = "", details: Details | None = None, then: Then | None = None
) -> Written:
    """Makes all of the changes or none. Raises `Refused`, `InvalidRecord` or `WriteContention`.

    `then` runs in the same transaction, with the chains as the write has left them and the submissions' ids.
    """
    by_owner: dict[str, Change] = {}
    # The directory goes first, since the charts may cite what arrives in it.
    for change in sorted(changes, key=lambda one: one.asked.chain != ORGANISATION):
        earlier = by_owner.get(owner := change.asked.chain)
        by_owner[owner] = change if earlier is None else _joined(earlier, change)
    for change in changes:
        for other in change.others:
            by_owner.setdefault(other, _Peer(change.asked._replace(chain=other)))
    new = {owner: Keys.generate(owner) for owner, change in by_owner.items() if change.new}
    try:
        return _Write(actor, by_owner, new, act, details or {}, then).run()
    except InvalidRecord as invalid:
        for change in (one for one in changes if isinstance(one, ChartChanges) and not one.new):
            for fault in invalid.faults:
                if fault.for_officer and fault.submission in change.submissions:
                    review_queue.queue_refused_consent(actor, change.patient, fault)
        raise


def _joined(first: Change, second: Change) -> Change:
    if not (isinstance(first, ChartChanges) and isinstance(second, ChartChanges)):
        raise ValueError("only records can be stored together with another change to the same chart")
    return ChartChanges(first.patient, first.submissions + second.submissions, first.new or second.new)


@dataclass
class _Peer(Change):
    """Stands for a chart that only another chart's change edits."""

    as_asked: Asked

    @property
    def asked(self) -> Asked:
        return self.as_asked

    def apply(self, edit: Edit) -> None:
        pass


class _Basis(NamedTuple):
    """What a chart's labels and links depend on, outside the chart."""

    vocabulary: int
    directory: int

    @classmethod
    def now(cls) -> "_Basis":
        return cls(*edition_and_directory())


@dataclass
class _Write:
    actor: Actor
    changes: Mapping[str, Change]  # by owner
    new: Mapping[str, Keys]
    act: str
    details: Details
    then: Then | None

    def run(self) -> Written:
        for attempt in range(_ATTEMPTS):
            basis, batch, directory, writes = _Basis.now(), staging.new_batch(), Directory(), []
            extractor = Extractor(vocabulary(basis.vocabulary), get_default_timezone())
            with ledger.logging_refusals(self.actor):
                admitted = self._labelled().items()
                edits = {owner: Edit(chain, extractor, batch, new=owner in self.new) for owner, chain in admitted}
                if any(one.is_chart and not one.revision and owner not in self.new for owner, one in edits.items()):
                    self._admitted()  # it refuses now, if the chart has been erased in the meantime
                for owner, edit in edits.items():
                    edit.peers = edits
                    self.changes[owner].apply(edit)
                    keep_hidden_passages(edit)
                for edit in edits.values():
                    edit.peers = {}  # or a cycle would keep every chart of an import in memory
                    writes.append(Consequences(edit, directory))
                    if not edit.is_chart:
                        directory = Directory(edit.records.values())
            ids = [id_ for one in writes if one.edit.is_chart for id_ in one.edit.ids]
            try:
                stays = self._publish(writes, basis, batch, ids)
            except Stale as stale:
                if stale.owner in self.new:
                    break
                time.sleep(random.uniform(0, 0.01 * attempt))
            else:
                outcomes = sum((one.edit.outcomes for one in writes), Counter[Outcome]())
                doubts = [doubt for one in writes for doubt in one.doubts]
                entered = edits.get(ORGANISATION)
                types = {entered.records[id_].type for id_ in entered.written} if entered else set()
                return Written(outcomes, ids, doubts, set(directory.organisations), types, stays)
        raise WriteContention

    def _act_on(self, owner: str) -> tuple[str, Details]:
        asked = self.changes[owner].asked
        act = self.act or asked.act
        return "write-directory" if (owner, act) == (ORGANISATION, "write") else act, {**asked.details, **self.details}

    def _labelled(self) -> dict[str, Chain]:
        """The admitted charts, with today's labels. A change to no more than an identity or a consent needs none."""
        chains, changes = self._admitted(), self.changes.values()
        needed = any(one.others or {*one.asked.kinds} - {"identity", "consent"} for one in changes)
        return (
            self._admitted() if needed and relabel_first([one for one in chains.values() if one.outdated]) else chains
        )

    def _admitted(self) -> dict[str, Chain]:
        """Whoever may not write here learns nothing, not even that their submission is invalid."""
        chains = ledger.unlocked(self.actor, *self.changes)
        for owner, chain in chains.items():
            if owner in self.new:
                chain.begin(self.new[owner])
            (act, details), kinds = self._act_on(owner), self.changes[owner].asked.kinds
            if reason := chain.denial(act, kinds):
                chain.refuse(act, reason, kinds=kinds, details=details)
        return chains

    def _publish(
        self, writes: Sequence[Consequences], basis: _Basis, batch: int, ids: Sequence[str]
    ) -> dict[str, Unheeded]:
        # Every other act waits while the directory changes, or a chart could miss the labels of a new Medication and
        # not be resolved again. So a directory that has not changed is left out.
        by_owner = {one.edit.chain.name: one for one in writes if one.edit.is_chart or one.sealed}
        stays: dict[str, Unheeded] = {}
        if not by_owner:
            if self.then:
                with ledger.transaction(self.actor):
                    self.then({}, ids)
            return stays
        lenders = (one.edit.chain for one in by_owner.values() if one.consents.changes)
        borrowers = {other for chain in lenders for other in links.linked(chain.context.relationships)}
        # Nobody else knows a new chart's id. Locks on thousands of them would become one lock on the whole hospital.
        locked, costs = borrowers.union(by_owner).difference(self.new), quotas.costs_of(writes, self.act)
        with (
            staging.staged(batch, [body for one in writes for body in one.edit.bodies]) as store_the_rest,
            ledger.transaction(self.actor, *locked, change_organisation=ORGANISATION in by_owner) as chains,
        ):
            if _Basis.now() != basis:
                raise Stale(ORGANISATION)
            if self.new:
                chains |= ledger.unlocked(self.actor, *self.new)
            for owner, one in by_owner.items():
                publish(one, chains[owner], *self._act_on(owner), new=owner in self.new)
                if one.consents.changes:
                    linking.lend(chains[owner], chains)
                    proxy_ties.follow_cards(chains[owner], chains, one.consents.proxy_ends)
            quotas.charge(chains[next(iter(by_owner))], costs)
            store_the_rest()
            for owner in by_owner:
                self.changes[owner].across(chains)
            for owner, one in by_owner.items():
                if one.dependents:  # first, since the end of a stay can take the actor's own tie away
                    one.dependents.commit(chains[owner])
                stays |= follow_records(one.edit, chains[owner])
                self.changes[owner].then(chains[owner], one.edit.ids)
            if self.then:
                self.then(chains, ids)
        return stays
