"""Puts the recipient's own tag on each resource that the hospital sends.

The hospital writes no part of a tag, and nothing else depends on a secret bit: neither a resource's content nor whether
it is accepted. So nothing that the recipient does with the rest of its copy can tell the hospital a bit.
"""

import secrets
from itertools import count

import msgspec

from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.types import CHART_TYPES
from privacy.watermarks.oblivious import POSITIONS
from privacy.watermarks.transcripts import Invalid, Receipt

SYSTEM = "urn:wardkey:variant"
# In the rest, `identifier` is missing or is no list, and the tag goes in `meta.tag`.
IDENTIFIED = CHART_TYPES - {
    "AdverseEvent", "Binary", "Composition", "MessageHeader", "Provenance", "QuestionnaireResponse",
}  # fmt: skip
_FIRST_NUMBERS = 9 * 10**11  # a tag's number has up to 12 digits


class Tagger:
    def __init__(self, receipt: Receipt) -> None:
        self._variants = receipt.variants()
        # From a secret start, or the hospital could cite both variants of a tag and see which the recipient follows.
        self._numbers = count(secrets.randbelow(_FIRST_NUMBERS))

    def tagged(self, line: bytes, name: str) -> bytes:
        """Raises `Invalid` unless the line is one resource of the type `name`."""
        try:
            resource = decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, ArithmeticError):
            resource = None
        if type(resource) is not dict or resource.get("resourceType") != name:
            raise Invalid(f"a file of {name} was cut short, or has a line that is not one such resource")
        number = next(self._numbers)
        _add(resource, str(self._variants[number % POSITIONS].tag(number)))
        return encode(resource) + b"\n"


def _add(resource: Resource, tag: str) -> None:
    name, identifiers = resource["resourceType"], resource.get("identifier", [])
    if name in IDENTIFIED and type(identifiers) is list:
        resource["identifier"] = [*identifiers, {"system": SYSTEM, "value": tag}]
    elif type(meta := resource.setdefault("meta", {})) is dict and type(tags := meta.setdefault("tag", [])) is list:
        tags.append({"system": SYSTEM, "code": tag})
    else:
        raise Invalid(f"a {name} has a `meta` that can't take a tag")
