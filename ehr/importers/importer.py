"""Runs an import: sorts the files into groups, such as one bundle or one patient's records, and stores each group."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.gate.lookups import awaiting_directory
from ehr.gate.store.blind_index import EVERY_SOURCE
from ehr.importers import synthea
from ehr.importers.documents import JsonDocument
from ehr.importers.entries import ImportEntry, neighbours_of
from ehr.importers.files import FileInMemory
from ehr.importers.hl7v2.files import MessageFiles
from ehr.importers.operations import Put
from ehr.importers.report import Remark, Report
from ehr.importers.routing import MAY_COME_LATER
from ehr.importers.sorting import Sorter, bundle_faults
from ehr.importers.source import Rejected, Source
from ehr.importers.spool import Item, Parsed, Spool, TableRow
from ehr.metadata.submissions import Place
from policies import ledger
from policies.actors import Actor

DEFAULT_SOURCE = "default"
_ROUNDS = 5  # how often a group is retried when its patient may be in a later group
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_ALL_REJECTED = "an import named this patient, and none of its records for them could be stored"

Input = Path | FileInMemory | JsonDocument | Resource
Progress = Callable[[str, int, int | None], None]  # a stage, and how many of how many bytes or charts are done


class BadSource(ValueError):
    pass


def check_source(source: str) -> None:
    if not (0 < len(source) <= 100 and source.isprintable()):
        raise BadSource("a source's name has between 1 and 100 printable characters")


def import_records(
    actor: Actor,
    inputs: Iterable[Input],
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
    return import_from(Source(actor, source, live=False, named=named), inputs, progress)


def import_from(source: Source, inputs: Iterable[Input], progress: Progress, *, may_resume: bool = True) -> Report:
    """Reads all of the inputs before it stores any, so their order does not matter. HL7 v2 is stored as it is read.

    If it `may_resume` a run that was cut off, charts are linked even to those directory records that are unchanged.
    """
    report = Report()
    with closing(Spool()) as spool, _fewer_collections():
        messages = MessageFiles(source.actor, source.name, report, named=source.name != DEFAULT_SOURCE)
        sorter = Sorter(spool, report, lambda: progress("Reading", spool.size + messages.size, None), messages)
        for number, one in enumerate(inputs, 1):
            if isinstance(one, Path | FileInMemory):
                sorter.read(one)
            else:
                sorter.add(one if isinstance(one, JsonDocument) else JsonDocument(Place("input", number), one))
        _Run(source, spool, sorter.converter, report, may_resume).store(progress)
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
        self, source: Source, spool: Spool, converter: synthea.Converter, report: Report, may_resume: bool
    ) -> None:
        self._may_resume = may_resume
        self._source, self._spool, self._converter, self._report = source, spool, converter, report
        self._repeated = spool.repeated()
        self._matched: set[str] = set()
        self._directory_types: set[str] = set()

    def store(self, progress: Progress) -> None:
        done, groups, rounds_left = 0, self._spool.groups(), _ROUNDS
        while groups:
            waiting = []
            for group, size in groups:
                if self._store(self._spool.items(group), may_wait=rounds_left > 0):
                    progress("Storing", done := done + size, self._spool.size)
                else:
                    waiting.append((group, size))
            groups, rounds_left = waiting, rounds_left - 1 if len(waiting) < len(groups) else 0
        source = self._source
        charts = set(awaiting_directory(source.name, self._directory_types))
        charts.update(awaiting_directory(EVERY_SOURCE, self._directory_types & {"Organization"}))
        for number, patient in enumerate(sorted(charts), 1):
            try:
                source.introduce(gate.write(source.actor, [gate.ResolveAgain(patient, act="write")]).organisations)
            except gate.Refused as refusal:
                source.raise_unless_erased(refusal)
            progress("Linking", number, len(charts))
        # The cause of a rejection shows that the patient is here, so their log must show that somebody asked.
        for patient in sorted(self._matched - self._report.patients.keys()):
            ledger.log_refusal(source.actor, ledger.Refused(_ALL_REJECTED, patient, "write", ["identity"], {}))

    def _store(self, items: Sequence[Item], *, may_wait: bool) -> bool:
        """Returns False, with nothing stored, if the group is about a patient whom a later group may bring."""
        puts, rejected, is_bundle = self._puts(items)
        while puts:
            try:
                receipt = self._source.deliver(puts, together=is_bundle)
            except Rejected as refusal:
                self._matched.update(refusal.charts)
                if may_wait and any(reason in MAY_COME_LATER for _, reason in refusal.rejections):
                    return False
                rejected += bundle_faults(refusal.remarks) if is_bundle else refusal.remarks
                refused = {one for one, _ in refusal.rejections}
                puts = [] if is_bundle else [one for one in puts if one not in refused]
            else:
                self._report.add(receipt)
                self._directory_types |= receipt.directory_types if self._may_resume else receipt.changed_types
                break
        self._report.rejected += rejected
        return True

    def _puts(self, items: Sequence[Item]) -> tuple[list[Put], list[Remark], bool]:
        """Returns the records, the faults of rows that make none, and whether the items are one bundle."""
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
        puts = [
            Put(
                resource,
                key=key,
                withdrawn=method == "DELETE",
                place=place,
                url=url,
                neighbours=neighbours,
                condition=condition,
                if_absent=method == "POST",
                derived=derived,
                repeated=here[name, key] > 1 or hash((name, key)) in self._repeated,
            )
            for ((resource, name, key, url, place, method, condition), derived), neighbours in zip(
                found, cited, strict=False
            )
        ]
        return puts, rejected, is_bundle
