"""Stores another system's records, whether they come as a file, as messages or from its server.

source = Source(actor, "riverside-adt", live=True)
receipt = source.deliver([Put(patient), Put(result), Merge("old-id", "new-id")], as_of=sent)
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.references import TooDeep, references_in
from ehr.fhir.types import CHART_TYPES, SHARED_TYPES
from ehr.gate import source_lookups
from ehr.gate.changes.records import Change
from ehr.gate.merges import merging
from ehr.gate.merges.linking import LinkError
from ehr.gate.merges.moving import SeveralSources
from ehr.gate.writing import Then
from ehr.importers.merges import DueMerge, close_duplicate_reports, plan_merges
from ehr.importers.operations import Delete, Merge, Operation, Put, Rejection
from ehr.importers.patients import Patients, is_common_id, is_unique
from ehr.importers.report import Receipt, Remark
from ehr.importers.routing import MAY_COME_LATER, Routes, route
from ehr.importers.shared_ids import SharedIds
from ehr.metadata.submissions import AnotherPerson, InvalidRecord, Revise, Submission
from policies.accounts.organisations import introduce_all
from policies.actors import Actor
from policies.engine.terms import OrganisationKind
from policies.ledger import Chain, Details

_ATTEMPTS = 5
_BUSY = "other writes kept changing its chart; import it again"
_DISPUTED = "two different people have its patient's id, so it can't be told whose it is"
_MERGED = "the charts have been merged; the privacy officer can undo that"
_HELD = "the merge is left to the privacy officer, because it would widen someone's access and the feed has no --admits"
_INACTIVE = "deleted by its source, so it is now inactive; only the privacy officer erases a chart"
_FORMER = "its id has been replaced by another, so it does not change the patient's details"


def is_worth_retrying(rejection: Remark) -> bool:
    """Whether the same record may be stored if it is sent again, later or with its Patient."""
    return rejection.reason.endswith((*MAY_COME_LATER, _BUSY))


class Rejected(Exception):
    """Nothing of the delivery was stored."""

    def __init__(self, rejections: Sequence[Rejection], charts: Collection[str]) -> None:
        super().__init__(rejections[0].reason)
        self.rejections = rejections
        self.charts = charts  # the stored charts that the delivery names

    @property
    def remarks(self) -> list[Remark]:
        return [_remark(one, reason) for one, reason in self.rejections]


class Source:
    """A system that gives records their ids, and the account that writes for it.

    A `live` source is a feed. All of its ids come from one system, so they are believed. A source that is not `named`
    stands for every system whose files were imported without `--source`, so its ids may collide.
    """

    def __init__(self, actor: Actor, name: str, *, live: bool, named: bool = True) -> None:
        self.actor, self.name, self.live, self.named = actor, name, live, named
        self.opened: set[str] = set()  # with no name: the charts whose Patient has come from this very source
        self.disputed: set[str] = set()  # charts whose id in the source came again for another person
        self._introduced: set[tuple[OrganisationKind, str]] = set()

    def deliver(
        self,
        operations: Sequence[Operation],
        *,
        as_of: int | None = None,
        details: Details | None = None,
        then: Then | None = None,
        together: bool = True,
    ) -> Receipt:
        """Stores all of it, or raises `Rejected` and stores none. It is safe to repeat.

        `as_of` is when the source said this, and nothing that it said earlier will undo it. Each merge commits by
        itself, after the records, and `then` runs inside the last transaction. If the records come `together`, as in
        a bundle, one that names no patient takes the patient of those that it is linked with.
        """
        delivery = Delivery(self, operations)
        return deliver_all([delivery], as_of=as_of, details=details, then=then, together=together)

    def raise_unless_erased(self, refusal: gate.Refused) -> None:
        if gate.permissions(self.actor, refusal.chain).exists:
            raise refusal

    def introduce(self, organisations: set[tuple[OrganisationKind, str]]) -> None:
        if new := organisations - self._introduced:
            introduce_all(by=self.actor, names=new)
            self._introduced |= new


class Delivery(NamedTuple):
    source: Source
    operations: Sequence[Operation]
    other_sources: Collection[str] = ()  # under which some of these very records may be stored, with the same ids


def deliver_all(
    deliveries: Sequence[Delivery],
    *,
    as_of: int | None = None,
    details: Details | None = None,
    then: Then | None = None,
    together: bool = True,
) -> Receipt:
    """Like `Source.deliver`, for several sources that one account writes for. Their records commit together."""
    first = deliveries[0].source
    details = {"source": first.name, **(details or {})}
    for _ in range(_ATTEMPTS):
        attempts = [_Attempt(one, as_of, together) for one in deliveries]
        matched = {chart for one in attempts for chart in one.routes.patients.matched}
        if faults := [fault for one in attempts for fault in one.faults()]:
            raise Rejected(faults, matched)
        try:
            return _store(first, attempts, details, then)
        except InvalidRecord as invalid:
            if faults := [fault for one in attempts for fault in one.rejections(invalid)]:
                raise Rejected(faults, matched) from None
            raise  # a merge has failed, after the records were stored
        except (gate.WriteContention, LinkError):
            continue  # another write has opened or merged a chart, which the next attempt finds
        except gate.Refused as refusal:
            first.raise_unless_erased(refusal)  # the next attempt finds the mark that the erasure left
    raise Rejected([Rejection(each, _BUSY) for one in attempts for each in one.operations], matched)


def _store(first: Source, attempts: Sequence["_Attempt"], details: Details, then: Then | None) -> Receipt:
    by_owner: dict[str, list[gate.SourceChanges]] = defaultdict(list)
    directory = []
    for attempt in attempts:
        charts, shared = attempt.changes()
        directory += shared
        for chart in charts:
            by_owner[chart.patient].append(chart)
        for merge in attempt.plan.disputed:
            merging.ask_officer(first.actor, merge.retired, merge.survivor, details, undone=True)
    changes: list[Change] = [some[0] if len(some) == 1 else SeveralSources(some) for some in by_owner.values()]
    changes += [gate.ChartChanges(ORGANISATION, directory)] if directory else []
    due = [(attempt, merge) for attempt in attempts for merge in attempt.plan.due]
    written = gate.write(first.actor, changes, details=details, then=None if due else then)
    first.introduce(written.organisations)
    receipt = Receipt(notices=[notice for one in attempts for notice in one.plan.notices])
    receipt.outcomes.update(written.outcomes)
    receipt.changed_types, receipt.stays = written.directory_types, written.stays
    moves = (notice for some in by_owner.values() for one in some for notice in one.notices)
    receipt.notices += [Remark.at(one.submission.place, one.reason) for one in (*written.doubts, *moves)]
    for attempt in attempts:
        attempt.report(receipt)
    for attempt, merge in due:
        attempt.merge(merge, details, then if merge is due[-1][1] else None, receipt)
    return receipt


class _Attempt:
    """One source's delivery, worked out against the charts as they stand now."""

    def __init__(self, delivery: Delivery, as_of: int | None, together: bool) -> None:
        source, operations, other_sources = delivery
        puts = [one.as_put() if isinstance(one, Delete) else one for one in operations if not isinstance(one, Merge)]
        merges = [one for one in operations if isinstance(one, Merge)]
        patients = Patients(source.name, puts, merges, source.opened, named=source.named)
        self.source, self._as_of, self._together = source, as_of, together
        self.operations: list[Put | Merge] = [*puts, *merges]
        self.routes = route(puts, patients, SharedIds(source.name, other_sources, puts), together=together)
        self.plan = plan_merges(source.actor, puts, merges, patients)

    @cached_property
    def _submissions(self) -> dict[Put, Submission]:
        return {one: self._submission(one) for one in self.routes.owners}

    def faults(self) -> list[Rejection]:
        """They include the records whose patient id two people share, unless their bundle has its own Patient."""
        routes, disputed = self.routes, self.source.disputed
        doubtful = disputed - set(routes.patients.ids.values()) if self._together else disputed
        shared = [Rejection(one, _DISPUTED) for one, owner in routes.owners.items() if owner in doubtful]
        return routes.faults + self.plan.faults + shared

    def report(self, receipt: Receipt) -> None:
        routes = self.routes
        for one in routes.passed_over:
            self._pass_over(one, receipt)
        for one, owner in routes.owners.items():
            if owner == ORGANISATION:
                receipt.directory_types.add(one.type)
            elif one.type != "Patient":
                receipt.patients.setdefault(owner, "")
            else:
                receipt.patients[owner] = one.key
                self.source.opened.update(() if self.source.named else [owner])
                if one.is_bare_deletion or one.key in routes.patients.known.former:
                    receipt.notices.append(_remark(one, _INACTIVE if one.is_bare_deletion else _FORMER))

    def _pass_over(self, put: Put, receipt: Receipt) -> None:
        if not put.withdrawn:
            receipt.notices.append(_remark(put, "skipped: it is about the directory, and about no patient"))
            return
        receipt.outcomes["unchanged"] += 1
        if put.type not in CHART_TYPES:
            receipt.notices.append(_remark(put, "not deleted: the directory keeps what older records may cite"))
        elif not self.source.live:  # a server lists a deletion again in each pull that overlaps the last
            receipt.notices.append(_remark(put, "nothing was deleted, since no chart holds it"))

    def _submission(self, put: Put) -> Submission:
        routes = self.routes
        is_patient, patients = put.type == "Patient", routes.patients
        is_another_key = patients.is_alias(put.key) if is_patient else put in routes.keys
        revise: Revise | None = put.revise
        is_matched = is_another_key or (is_patient and put.condition and "id" not in put.resource)
        if is_patient and put.is_bare_deletion:
            revise = _inactive
        elif (put.if_absent and is_matched) or (is_patient and put.key in patients.known.former):
            revise = _as_it_is
        is_unclear = not is_unique(put.condition) if put.condition else is_common_id(put.key)
        elsewhere = routes.shared.meanings(put, owner := routes.owners[put])
        return Submission(
            put.resource,
            routes.keys.get(put, put.key),
            routes.shared.source_of((put.type, put.key), owner),
            put.url,
            {**_neighbours(put, routes), **elsewhere} if elsewhere else _neighbours(put, routes),
            put.derived,
            put.repeated,
            put.place,
            common_id=is_patient and not self.source.named and is_unclear,
            withdrawn=put.withdrawn and not is_patient,
            as_of=self._as_of if put.as_of is None else put.as_of,
            revise=revise,
            live=self.source.live,
            renumbered=is_patient and is_another_key,
            home=routes.homes.get(put, ""),
        )

    def changes(self) -> tuple[list[gate.SourceChanges], list[Submission]]:
        """For each chart, and for the directory."""
        submissions, routes, plan = self._submissions, self.routes, self.plan
        new, renumberings = routes.patients.new, routes.patients.renumberings
        owners = [*routes.owners.values(), *(chart for chart, _ in renumberings), *(one.chart for one in plan.awaited)]
        charts = {
            chart: gate.SourceChanges(chart, [], chart in new, source=self.source.name)
            for chart in dict.fromkeys(owners)
            if chart != ORGANISATION
        }
        directory = []
        movable = {one: (one.type, submissions[one].key) for one in submissions if _may_be_elsewhere(one, routes)}
        held = source_lookups.holders(self.source.name, set(movable.values()))
        for put, submission in submissions.items():
            if (owner := routes.owners[put]) == ORGANISATION:
                directory.append(submission)
                continue
            charts[owner].submissions.append(submission)
            name = movable.get(put)
            holders = [*held.get(name, ()), *routes.shared.holders(name)] if name else []
            if name and holders and owner not in holders:
                is_certain = self.source.live or (not put.repeated and (self.source.named or not is_common_id(put.key)))
                others = charts[owner].held_by if is_certain and len(holders) == 1 else charts[owner].shared_with
                others[submission] = holders[0]
                charts[owner].held_under[submission] = routes.shared.source_of(name, holders[0])
        for chart, merge in renumberings:
            charts[chart].renumberings.append((merge.old, merge.survivor))
        for awaited in plan.awaited:
            charts[awaited.chart].awaited.append(awaited)
        return list(charts.values()), directory

    def rejections(self, invalid: InvalidRecord) -> list[Rejection]:
        """Those of the faults that are this source's."""
        routes, puts = self.routes, {submission: put for put, submission in self._submissions.items()}
        found = [Rejection(puts[one.submission], one.reason) for one in invalid.faults if one.submission in puts]
        if found and isinstance(invalid, AnotherPerson):
            patient = puts[invalid.faults[0].submission]
            self.source.disputed.add(chart := routes.owners[patient])
            others = (one for one, owner in routes.owners.items() if owner == chart and one is not patient)
            found += [] if self._together else [Rejection(one, _DISPUTED) for one in others]
        return found

    def merge(self, merge: DueMerge, details: Details, then: Then | None, receipt: Receipt) -> None:
        def finish(chains: Mapping[str, Chain]) -> None:
            if merge.awaited:
                merging.stop_awaiting(self.source.name, merge.awaited)
            if then:
                then(chains, [])

        def finish_merged(chains: Mapping[str, Chain]) -> None:
            close_duplicate_reports(chains[merge.retired], chains[merge.survivor])
            finish(chains)

        charts = merge.retired, merge.survivor
        try:
            merging.merge(
                self.source.actor,
                *charts,
                act=merging.BY_A_SOURCE,
                details=details,
                then=finish_merged,
                may_reverse=merge.reverses,
            )
        except merging.NeedsOfficer:
            merging.ask_officer(self.source.actor, *charts, details, undone=False, then=finish)
            receipt.notices.append(Remark.at(merge.place, _HELD))
        else:
            receipt.outcomes["merged"] += 1
            receipt.notices.append(Remark.at(merge.place, _MERGED))
        receipt.patients.setdefault(merge.survivor, "")


def _may_be_elsewhere(put: Put, routes: Routes) -> bool:
    """Whether it can move from another chart. Many charts share a Medication, and a Binary follows its document."""
    is_own = put.type not in SHARED_TYPES and put.type not in ("Patient", "Binary")
    return is_own and put.movable and not (put.withdrawn or put.derived) and routes.owners[put] != ORGANISATION


def _neighbours(put: Put, routes: Routes) -> Mapping[str, str]:
    if not routes.renamed or put.type == "Patient":
        return put.neighbours
    renamed = routes.renamed
    if put.type == "Consent":  # it stays in a retired chart, so it must not cite the survivor
        own = f"Patient/{routes.owners[put]}"
        renamed = {key: own if means.startswith("Patient/") else means for key, means in renamed.items()}
    try:
        meanings = ((key, put.meaning(key)) for _, key in references_in(put.resource))
        return {key: renamed.get(means, means) for key, means in meanings}
    except TooDeep:
        return {}  # the gate refuses it


def _remark(operation: Put | Merge, reason: str) -> Remark:
    return Remark.at(operation.place, f"{operation.type}: {reason}" if isinstance(operation, Put) else reason)


def _as_it_is(stored: Resource) -> None:
    return None


def _inactive(patient: Resource) -> Resource:
    return patient | {"active": False}
