"""Adds the security labels that tell another organisation how it must handle a restricted record."""

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, texts
from ehr.fhir.systems import ACT_CODE, ACT_REASON
from ehr.redaction.stamp import UNKNOWN_CODE, UNLABELLED

PART_2 = "42CFRPart2"
# The short form of the notice that 42 CFR 2.32 prescribes.
NOTICE = {
    "system": "urn:wardkey:notice",
    "code": "42-cfr-2.32",
    "display": "42 CFR part 2 prohibits unauthorized use or disclosure of these records.",
}

# Wardkey can't tell which records came from a Part 2 programme, nor what an unlabelled note or an unknown code holds.
_MAYBE_PART_2 = frozenset({"ETH", PART_2, UNLABELLED["code"], UNKNOWN_CODE["code"]})


def oblige(resource: Resource, purpose: str) -> Resource:
    """Changes a stamped record in place. It goes by the labels that the reader is shown, so it reveals no other."""
    security: list[Element] = resource["meta"]["security"]
    held = {label["code"] for label in security}
    part_2 = not held.isdisjoint(_MAYBE_PART_2)
    if part_2 or "R" in held or "V" in held:
        # No further disclosure without consent, and no use beyond the purpose that follows.
        codes = ["NORDSCLCD", "NOREUSE", *([PART_2] if part_2 else [])]
        security += [{"system": ACT_CODE, "code": code} for code in codes if code not in held]
        security.append({"system": ACT_REASON, "code": purpose})
    if part_2:
        security.append(dict(NOTICE))
    return resource


def has_notice(resource: Resource) -> bool:
    return NOTICE["code"] in texts(resource, "meta.security.code")
