"""An import's first pass: read every file, and sort what it holds into groups that are stored together."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

from ehr.fhir.elements import text
from ehr.fhir.references import TooDeep, id_in, target_of
from ehr.fhir.subjects import listed_references, owner_references
from ehr.fhir.types import CHART_TYPES, SHARED_TYPES
from ehr.importers import synthea
from ehr.importers.documents import JsonDocument, NoRecords, documents_in, looks_like_json
from ehr.importers.entries import ImportEntry, entries_of
from ehr.importers.files import STREAM_ERRORS, File, FileInMemory, UnreadableFile, cause_of, files_under
from ehr.importers.hl7v2.files import MessageFiles, holds_messages
from ehr.importers.report import Remark, Report
from ehr.importers.spool import Parsed, Priority, Spool, TableRow

MOST_FAULTS_OF_A_FILE = 10_000
_DIRECTORY_GROUP = 1000
_UNOWNED_GROUP, _CHARTS_IN_A_GROUP = 16 * 2**20, 50  # limits for records that name no patient
_MOST_FAULTS_OF_A_BUNDLE = 20
_NO_MEMORY = "can't be read from here on: a document needs more memory than there is; split it, or export NDJSON"
_NOT_RECORDS = "holds no FHIR JSON and is no Synthea CSV table or HL7 v2 message"


def bundle_faults(faults: list[Remark]) -> list[Remark]:
    """Adds to each fault that nothing of its bundle was stored, since a bundle is all or nothing."""
    more = len(faults) - _MOST_FAULTS_OF_A_BUNDLE
    outcome = "nothing of this bundle was stored" + (f" ({more} more of its faults are not listed)" if more > 0 else "")
    return [fault._replace(reason=f"{fault.reason}; {outcome}") for fault in faults[:_MOST_FAULTS_OF_A_BUNDLE]]


class _TooManyFaults(Exception):
    pass


class Sorter:
    def __init__(self, spool: Spool, report: Report, progress: Callable[[], None], messages: MessageFiles) -> None:
        self._spool, self._report, self._progress, self._messages = spool, report, progress, messages
        self.converter = synthea.Converter()
        self._bundles, self._unowned = count(), count()
        self._weight = 0  # the size so far of the records that name no patient
        self._line = self._faults_before = 0  # in the file that is being read

    def read(self, path: Path | FileInMemory) -> None:
        report, found = self._report, self._spool.size + self._messages.size + len(self._report.rejected)
        for file in files_under(path):
            if isinstance(file, UnreadableFile):
                report.rejected.append(Remark(file.name, 1, f"can't be read: {file.reason}"))
                continue
            self._line, self._faults_before = 0, len(report.rejected)
            try:
                if looks_like_json(file):
                    self._documents(file)
                elif holds_messages(file):
                    self._messages.read(file, self._reached)
                else:
                    self._table(file)
            except _TooManyFaults:
                reason = f"not read past this line, after {MOST_FAULTS_OF_A_FILE:,} faults; fix those and import again"
                report.rejected.append(Remark(file.name, self._line, reason))
            except MemoryError:
                report.rejected.append(Remark(file.name, self._line + 1, _NO_MEMORY))
            except (NoRecords, synthea.NotATable):
                self._no_records(file)
            except (*STREAM_ERRORS, UnicodeError) as error:
                cause = "its text is damaged" if isinstance(error, UnicodeError) else cause_of(error)
                report.rejected.append(Remark(file.name, self._line + 1, f"can't be read from here on: {cause}"))
        is_empty = found == self._spool.size + self._messages.size + len(report.rejected)
        if is_empty and isinstance(path, Path) and path.is_dir():
            report.rejected.append(Remark(str(path), 1, "the folder holds no records"))

    def _no_records(self, file: File) -> None:
        with file.open() as stream:
            start = stream.read(4096)
        if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") and b'"http://hl7.org/fhir"' in start:
            self._report.rejected.append(Remark(file.name, 1, "FHIR XML is not read; export JSON"))
        elif start[257:262] == b"ustar":  # it may well hold records, so it is never passed over with a notice
            self._report.rejected.append(Remark(file.name, 1, "a tar archive is not read; unpack it, or use zip"))
        elif file.named:
            self._report.rejected.append(
                Remark(file.name, 1, f"the file {_NOT_RECORDS if start.strip() else 'is empty'}")
            )
        else:
            self._report.notices.append(Remark(file.name, 1, f"skipped: it {_NOT_RECORDS}"))

    def _documents(self, file: File) -> None:
        for document in documents_in(file):
            if isinstance(document, Remark):
                self._report.rejected.append(document)
                self._reached(document.line)
            else:
                self.add(document)
                self._reached(document.place.line)

    def _reached(self, line: int) -> None:
        self._line = line
        self._progress()
        if len(self._report.rejected) - self._faults_before >= MOST_FAULTS_OF_A_FILE:
            raise _TooManyFaults

    def add(self, document: JsonDocument) -> None:
        entries, faults, notices = entries_of(document.resource, document.place)
        self._report.notices += notices
        is_bundle = document.resource.get("resourceType") == "Bundle"
        try:
            item = Parsed.of(entries, is_bundle=is_bundle)
        except RecursionError:
            faults.append(Remark.at(document.place, TooDeep.reason))
        if faults:
            self._report.rejected += bundle_faults(faults) if is_bundle else faults
        elif not entries:
            self._report.notices.append(Remark.at(document.place, "skipped: the bundle holds no resource"))
        elif is_bundle:
            self._spool.add(f"bundle {next(self._bundles)}", _priority_of(entries), item)
        else:
            self._spool.add(*self._group_of(entries[0]), item)

    def _group_of(self, entry: ImportEntry) -> tuple[str, Priority]:
        """Picks a group, which only keeps a patient's records together. Their chart is decided when they are stored."""
        if entry.type == "Patient":
            return f"patient {entry.key}", Priority.PATIENTS
        references = owner_references(entry.resource) if entry.type in CHART_TYPES else []
        references += [key for key in listed_references(entry.resource) if target_of(key).type in ("Patient", "")]
        if not references and (entry.type in SHARED_TYPES or entry.type not in CHART_TYPES):
            return self._directory_group(), Priority.DIRECTORY
        if not references:
            self._weight += max(len(text(entry.resource, "data")), _UNOWNED_GROUP // _CHARTS_IN_A_GROUP)
            return f"unowned {self._weight // _UNOWNED_GROUP}", Priority.UNOWNED
        patient = id_in(references[0])
        if entry.type == "Consent":
            return f"consents {patient}", Priority.CONSENTS
        return f"patient {patient}", Priority.RECORDS

    def _directory_group(self) -> str:
        return f"directory {next(self._unowned) // _DIRECTORY_GROUP}"

    def _table(self, file: File) -> None:
        for row in synthea.read_table(file.open, file.name):
            item = self.converter.add_directory(row) if isinstance(row, synthea.Row) and not row.patient else row
            match item:
                case Remark():
                    self._report.rejected.append(item)
                case synthea.Converted():
                    parsed = Parsed.of([ImportEntry.converted(item)], derived=True)
                    self._spool.add(self._directory_group(), Priority.DIRECTORY, parsed)
                case synthea.Row():
                    priority = Priority.PATIENTS if item.table == "patients" else Priority.RECORDS
                    self._spool.add(f"patient {item.patient}", priority, TableRow(item))
            self._reached(row.line)


def _priority_of(bundle: list[ImportEntry]) -> Priority:
    if not (types := {one.type for one in bundle if one.method != "DELETE"}):
        return Priority.DELETIONS
    if "Patient" in types:
        return Priority.PATIENTS
    if "Consent" in types:
        return Priority.CONSENTS
    return Priority.DIRECTORY if types.isdisjoint(CHART_TYPES - SHARED_TYPES) else Priority.RECORDS
