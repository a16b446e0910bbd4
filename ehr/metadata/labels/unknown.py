"""Finds the unknown codes of a record, following each medicine that is given as a reference."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ehr.metadata.labels.marks import UNKNOWN, UNKNOWN_UNLESS_FOUND, Finding, UnknownCode
from ehr.metadata.records import Link, RecordMetadata

NO_CODE: UnknownCode = ("", "")  # of a medicine whose reference leads nowhere
_PRODUCT = frozenset({"medicationReference", "ingredient", "contained"})
_ORDER = frozenset({"request", "authorizingPrescription", "basedOn"})


class WithFindings(NamedTuple):
    """A record of the chart, or a product in the directory, with its standing findings and its resolved links."""

    record: RecordMetadata
    findings: Sequence[Finding]
    links: Sequence[Link]


def names_a_medicine(record: RecordMetadata) -> bool:
    is_order = record.type == "MedicationRequest"
    return is_order and (bool(record.subject) or any(link.element == "medicationReference" for link in record.links))


def unknown_codes(id_: str, records: Mapping[str, WithFindings]) -> tuple[UnknownCode, ...]:
    """The codes that make the record unknown. A dose that was given under a known order is of that order's medicine."""
    record, findings, links = records[id_]
    if not any(one.bits >= UNKNOWN for one in findings):
        return ()
    cited = (records.get(link.id) for link in links if link.found and link.element in _ORDER)
    orders = [one.record.id for one in cited if one and names_a_medicine(one.record)]
    follows = record.type.startswith("Medication") and record.type != "MedicationRequest"
    if follows and orders and not any(any(_codes(order, records)) for order in orders):
        return tuple(sorted({one.code for one in findings if one.code and not one.main}))
    return tuple(sorted(set(_codes(id_, records))))


def _codes(id_: str, records: Mapping[str, WithFindings]) -> Iterator[UnknownCode]:
    pending, met = [id_], {id_}
    for one in pending:
        _, findings, links = records[one]
        yield from (finding.code for finding in findings if finding.bits == UNKNOWN and finding.code)
        if cited := [finding for finding in findings if finding.bits == UNKNOWN_UNLESS_FOUND]:
            products = [link for link in links if _is_to_a_product(link)]
            if not products or not all(link.found and link.id in records for link in products):
                yield from (finding.code or NO_CODE for finding in cited)
            pending += (new := {link.id for link in products if link.found and link.id in records} - met)
            met |= new


def _is_to_a_product(link: Link) -> bool:
    if link.element == "contained":
        return link.type in ("Medication", "Substance")
    return link.element in _PRODUCT and not link.key.startswith("#")
