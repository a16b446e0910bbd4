"""An import: sort the files into lots, then store each lot through the gate."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ehr import gate
from ehr.fhir.codec import Resource, decode, encode
from ehr.importers import synthea
from ehr.importers.documents import Document
from ehr.importers.entries import entries_of, linked
from ehr.importers.files import Held
from ehr.importers.report import Remark, Report
from ehr.importers.routing import NEEDS_SOURCE, UNKNOWN_PATIENT, Routes, is_common_id, route
from ehr.importers.sorting import Sorter, bundle_faults
from ehr.importers.spool import Item, Spool, TableRow
from ehr.metadata.submissions import AnotherPerson, ChartChanges, Fault, InvalidRecord, Place, Submission
from policies import ledger
from policies.accounts.organisations import introduce_all
from policies.actors import Actor
from policies.engine.terms import OrganisationKind

DEFAULT_SOURCE = "default"
_ROUNDS = 5  # in which a lot may wait for a patient whom another lot brings
_ATTEMPTS = 5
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
    inputs: Iterable[Path | Held | Resource],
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
    with closing(Spool()) as spool:
        sorter = Sorter(source, spool, report, lambda: progress("Reading", spool.size, None))
        for number, one in enumerate(inputs, 1):
            if isinstance(one, Path | Held):
                sorter.read(one)
            else:
                sorter.add(Document(Place("input", number), one, encode(one)))
        _Run(actor, source, spool, sorter.converter, report, named=named).store(progress)
    return report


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
        charts = gate.awaiting_directory(self._source, self._directory_types)
        for number, patient in enumerate(charts, 1):
            try:
                self._organisations |= gate.refile(self._actor, patient, act="write").organisations
            except gate.Refused as refusal:
                self._raise_unless_erased(refusal)
            progress("Linking", number, len(charts))
        introduce_all(by=self._actor, names=self._organisations)
        # The cause of a rejection shows that the patient is here, so their log must show that somebody asked.
        for patient in sorted(self._matched - self._report.patients.keys()):
            ledger.log_refusal(self._actor, ledger.Refused(_ALL_REJECTED, patient, "write", ["identity"], {}))

    def _store(self, items: Sequence[Item], *, may_wait: bool) -> bool:
        """False, with nothing stored, if it is about a patient whom another lot may yet bring."""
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
        """Stores all of them, or none and says why."""
        for _ in range(_ATTEMPTS):
            routes = route(submissions, self._source, together=is_bundle, vouched_for=self._vouched_for)
            self._matched |= routes.matched
            try:
                return routes.faults + self._of_disputed_charts(routes, is_bundle) or self._file(routes, is_bundle)
            except gate.WriteContention:
                continue  # another import has opened the chart, so it is found next time
            except gate.Refused as refusal:
                self._raise_unless_erased(refusal)  # the next attempt finds the mark that the erasure left
        return [Fault(one, _BUSY) for one in submissions]

    def _vouched_for(self, patient: str) -> bool:
        """Whether this chart's id in the source can be believed, though it be as common as `1`."""
        return self._named or bool(self._report.patients.get(patient))

    def _raise_unless_erased(self, refusal: gate.Refused) -> None:
        if ledger.unlocked(self._actor, refusal.chain)[refusal.chain].exists:
            raise refusal

    def _submissions(self, items: Sequence[Item]) -> tuple[list[Submission], list[Remark], bool]:
        """With the rows that make none, and whether they are one bundle."""
        submissions, rejected, is_bundle = [], [], False
        for item in items:
            if not isinstance(item, TableRow):
                resource = decode(item.json)
                is_bundle = resource["resourceType"] == "Bundle"
                found = entries_of(resource, self._source, item.place).submissions
                found = linked(found) if is_bundle else found
                submissions += [replace(one, derived=True) for one in found] if item.derived else found
        rows = [item.row for item in items if isinstance(item, TableRow)]
        for made in self._converter.convert_chart(rows) if rows else ():
            if isinstance(made, synthea.Fault):
                rejected.append(Remark(made.file, made.line, made.reason))
            else:
                place = Place(made.file, made.line)
                submissions.append(
                    Submission(made.resource, made.resource["id"], self._source, derived=True, place=place)
                )
        if not self._named:
            submissions = [
                replace(one, common_id=is_common_id(one.key)) if one.type == "Patient" else one for one in submissions
            ]
        here = Counter(identities := [(one.type, one.key) for one in submissions])
        return (
            [
                replace(one, repeated=True) if here[identity] > 1 or hash(identity) in self._repeated else one
                for one, identity in zip(submissions, identities, strict=True)
            ],
            rejected,
            is_bundle,
        )

    def _of_disputed_charts(self, routes: Routes, is_bundle: bool) -> list[Fault]:
        """A record of such a chart is safe only in a bundle whose own Patient says who it is about."""
        return [
            Fault(one, _DISPUTED)
            for filing in routes.filings
            if filing.patient in self._disputed and not (is_bundle and _identity(filing))
            for one in filing.submissions
        ]

    def _file(self, routes: Routes, is_bundle: bool) -> list[Fault]:
        try:
            filed = gate.file(self._actor, routes.filings, routes.directory, details={"source": self._source})
        except AnotherPerson as clash:
            [fault] = clash.faults
            [filing] = [filing for filing in routes.filings if fault.submission in filing.submissions]
            self._disputed.add(filing.patient)
            others = [] if is_bundle else [one for one in filing.submissions if one is not fault.submission]
            return [fault, *(Fault(one, _DISPUTED) for one in others)]
        except InvalidRecord as invalid:
            return list(invalid.faults)
        self._report.outcomes.update(filed.outcomes)
        self._report.notices += [Remark.at(doubt.submission.place, doubt.reason) for doubt in filed.doubts]
        for filing in routes.filings:
            self._report.patients[filing.patient] = _identity(filing) or self._report.patients.get(filing.patient, "")
        self._directory_types |= {one.type for one in routes.directory}
        self._organisations |= filed.organisations
        return []


def _identity(filing: ChartChanges) -> str:
    return next((one.key for one in filing.submissions if one.type == "Patient"), "")
