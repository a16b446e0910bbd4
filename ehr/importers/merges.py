"""Plans a delivery's merges, from its `Merge` operations, its Patients' links, and merges that waited for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ehr.fhir.dates import span
from ehr.fhir.elements import text
from ehr.fhir.references import target_of
from ehr.fhir.subjects import replacements
from ehr.gate import source_lookups
from ehr.gate.merges import merging
from ehr.gate.merges.linking import LinkError
from ehr.gate.source_lookups import AwaitedMerge
from ehr.importers.operations import Merge, Put, Rejection
from ehr.importers.patients import Patients, is_unique
from ehr.importers.report import Remark
from ehr.metadata.submissions import Place
from ehr.models import Review
from ehr.oversight import reviews
from policies.actors import Actor
from policies.ledger import Chain

_WAITS = "the other patient of this merge is not known yet; the charts will be merged when that Patient comes"
_UNKNOWN = "neither patient of this merge is known, so nothing was merged"
_UNCLEAR = (
    "its link could mean more than one patient, so nothing was merged; give the Patient's id, and name the source"
)
_ERASED = "one of the two charts has been erased, so nothing was merged"
_LATE = "a newer merge of these two charts has been stored, and it stands"
_UNDONE = "the privacy officer has undone a merge of these two charts, so they stay apart until the officer decides"


class DueMerge(NamedTuple):
    retired: str
    survivor: str
    place: Place
    awaited: AwaitedMerge | None = None  # the waiting merge that this one carries out
    reverses: bool = False  # the survivor was merged into the retired chart before


@dataclass
class MergePlan:
    due: list[DueMerge] = field(default_factory=list)
    disputed: list[DueMerge] = field(default_factory=list)  # an officer has undone these before
    awaited: list[AwaitedMerge] = field(default_factory=list)
    notices: list[Remark] = field(default_factory=list)
    faults: list[Rejection] = field(default_factory=list)


class _Pair(NamedTuple):
    """Two references to patients."""

    old: str
    survivor: str
    said_by: Put | Merge


def plan_merges(actor: Actor, puts: Sequence[Put], merges: Sequence[Merge], patients: Patients) -> MergePlan:
    planner = _Planner(actor, patients)
    arriving = {one.key: one for one in puts if one.key in patients.ids and one.type == "Patient"}
    for one in (one for one in patients.known.awaited if one.key in arriving):
        chart = patients.ids[one.key]
        planner.add(*((one.chart, chart) if one.survives else (chart, one.chart)), arriving[one.key], one)
    for pair in _pairs(arriving.values(), [one for one in merges if not one.old_source]):
        planner.add_pair(pair)
    for merge in (one for one in merges if one.old_source):
        planner.add_across_sources(merge)
    return planner.plan


def close_duplicate_reports(retired: Chain, survivor: Chain) -> None:
    """A step of a source's merge, whose own review takes the place of any that asks whether the two are one person."""
    others = {retired.name: (retired, survivor.name), survivor.name: (survivor, retired.name)}
    for review in Review.objects.filter(kind="link", owner__in=others, closed=None):
        chain, other = others[review.owner]
        if reviews.open_case(chain, review).about["other"] == other:
            reviews.conclude(chain, review, reviews.Conclusion("A source has merged the charts", ""))


class _Planner:
    def __init__(self, actor: Actor, patients: Patients) -> None:
        self._actor, self._patients, self.plan = actor, patients, MergePlan()
        self._planned: dict[str, str] = {}  # each chart's survivor, or the chart itself if a reversal reinstates it
        self._stated: set[frozenset[str]] = set()  # pairs of charts, so that a delivery can't reverse its own merge

    def add_pair(self, pair: _Pair) -> None:
        old, new = (sorted(self._patients.meant_by(one)) for one in pair[:2])
        if not _is_clear(pair, old, new, self._patients):
            self._notice(pair.said_by, f"Patient: {_UNCLEAR}")
        elif old and new:
            self.add(old[0], new[0], pair.said_by)
        elif old or new:
            missing = target_of(pair.survivor if old else pair.old).id
            self.plan.awaited.append(AwaitedMerge((old or new)[0], missing, survives=bool(old)))
            self._notice(pair.said_by, _WAITS)
        else:
            self._notice(pair.said_by, _UNKNOWN)

    def add_across_sources(self, merge: Merge) -> None:
        old, new = self._patients.stored_by(merge.old_source, merge.old), self._patients.stored(merge.survivor)
        if old and new:
            self.add(old, new, merge)
        else:
            self._notice(merge, _ERASED)

    def add(self, old: str, new: str, said_by: Put | Merge, awaited: AwaitedMerge | None = None) -> None:
        is_restated = (both := frozenset((old, new))) in self._stated
        self._stated.add(both)
        retired, survivor = self._survivor_of(old), self._survivor_of(new)
        if retired != survivor:
            self._merge(DueMerge(retired, survivor, said_by.place, awaited), said_by)
        elif old == retired != new and not (is_restated or awaited):  # `new` has been merged into `old`
            if self._is_late(said_by):
                self._notice(said_by, _LATE)
            else:
                self._merge(DueMerge(old, new, said_by.place, reverses=True), said_by)

    def _merge(self, merge: DueMerge, said_by: Put | Merge) -> None:
        if not merge.reverses and merging.was_undone(merge.retired, merge.survivor):
            self.plan.disputed.append(merge)
            self._notice(said_by, _UNDONE)
            return
        try:
            merging.charts_to_merge(self._actor, merge.retired, merge.survivor)
        except LinkError as error:
            if isinstance(said_by, Merge):
                self.plan.faults.append(Rejection(said_by, f"the charts can't be merged: {error}"))
            else:
                self._notice(said_by, f"Patient: the charts were not merged: {error}")
        else:
            self._planned |= {merge.retired: merge.survivor, merge.survivor: merge.survivor}
            self.plan.due.append(merge)

    def _survivor_of(self, chart: str) -> str:
        """Once the merges that are planned so far have been made."""
        while (into := self._planned.get(chart) or self._patients.known.survivor_of(chart)) != chart:
            chart = into
        return chart

    def _is_late(self, said_by: Put | Merge) -> bool:
        """A Patient's link is late if a newer version of that Patient is stored."""
        if isinstance(said_by, Merge):
            return said_by.is_late
        stored = source_lookups.last_updated(self._patients.ids[said_by.key])
        try:
            return stored is not None and span(text(said_by.resource, "meta.lastUpdated"))[0] < stored
        except ValueError:
            return False

    def _notice(self, said_by: Put | Merge, reason: str) -> None:
        self.plan.notices.append(Remark.at(said_by.place, reason))


def _pairs(arriving: Iterable[Put], merges: Sequence[Merge]) -> Iterator[_Pair]:
    yield from (_Pair(f"Patient/{one.old}", f"Patient/{one.survivor}", one) for one in merges)
    for patient in arriving:
        own = f"Patient/{patient.key}"
        for key, survives in replacements(patient.resource):
            if target_of(other := patient.meaning(key)).type in ("Patient", ""):
                yield _Pair(own, other, patient) if survives else _Pair(other, own, patient)


def _is_clear(pair: _Pair, old: Sequence[str], new: Sequence[str], patients: Patients) -> bool:
    def is_clear(reference: str, charts: Sequence[str]) -> bool:
        if not charts:  # it can be waited for
            return bool(target_of(reference).id) and (patients.source_is_named or is_unique(reference))
        people = set(map(patients.known.survivor_of, charts))
        return len(people) == 1 and patients.trusts(charts[0], [reference])

    return is_clear(pair.old, old) and is_clear(pair.survivor, new)
