"""Records that deny a finding, such as "No known allergy", and the records that contradict them."""

import re
from collections.abc import Iterable

from ehr.fhir.codec import Resource
from ehr.fhir.elements import codes, first, text
from ehr.fhir.modifiers import unknown_modifiers

NO_KNOWN_ALLERGY = "716186003"
_EVERYTHING = "everything"
_LISTS = {
    "AllergyIntolerance": "allergies",
    "Condition": "problems",
    "MedicationRequest": "medicines",
    "MedicationStatement": "medicines",
}
# SNOMED CT's codes and the International Patient Summary's, each with the category of allergy that it denies.
_DENIED = {
    **dict.fromkeys((NO_KNOWN_ALLERGY, "160244002", "no-known-allergies"), _EVERYTHING),
    **dict.fromkeys(("409137002", "no-known-medication-allergies"), "medication"),
    **dict.fromkeys(("429625007", "no-known-food-allergies"), "food"),
    **dict.fromkeys(("428607008", "716184000", "no-known-environmental-allergies"), "environment"),
    **dict.fromkeys(("160245001", "no-known-problems", "787481004", "no-known-medications"), _EVERYTHING),
}
_WRITTEN = {
    _EVERYTHING: re.compile(r"nka|(no|nil|none) known( allerg(y|ies))?|no allergies"),
    "medication": re.compile(r"nkda|nkma|(no|nil) known (drug|medication|medicine) allerg(y|ies)"),
    "food": re.compile(r"nkfa|(no|nil) known food allerg(y|ies)"),
}


def denied_by(record: Resource) -> str:
    """Returns what the record denies, or the empty string. A record with a reaction or a modifier is no denial."""
    if text(record, "resourceType") not in _LISTS:
        return ""
    concept = first(record, "code", "medicationCodeableConcept")
    denied = next((_DENIED[code] for code in codes(concept, "") if code in _DENIED), "")
    if not denied and record["resourceType"] == "AllergyIntolerance":
        written = text(concept, "text", "coding.display", "coding.code").casefold().replace(".", "").strip()
        denied = next((name for name, pattern in _WRITTEN.items() if pattern.fullmatch(written)), "")
    return denied if denied and not first(record, "reaction") and not unknown_modifiers(record) else ""


def contradicting(denial: Resource, records: Iterable[Resource]) -> list[Resource]:
    """Returns the records that contradict the denial. An allergy with no category contradicts every denial."""
    if not (denied := denied_by(denial)):
        return []
    listed = (one for one in records if _LISTS.get(text(one, "resourceType")) == _LISTS[denial["resourceType"]])
    return [one for one in listed if not denied_by(one) and (denied == _EVERYTHING or _may_be_of(one, denied))]


def _may_be_of(allergy: Resource, category: str) -> bool:
    stated = {"medication" if one == "biologic" else one for one in codes(allergy, "category")}
    return not stated or category in stated
