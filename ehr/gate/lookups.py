"""Finding ids in the blind index, for imports, queues and commands. No record is opened, so nothing is logged."""

from collections.abc import Collection, Iterable

from ehr.fhir.references import target_of
from ehr.gate.store import blind_index
from ehr.gate.store.directory import Directory
from ehr.metadata.queues import Queue


def patients_by_reference(source: str, keys: Collection[str]) -> dict[str, list[str]]:
    """The patients whom each reference could mean."""
    terms = {key: [blind_index.patient_term(source, name) for name in target_of(key).names] for key in keys}
    found = blind_index.owners([term for some in terms.values() for term in some])
    return {key: next((found[term] for term in some if term in found), []) for key, some in terms.items()}


def awaiting_directory(source: str, types: Collection[str]) -> list[str]:
    """The charts to resolve again once records of these types have come into the directory."""
    found = blind_index.owners([blind_index.awaiting_term(source, name) for name in (*types, "")]) if types else {}
    return sorted({patient for patients in found.values() for patient in patients})


def charts_with_work(queue: Queue, holders: Iterable[str]) -> set[str]:
    """Those in which something waits in the queue for one of the holders."""
    found = blind_index.owners([blind_index.queue_term(queue, holder) for holder in holders])
    return {patient for patients in found.values() for patient in patients}


def practitioner_id(source: str, name: str) -> str | None:
    """The directory's id for a practitioner, given their id in the source, an identifier such as an NPI, or that id."""
    wanted = [(source, f"Practitioner/{name}"), (source, f"Practitioner?identifier={name}")]
    found = Directory().look_up(wanted)
    return next((found[one].id for one in wanted if one in found and found[one].type == "Practitioner"), None)
