"""Runs an import: sorts the files into lots, such as one bundle or one patient's records, and stores each lot."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import Resource
from ehr.gate import ChartChanges
from ehr.gate.lookups import awaiting_directory
from ehr.importers import synthea
from ehr.importers.documents import JsonDocument
from ehr.importers.entries import ImportEntry, neighbours_of
from ehr.importers.files import FileInMemory
from ehr.importers.report import Remark, Report
from ehr.importers.routing import NEEDS_SOURCE, UNKNOWN_PATIENT, Routes, is_common_id, route
from ehr.importers.sorting import Sorter, bundle_faults
from ehr.importers.spool import Item, Parsed, Spool, TableRow
from ehr.metadata.submissions import AnotherPerson, Fault, InvalidRecord, Place, Submission
from policies import ledger
from policies.accounts.organisations import introduce_all
from policies.actors import Actor
from policies.engine.terms import OrganisationKind

DEFAULT_SOURCE = "default"
_ROUNDS = 5  # how often a lot is retried when its patient may be in a later lot
_ATTEMPTS = 5
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_ALL_REJECTED = "an import named this patient, and none of its records for them could be stored"
_BUSY = "other writes kept changing its chart; import it again"
_DISPUTED = "two different people have its patient's id, so it can't be told whose it is"

Progress = Callable[[str, int, int | None], None]  # a stage, and how many of how many bytes or charts are done


class BadSource(ValueError):
    pass


def check_source(source: str) -> None:
    if not (0 < len(source) <= 100 and source.isprintable()):
        raise BadSource("a source's name has between 1 and 100 printable characters")


def import_records(
    actor: Actor,
    inputs: Iterable[Path | FileInMemory | Resource],
    *,
    source: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Report:
    """Stores what can be stored and reports the rest. If it is cut off, running it again finishes the job.

    With no `source`, the ids are those of the default source, which files from several systems may share by mistake.
    """
    named, source = source is not None, DEFAULT_SOURCE if source is None else source
    check_source(source)
    with ledger.organisation(actor) as home:
        home.record("import", details={"source": source})
    report = Report()
    with closing(Spool()) as spool, _fewer_collections():
        sorter = Sorter(spool, report, lambda: progress("Reading", spool.size, None))
        for number, one in enumerate(inputs, 1):
            if isinstance(one, Path | FileInMemory):
                sorter.read(one)
            else:
                sorter.add(JsonDocument(Place("input", number), one))
        _Run(actor, source, spool, sorter.converter, report, named=named).store(progress)
    return report


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Decoded JSON has no cycles, and searching each bundle for them would take a fifth of an import's time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class _Run:
    def __init__(
        self, actor: Actor, source: str, spool: Spool, converter: synthea.Converter, report: Report, *, named: bool
    ) -> None:
        self._actor, self._source, self._spool, self._converter, self._report = actor, source, spool, converter, report
        self._repeated = spool.repeated()
        self._named = named  # whether the user named the source
        self._disputed: set[str] = set()  # charts whose id in the source came again for another person
        self._matched: set[str] = set()
        self._directory_types: set[str] = set()
        self._organisations: set[tuple[OrganisationKind, str]] = set()

    def store(self, progress: Progress) -> None:
        done, lots, rounds_left = 0, self._spool.lots(), _ROUNDS
        while lots:
            waiting = []
            for lot, size in lots:
                if self._store(self._spool.items(lot), may_wait=rounds_left > 0):
                    progress("Storing", done := done + size, self._spool.size)
                else:
                    waiting.append((lot, size))
            lots, rounds_left = waiting, rounds_left - 1 if len(waiting) < len(lots) else 0
        charts = awaiting_directory(self._source, self._directory_types)
        for number, patient in enumerate(charts, 1):
            try:
                self._organisations |= gate.write(self._actor, [gate.ResolveAgain(patient, act="write")]).organisations
            except gate.Refused as refusal:
                self._raise_unless_erased(refusal)
            progress("Linking", number, len(charts))
        introduce_all(by=self._actor, names=self._organisations)
        # The cause of a rejection shows that the patient is here, so their log must show that somebody asked.
        for patient in sorted(self._matched - self._report.patients.keys()):
            ledger.log_refusal(self._actor, ledger.Refused(_ALL_REJECTED, patient, "write", ["identity"], {}))

    def _store(self, items: Sequence[Item], *, may_wait: bool) -> bool:
        """Returns False, with nothing stored, if the lot is about a patient whom a later lot may bring."""
        submissions, rejected, is_bundle = self._submissions(items)
        while submissions:
            faults = self._attempt(submissions, is_bundle)
            if may_wait and any(fault.reason in (UNKNOWN_PATIENT, NEEDS_SOURCE) for fault in faults):
                return False
            remarks = [Remark.at(one.place, f"{one.type}: {reason}") for one, reason, _ in faults]
            rejected += bundle_faults(remarks) if is_bundle else remarks
            refused = {fault.submission for fault in faults}
            submissions = [one for one in submissions if one not in refused] if faults and not is_bundle else []
        self._report.rejected += rejected
        return True

    def _attempt(self, submissions: Sequence[Submission], is_bundle: bool) -> list[Fault]:
        """Stores all of the submissions, or stores none and returns the faults."""
        for _ in range(_ATTEMPTS):
            routes = route(submissions, self._source, together=is_bundle, vouched_for=self._vouched_for)
            self._matched |= routes.matched
            try:
                return routes.faults + self._of_disputed_charts(routes, is_bundle) or self._write(routes, is_bundle)
            except gate.WriteContention:
                continue  # another import has opened the chart, so it is found next time
            except gate.Refused as refusal:
                self._raise_unless_erased(refusal)  # the next attempt finds the mark that the erasure left
        return [Fault(one, _BUSY) for one in submissions]

    def _vouched_for(self, patient: str) -> bool:
        """Whether this chart's id in the source can be trusted, even if it is as common as `1`."""
        return self._named or bool(self._report.patients.get(patient))

    def _raise_unless_erased(self, refusal: gate.Refused) -> None:
        if gate.permissions(self._actor, refusal.chain).exists:
            raise refusal

    def _submissions(self, items: Sequence[Item]) -> tuple[list[Submission], list[Remark], bool]:
        """Returns the submissions, the faults of rows that make no record, and whether the items are one bundle."""
        found: list[tuple[ImportEntry, bool]] = []  # each with whether it was derived from a table
        rejected, is_bundle = [], False
        for item in items:
            if isinstance(item, Parsed):
                found += [(entry, item.derived) for entry in item.entries()]
                is_bundle = item.is_bundle
        rows = [item.row for item in items if isinstance(item, TableRow)]
        for made in self._converter.convert_chart(rows) if rows else ():
            if isinstance(made, Remark):
                rejected.append(made)
            else:
                found.append((ImportEntry.converted(made), True))
        here = Counter((entry.type, entry.key) for entry, _ in found)
        cited = neighbours_of([entry for entry, _ in found]) if is_bundle else repeat({})
        submissions = [
            Submission(
                resource,
                key,
                self._source,
                url,
                neighbours,
                derived,
                repeated=here[name, key] > 1 or hash((name, key)) in self._repeated,
                place=place,
                common_id=name == "Patient" and not self._named and is_common_id(key),
            )
            for ((resource, name, key, url, place), derived), neighbours in zip(found, cited, strict=False)
        ]
        return submissions, rejected, is_bundle

    def _of_disputed_charts(self, routes: Routes, is_bundle: bool) -> list[Fault]:
        """Rejects records whose patient id two people share, unless their bundle has its own Patient."""
        return [
            Fault(one, _DISPUTED)
            for chart in routes.changes
            if chart.patient in self._disputed and not (is_bundle and _identity(chart))
            for one in chart.submissions
        ]

    def _write(self, routes: Routes, is_bundle: bool) -> list[Fault]:
        try:
            directory = [gate.ChartChanges(ORGANISATION, routes.directory)] if routes.directory else []
            written = gate.write(self._actor, [*routes.changes, *directory], details={"source": self._source})
        except AnotherPerson as clash:
            [fault] = clash.faults
            [chart] = [chart for chart in routes.changes if fault.submission in chart.submissions]
            self._disputed.add(chart.patient)
            others = [] if is_bundle else [one for one in chart.submissions if one is not fault.submission]
            return [fault, *(Fault(one, _DISPUTED) for one in others)]
        except InvalidRecord as invalid:
            return list(invalid.faults)
        self._report.outcomes.update(written.outcomes)
        self._report.notices += [Remark.at(doubt.submission.place, doubt.reason) for doubt in written.doubts]
        for chart in routes.changes:
            self._report.patients[chart.patient] = _identity(chart) or self._report.patients.get(chart.patient, "")
        self._directory_types |= {one.type for one in routes.directory}
        self._organisations |= written.organisations
        return []


def _identity(chart: ChartChanges) -> str:
    return next((one.key for one in chart.submissions if one.type == "Patient"), "")
