"""Writing: an edit is worked out with no lock held, and then decided, logged and published in one short transaction."""

import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from django.utils.timezone import get_default_timezone

from audit.tlog.entry import ORGANISATION
from ehr.gate import index, linking, proxy_ties, quotas, reviews, staging, vault
from ehr.gate.directory import Directory
from ehr.gate.edits import Edit, Outcome
from ehr.gate.publishing import Stale, authorise, publish
from ehr.gate.release import kinds_of
from ehr.metadata.extraction import Extractor
from ehr.metadata.records import EVERY_CATEGORY
from ehr.metadata.submissions import ChartChanges, Fault, InvalidRecord, Submission
from ehr.models.value_sets import vocabulary, vocabulary_edition
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.engine.terms import Kind, OrganisationKind
from policies.ledger import Chain, Details
from privacy.keys.cipher import Keys

_ATTEMPTS = 40

Then = Callable[[Mapping[str, Chain]], None]


class WriteContention(Exception):
    """Another write has just opened a chart for the same patient, or others keep changing this one. Try again."""


@dataclass
class Filed:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    records: list[str] = field(default_factory=list)  # the id of each submission to a chart, in their order
    doubts: list[Fault] = field(default_factory=list)  # stored, and put before the officer as well
    organisations: set[tuple[OrganisationKind, str]] = field(default_factory=set)  # payers and pharmacies named


def file(
    actor: Actor,
    changes: Sequence[ChartChanges],
    directory: Sequence[Submission] = (),
    *,
    act: str = "write",
    details: Details | None = None,
    then: Then | None = None,
) -> Filed:
    """Stores all of the submissions or none. Raises `Refused`, `InvalidRecord` or `WriteContention`.

    `then` runs in the same transaction, with the chains as the write has left them, for acts that must go with it.
    """
    submitted = {ORGANISATION: list(directory)} if directory else {}
    for change in changes:
        if change.new and not any(one.type == "Patient" for one in change.submissions):
            raise ValueError("a new chart needs its Patient")
        submitted.setdefault(change.patient, []).extend(change.submissions)
    write = _Write(
        actor,
        {owner: kinds_of({one.type for one in some}) for owner, some in submitted.items()},
        act,
        details or {},
        _new_keys(changes),
    )
    try:
        return write.run(lambda edit: edit.take(submitted[edit.chain.name]), then)
    except InvalidRecord as invalid:
        for change in changes:
            for fault in invalid.faults:
                if fault.for_officer and not change.new and fault.submission in change.submissions:
                    reviews.queue_refused_consent(actor, change.patient, fault)
        raise


def require_writer(actor: Actor, types: Collection[str] | None = None, patient: str = ORGANISATION) -> str:
    """Returns the name of the actor's role. Raises `Refused` if that role writes none of these types in any chart.

    This and `require_access` permit nothing. They let a caller refuse before it spends work on what was sent.
    """
    kinds, context = kinds_of(types), ledger.unlocked(actor, ORGANISATION)[ORGANISATION].context
    rules = context.role.rules if context.role else ()
    if context.actor and any("write" in rule.actions and kinds.intersection(rule.kinds) for rule in rules):
        return context.actor.role
    refusal = ledger.Refused("the rules do not permit it", patient, "write", kinds, {})
    ledger.log_refusal(actor, refusal)
    raise refusal


def require_access(actor: Actor, changes: Sequence[ChartChanges]) -> None:
    """Raises `Refused` if the actor could make no such write in one of these charts, whatever it holds."""
    kinds = {change.patient: kinds_of({one.type for one in change.submissions}) for change in changes}
    try:
        _Write(actor, kinds, "write", {}, _new_keys(changes)).chains()
    except ledger.Refused as refusal:
        ledger.log_refusal(actor, refusal)
        raise


def _new_keys(changes: Sequence[ChartChanges]) -> dict[str, Keys]:
    return {change.patient: Keys.generate(change.patient) for change in changes if change.new}


def correct_labels(actor: Actor, name: str, id_: str, categories: Collection[str]) -> None:
    """A clinician's word on a record's categories. It replaces what was found, and spreads as that would."""
    if not EVERY_CATEGORY.issuperset(categories) or name in ("Patient", "Consent"):
        raise ValueError("no such category, or a record that takes none")

    def correct(edit: Edit) -> None:
        role = edit.chain.context.role
        if role is None or not role.clinical:
            edit.chain.refuse("write", "only a clinician corrects labels")
        edit.correct(name, id_, frozenset(categories))

    _Write(actor, {vault.owner_of(id_): kinds_of([name])}, "write", {"labels of": id_[:64]}).run(correct)


def refile(actor: Actor, patient: str, *, act: str, relabel: bool = False) -> Filed:
    """Brings a chart's links up to date with the directory and, with `relabel`, its labels with the value sets.

    `act` is "refile" for an officer, and "write" for whoever imports.
    """
    write = _Write(actor, {patient: kinds_of(["Patient"])}, act, {"refiled": "labels" if relabel else "links"})
    return write.run(lambda edit: edit.reread(vocabulary_edition()) if relabel else None)


def edit_chart(
    actor: Actor, patient: str, types: Collection[str], act: str, change: Callable[[Edit], None], then: Then | None
) -> Filed:
    """For the gate's own writes that depend on the chart. `change` runs again if another write gets in first."""
    return _Write(actor, {patient: kinds_of(types)}, act, {"types": sorted(types)}).run(change, then=then)


def awaiting_directory(source: str, types: Collection[str]) -> list[str]:
    """The charts to refile once records of these types have come into the directory."""
    found = index.owners([index.awaiting_term(source, name) for name in (*types, "")]) if types else {}
    return sorted({patient for patients in found.values() for patient in patients})


class _Basis(NamedTuple):
    """What a chart's labels and links depend on, outside the chart."""

    vocabulary: int
    directory: int

    @classmethod
    def now(cls) -> "_Basis":
        return cls(vocabulary_edition(), vault.revision(ORGANISATION))


@dataclass
class _Write:
    actor: Actor
    kinds: Mapping[str, frozenset[Kind]]  # that each owner's records may turn out to have
    act: str
    details: Details
    new: Mapping[str, Keys] = field(default_factory=dict)

    def run(self, change: Callable[[Edit], None], then: Then | None = None) -> Filed:
        for attempt in range(_ATTEMPTS):
            basis, batch, directory = _Basis.now(), staging.new_batch(), Directory()
            reader = Extractor(vocabulary(basis.vocabulary), get_default_timezone())
            edits = []
            try:
                for chain in self.chains().values():
                    edit = Edit(chain, reader, batch)
                    if edit.is_chart and not edit.before and chain.name not in self.new:
                        self.chains()  # it refuses now, if the chart has been erased in the meantime
                    change(edit)
                    edit.finish(directory)
                    edits.append(edit)
                    if not edit.is_chart:
                        directory = Directory(edit.records.values())
            except ledger.Refused as refusal:
                ledger.log_refusal(self.actor, refusal)
                raise
            try:
                self._publish(edits, basis, batch, then)
            except Stale as stale:
                if stale.owner in self.new:
                    break
                time.sleep(random.uniform(0, 0.01 * attempt))
            else:
                return _filed(edits, directory)
        raise WriteContention

    def chains(self) -> dict[str, Chain]:
        """Whoever may not write here learns nothing, not even that their submission is unfit."""
        chains = ledger.unlocked(self.actor, *self.kinds)
        for owner, chain in chains.items():
            if owner in self.new:
                chain.begin(self.new[owner])
            authorise(chain, self.act, self.kinds[owner], self.details)
        return chains

    def _publish(self, edits: Sequence[Edit], basis: _Basis, batch: int, then: Then | None) -> None:
        # Every other act waits while the directory changes, or a chart could miss the labels of a new Medication and
        # not be refiled. So a directory that has not changed is left out.
        edits = [edit for edit in edits if edit.is_chart or edit.changed]
        if not edits:
            return
        owners, costs = [edit.chain.name for edit in edits], quotas.costs_of(edits, self.act)
        borrowers = {
            other for edit in edits if edit.consents for other in links.linked(edit.chain.context.relationships)
        }
        # Nobody else knows a new chart's id. Locks on thousands of them would become one lock on the whole hospital.
        locked = borrowers.union(owners).difference(self.new)
        with (
            staging.staged(batch, [body for edit in edits for body in edit.bodies]) as store_the_rest,
            ledger.transaction(self.actor, *locked, change_organisation=ORGANISATION in owners) as chains,
        ):
            if _Basis.now() != basis:
                raise Stale(ORGANISATION)
            if self.new:
                chains |= ledger.unlocked(self.actor, *self.new)
            for edit in edits:
                publish(edit, chains[edit.chain.name], self.act, self.details, new=edit.chain.name in self.new)
                if edit.consents:
                    linking.lend(chains[edit.chain.name], chains)
                    proxy_ties.follow_cards(chains[edit.chain.name], chains, edit.proxy_ends)
            quotas.charge(chains[owners[0]], costs)
            store_the_rest()
            if then:
                then(ledger.unlocked(self.actor, *owners))


def _filed(edits: Sequence[Edit], directory: Directory) -> Filed:
    return Filed(
        outcomes=sum((edit.outcomes for edit in edits), Counter()),
        records=[id_ for edit in edits if edit.is_chart for id_ in edit.ids],
        doubts=[doubt for edit in edits for doubt in edit.doubts],
        organisations=set(directory.organisations),
    )
