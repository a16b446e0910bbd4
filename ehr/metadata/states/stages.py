"""A record's stage, which is the status that its metadata keeps, and the links from answers to their requests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ehr.fhir.claims import is_remainder
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text, texts
from ehr.fhir.status import A_DUPLICATE, is_in_error, reason_for_error
from ehr.metadata.records import RecordMetadata
from ehr.metadata.states import bills, encounters, prescriptions

DECISION = "urn:wardkey:decision"  # a code system: approved, part-paid, denied
STAGED = frozenset({"Encounter", *prescriptions.TYPES, *bills.TYPES})


def stage_of(resource: Resource) -> str:
    name, status = resource["resourceType"], text(resource, "status")[:20]
    if name not in STAGED:
        return ""
    if name in bills.ANSWERS:
        decisions = texts(resource, "adjudication.category.coding.code")
        return next(
            (one for one in (bills.DENIED, bills.PART_PAID) if one in decisions), text(resource, "outcome")[:20]
        )
    if name == "MedicationRequest" and (resource.get("doNotPerform") or not text(resource, "intent").endswith("order")):
        return ""
    if name == "Claim":
        return "" if text(resource, "use") != "claim" else bills.REMAINDER if is_remainder(resource) else status
    if name == "Encounter" and is_in_error(resource) and reason_for_error(resource) == A_DUPLICATE:
        return encounters.DUPLICATE
    return status


def answers_in(records: Iterable[RecordMetadata]) -> Mapping[str, set[str]]:
    """Returns, by the id of a prescription or a claim, the stages of the records that answer it."""
    answers: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for id_ in answered_by(record) if not record.void else ():
            answers[id_].add(record.stage)
    return answers


def answered_by(record: RecordMetadata) -> list[str]:
    if record.type == "MedicationDispense":
        elements: tuple[str, ...] = ("authorizingPrescription",)
    elif record.type in bills.ANSWERS and record.stage != "queued":
        elements = ("request", "claim")
    elif record.type == "Claim" and record.stage == bills.REMAINDER:
        elements = ("related",)
    else:
        return []
    return [link.id for link in record.links if link.element in elements]
