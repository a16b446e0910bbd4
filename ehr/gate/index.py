"""The blind index: terms are keyed under the organisation's key, so the table can be searched and not read."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ehr.fhir.references import target_of
from ehr.gate import vault
from ehr.metadata.queues import Queue, waiting
from ehr.metadata.records import Link, RecordMetadata
from ehr.metadata.resolving import may_be_in_directory
from privacy.models import organisation_keys

Entry = tuple[str, str]  # a term, and the patient or directory record that it finds


def token(term: str) -> bytes:
    return organisation_keys().pseudonym("index", term)[:16]


def patient_term(source: str, name: str) -> str:
    return f"patient\0{source}\0{name}"


def directory_term(source: str, name: str) -> str:
    return f"directory\0{source}\0{name}"


def awaiting_term(source: str, name: str) -> str:
    """Finds the charts that new directory records of this type could change. It names no record, so says little."""
    return f"awaiting\0{source}\0{name}"


def queue_term(queue: Queue, holder: str) -> str:
    """Finds the charts in which something waits, so that a queue opens no others."""
    return f"queue\0{queue}\0{holder}"


def chart_entries(patient: str, chart: Mapping[str, RecordMetadata]) -> set[Entry]:
    terms = {
        awaiting_term(record.source, link.type) for record in chart.values() for link in record.links if _awaits(link)
    }
    terms |= {queue_term(one.queue, one.holder) for one in waiting(chart)}
    if (identity := chart.get(patient)) and identity.person:
        terms |= identity.person.terms | {patient_term(identity.source, name) for name in identity.names}
    return {(term, patient) for term in terms}


def _awaits(link: Link) -> bool:
    if link.found:
        return link.type == "Medication" and vault.in_directory(link.id)  # its labels are this record's too
    return may_be_in_directory(link.means)


def directory_entries(records: Iterable[RecordMetadata]) -> set[Entry]:
    return {(directory_term(record.source, name), record.id) for record in records for name in record.names}


def update(old: set[Entry], new: set[Entry]) -> None:
    vault.execute_many(
        "DELETE FROM ehr_lookup WHERE token = %s AND owner = %s", [(token(term), owner) for term, owner in old - new]
    )
    # Sorted by token, or the order of the rows would tell which are prefixes of one name.
    vault.execute_many(
        "INSERT INTO ehr_lookup (token, owner) VALUES (%s, %s) ON CONFLICT DO NOTHING",
        sorted((token(term), owner) for term, owner in new - old),
    )


def owners(terms: Collection[str]) -> dict[str, list[str]]:
    """What each term finds. A term that finds nothing is left out."""
    tokens, found = {token(term): term for term in terms}, defaultdict(list)
    for chunk in vault.chunks(tokens):
        for key, owner in vault.rows_among("SELECT token, owner FROM ehr_lookup WHERE token", chunk):
            found[tokens[key]].append(owner)
    return dict(found)


def owners_of_all(terms: Sequence[str]) -> list[str]:
    """Those whom every term finds, in order of id. The database walks the first term's rows: put the rarest there."""
    also = " AND EXISTS (SELECT 1 FROM ehr_lookup b WHERE b.token = %s AND b.owner = a.owner)" * (len(terms) - 1)
    sql = f"SELECT a.owner FROM ehr_lookup a WHERE a.token = %s{also} ORDER BY a.owner"
    return [owner for (owner,) in vault.rows(sql, [token(term) for term in terms])]


def patients_by_reference(source: str, keys: Collection[str]) -> dict[str, list[str]]:
    """The patients whom each reference could mean."""
    terms = {key: [patient_term(source, name) for name in target_of(key).names] for key in keys}
    found = owners([term for some in terms.values() for term in some])
    return {key: next((found[term] for term in some if term in found), []) for key, some in terms.items()}
