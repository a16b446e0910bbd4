"""FHIR's modifiers: the elements that change what the rest of a record means, so that no reader may ignore them."""

from collections.abc import Iterator
from typing import Any

from ehr.fhir.codec import Resource, encode
from ehr.fhir.elements import Element, values

# These two can say anything at all, so Wardkey never knows what a record that has one means.
EXTENSION, RULES = UNKNOWN_MODIFIERS = ("modifierExtension", "implicitRules")

# Flags that turn a record into its opposite. R4 has only the first, but files converted from earlier versions keep the
# others, and an import stores a record as it came.
NEGATIONS = ("doNotPerform", "notGiven", "wasNotGiven", "notDone", "notPerformed", "wasNotTaken")

# With those, every top-level element that R4 marks as a modifier in a record of a chart, except a Patient's `link`,
# Basic's `code` and a Consent's `scope`. Other modifiers are inside an element, such as a Quantity's `comparator`.
MODIFIER_ELEMENTS = frozenset(
    {"status", "clinicalStatus", "verificationStatus", "lifecycleStatus", "participantStatus", "intent", "active"}
    | {"isSubpotent", "actuality", "mode", "improvementNotation", "deceasedBoolean", "deceasedDateTime"}
    | {*NEGATIONS, *UNKNOWN_MODIFIERS}
)

_IN_JSON = [f'"{name}"'.encode() for name in UNKNOWN_MODIFIERS]


def is_negated(element: Element) -> bool:
    return any(flag is True for name in NEGATIONS for flag in values(element, name))


def own_modifiers(element: Element) -> list[Element]:
    """The unknown modifiers of this element itself. Each has an extension's form, also if it came in another."""
    found = [one if type(one) is dict else {} for one in values(element, EXTENSION)]
    return found + [{"url": RULES, "valueUri": rules} for rules in values(element, RULES)]


def unknown_modifiers(resource: Resource) -> list[Element]:
    """The unknown modifiers at any depth of the resource, contained resources included."""
    json = encode(resource)  # far quicker to search than to walk, and nearly every record has none
    if not any(name in json for name in _IN_JSON):
        return []
    return [modifier for element in every_element(resource) for modifier in own_modifiers(element)]


def is_modified_medicine(resource: Resource) -> bool:
    return resource["resourceType"] == "Medication" and bool(unknown_modifiers(resource))


def every_element(resource: Resource) -> Iterator[Element]:
    """The resource and each object inside it. The caller may change one before it asks for the next."""
    pending: list[Any] = [resource]
    while pending:
        node = pending.pop()
        if type(node) is dict:
            yield node
            pending += reversed(node.values())
        elif type(node) is list:
            pending += reversed(node)
