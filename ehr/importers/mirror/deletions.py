"""Finds the records that a server without an export has deleted.

A search lists only what exists, and many servers offer no history. So each pull takes the next few charts, and asks the
server whether it still has their records. After the last chart, it starts again from the first.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from urllib.parse import quote, urlencode

from audit import sql
from ehr.gate import source_lookups
from ehr.gate.store.charts import patients_after
from ehr.importers.documents import JsonDocument
from ehr.importers.mirror.client import Declined, Session
from ehr.importers.mirror.searching import UNSEARCHABLE, read_page
from ehr.importers.report import Remark, Report
from ehr.metadata.records import RecordMetadata
from ehr.metadata.submissions import Place

MOST_CHARTS, MOST_RECORDS = 500, 5000  # in one pull. The chart that passes the second limit is finished.
_IDS_IN_A_SEARCH = 50  # which keeps the address under 4 KB
_FHIR_ID = re.compile(r"[A-Za-z0-9.-]{1,64}")
_PRESENT, _NOT_FOUND, _GONE = 200, 404, 410


class DeletionCheck:
    """Checks the charts that follow `after`. `last` is where the next check starts."""

    def __init__(self, session: Session, source: str, account: str, types: Collection[str], after: str) -> None:
        self._session, self._account = session, account
        self._records: dict[str, list[tuple[RecordMetadata, str]]] = defaultdict(list)  # by type, with a Patient's id
        self._statuses: dict[str, int] = {}
        charts, count = patients_after(after, MOST_CHARTS), 0
        self.last = charts[-1] if len(charts) == MOST_CHARTS else ""
        for patient, records in source_lookups.records_by_chart(source, charts):
            for record in records:
                if record.type in types and record.type != "Patient" and _FHIR_ID.fullmatch(record.key):
                    self._records[record.type].append((record, patient.key))
            if (count := count + len(records)) >= MOST_RECORDS:
                self.last = patient.id
                break

    def deletions(self, report: Report) -> Iterator[JsonDocument]:
        """A transaction for each deleted record, as an export would list it."""
        for name, records in sorted(self._records.items()):
            try:
                for some in sql.chunks(records, _IDS_IN_A_SEARCH):
                    found = self._existing(name, [record.key for record, _ in some])
                    missing = ((record, patient) for record, patient in some if record.key not in found)
                    yield from (_deletion(record) for record, patient in missing if self._is_deleted(record, patient))
            except Declined as declined:
                if declined.status not in UNSEARCHABLE:
                    raise
                report.notices.append(Remark(name, 1, f"its deletions can't be seen: {declined.cause}"))

    def _existing(self, name: str, keys: Collection[str]) -> set[str]:
        """It may leave some out, as when the server's pages are shorter than was asked for."""
        query = urlencode({"_id": ",".join(keys), "_count": len(keys)}, safe=",")
        return {one.get("id", "") for one, _ in read_page(self._session, name, f"{name}?{query}").found}

    def _is_deleted(self, record: RecordMetadata, patient: str) -> bool:
        """410 says so. Some servers answer 404 instead, but so does one that is empty or misconfigured.

        A 404 therefore counts only if the server still knows the patient, and if this mirror has fetched the record
        before. A file that was imported under the mirror's name may hold records that the server never had.
        """
        if self._status(f"Patient/{quote(patient)}") not in (_PRESENT, _GONE):
            return False
        status = self._status(f"{record.type}/{record.key}")
        was_fetched = any(version.by == self._account for version in record.versions)
        return status == _GONE or (status == _NOT_FOUND and was_fetched)

    def _status(self, reference: str) -> int:
        if reference not in self._statuses:
            try:
                self._session.ask("GET", reference).close()
                self._statuses[reference] = _PRESENT
            except Declined as declined:
                if declined.status not in (403, _NOT_FOUND, _GONE):
                    raise
                self._statuses[reference] = declined.status
        return self._statuses[reference]


def _deletion(record: RecordMetadata) -> JsonDocument:
    reference = f"{record.type}/{record.key}"
    entry = {"request": {"method": "DELETE", "url": reference}}
    return JsonDocument(Place(reference), {"resourceType": "Bundle", "type": "transaction", "entry": [entry]})
