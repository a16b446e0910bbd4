"""Gives a redacted record Wardkey's id, version and labels."""

from ehr.fhir.codec import Resource
from ehr.fhir.dates import instant
from ehr.fhir.elements import Element
from ehr.fhir.systems import ACT_CODE, CONFIDENTIALITY, HL7
from ehr.metadata.labels import handling
from ehr.metadata.labels.marks import CATEGORY_NAMES
from ehr.metadata.notes import confirmed_of
from ehr.metadata.records import RecordMetadata
from policies.engine.terms import FIELDS, Field

REDACTED = {"system": HL7 + "v3-ObservationValue", "code": "REDACTED"}
UNLABELLED = {"system": "urn:wardkey:label", "code": "unlabelled"}
UNKNOWN_CODE = {"system": "urn:wardkey:label", "code": "unknown-code"}
UNRELEASED = {"system": ACT_CODE, "code": handling.NOPAT}
# Beside UNRELEASED, on a record that waits only because another does.
WAITS_WITH_ANOTHER = {"system": "urn:wardkey:label", "code": "nopat-inherited"}


def stamp(
    resource: Resource, metadata: RecordMetadata, fields: frozenset[Field], categories: frozenset[str]
) -> Resource:
    """Returns the record with Wardkey's `meta`. The label REDACTED depends on the role, not on what was removed."""
    came_with = resource.pop("meta", None)
    meta = came_with if type(came_with) is dict and "unnamed" in fields else {}
    level, unlabelled = metadata.marks.level or "N", metadata.unlabelled and confirmed_of(metadata) is None
    if level != "V" and (categories or unlabelled or metadata.unknown):
        level = "R"
    security: list[Element] = [{"system": CONFIDENTIALITY, "code": level}]
    security += [{"system": ACT_CODE, "code": code, "display": CATEGORY_NAMES[code]} for code in sorted(categories)]
    if came_with:
        security += handling.travelling(came_with)  # any other label that it came with is replaced by Wardkey's
    if metadata.unreleased:
        security += [dict(UNRELEASED)] if metadata.marks.nopat else [dict(UNRELEASED), dict(WAITS_WITH_ANOTHER)]
    if unlabelled:
        security.append(dict(UNLABELLED))
    if metadata.unknown:
        security.append(dict(UNKNOWN_CODE))
    if fields != FIELDS:
        security.append(dict(REDACTED))
    meta |= {
        "versionId": str(metadata.version),
        "lastUpdated": instant(metadata.versions[-1].saved),
        "security": security,
    }
    if not (latest := metadata.versions[-1]).imported:
        meta["source"] = f"urn:wardkey:account:{latest.by}"  # set here, so that no writer can claim another's name
    resource.pop("id", None)
    return {"resourceType": metadata.type, "id": metadata.id, "meta": meta, **resource}
