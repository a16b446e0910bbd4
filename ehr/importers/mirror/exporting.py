"""Asking a server for a Bulk Data export, and reading its files."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote, urlencode

import msgspec

from ehr.fhir import dates
from ehr.fhir.elements import texts
from ehr.importers.documents import LARGEST_DOCUMENT, JsonDocument
from ehr.importers.mirror.client import Declined, PullError, Session, json_of, lines_of, resolved
from ehr.importers.mirror.fetching import document, parse
from ehr.importers.mirror.settings import TYPES, Settings
from ehr.importers.report import Remark, Report
from ehr.importers.sorting import MOST_FAULTS_OF_A_FILE
from ehr.metadata.submissions import Place

_UNSUPPORTED = (400, 403, 404, 405, 406, 422, 501)


class File(msgspec.Struct):
    type: str
    url: str
    count: int | None = None


class Manifest(msgspec.Struct, rename="camel"):
    transaction_time: str
    requires_access_token: bool = True
    output: list[File] | None = None
    deleted: list[File] | None = None
    error: list[File] | None = None
    link: list[dict[str, str]] | None = None  # to its next page


def kick_off(session: Session, settings: Settings, since: int | None) -> str | None:
    """Returns the status URL, or None if the server has no export and the mirror may search instead."""
    asked = {"_type": ",".join(settings.types), "_since": since and dates.instant(since).replace("+00:00", "Z")}
    query, failure = urlencode({name: value for name, value in asked.items() if value}, safe=","), None
    for level in [f"Group/{quote(settings.group)}/"] if settings.group else ["", "Patient/"]:
        try:
            with session.ask("GET", f"{level}$export?{query}".rstrip("?"), Prefer="respond-async") as answer:
                if answer.status == 202 and (status := answer.headers.get("Content-Location")):
                    return resolved(answer.url, status)
        except Declined as refusal:
            if refusal.status not in _UNSUPPORTED:
                raise
            failure = refusal
    if settings.by == "export" or settings.group:
        raise failure or PullError("the server has no Bulk Data export")
    return None


def release(session: Session, status: str) -> None:
    """Deletes the export, because servers keep only a few for each client."""
    with suppress(PullError):  # it expires by itself too
        session.ask("DELETE", status).close()


class Export:
    """An export that the server has finished."""

    def __init__(self, session: Session, manifest: Manifest, report: Report) -> None:
        self._session, self._manifest, self._report = session, manifest, report
        self.is_whole = True  # as far as it has been read
        try:
            self.time = dates.span(manifest.transaction_time)[0]
        except ValueError:
            raise PullError("the export's transactionTime is not an instant") from None

    def documents(self) -> Iterator[JsonDocument]:
        """Its records, and a transaction for each deletion."""
        for manifest in self._pages():
            for file in (one for one in manifest.output or () if one.type in TYPES):
                yield from (document(one.resource) for one in self._lines(file, file.type))
            for file in manifest.deleted or ():
                yield from self._lines(file, "deleted")
            for file in manifest.error or ():
                self._note_errors(file)

    def _pages(self) -> Iterator[Manifest]:
        manifest, followed = self._manifest, set[str]()
        yield manifest
        while url := next((one.get("url") for one in manifest.link or () if one.get("relation") == "next"), None):
            if url in followed:
                raise PullError("the pages of the export's manifest lead in a circle")
            followed.add(url)
            yield (manifest := json_of(self._session.ask("GET", url, Accept="application/json"), Manifest))

    def _lines(self, file: File, name: str) -> Iterator[JsonDocument]:
        signed, count, faults = self._manifest.requires_access_token, 0, 0
        answer = self._session.ask("GET", file.url, signed=signed, Accept="application/fhir+ndjson")
        lines = enumerate(lines_of(answer, LARGEST_DOCUMENT), 1)
        for number, line in (one for one in lines if not one[1].isspace()):
            count += 1
            for found in parse(line, Place(f"{name}.ndjson", number)):
                if isinstance(found, JsonDocument):
                    yield found
                elif (faults := faults + 1) > MOST_FAULTS_OF_A_FILE:
                    raise PullError(f"the export's file of {name} is not NDJSON")
                else:
                    self._lacks(found)
        if file.count is not None and count < file.count:
            self._lacks(Remark(f"{name}.ndjson", count + 1, f"the file has fewer than its stated {file.count:,} lines"))

    def _note_errors(self, file: File) -> None:
        severities = {one for line in self._lines(file, "error") for one in texts(line.resource, "issue.severity")}
        if severities & {"fatal", "error"}:
            self._lacks(Remark("error.ndjson", 1, "the server could not export everything"))
        elif "warning" in severities:
            self._report.notices.append(Remark("error.ndjson", 1, "the server warns that it may have left records out"))

    def _lacks(self, fault: Remark) -> None:
        self.is_whole = False
        self._report.rejected.append(fault._replace(reason=f"{fault.reason}; the next pull asks for it again"))
