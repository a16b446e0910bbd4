"""What a reader gets in place of a modifier that they may not see, so that the record never passes for a plain one.

A stand-in is itself a modifier, which any FHIR program must refuse to ignore. It does not say why it is there.
"""

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text, values
from ehr.fhir.modifiers import EXTENSION, RULES, every_element
from ehr.redaction.rules import RedactionRules

WITHHELD_MODIFIER = "urn:wardkey:withheld-modifier"
# The names under which two things that are no extensions get a stand-in.
OTHER_CHART, MODIFIED_MEDICINE = "urn:wardkey:another-chart-is-in-use", "urn:wardkey:the-medicine-has-a-modifier"

_HARMLESS_LINKS = ("seealso", "replaces")  # neither says that another record is to be used instead of this one


def stand_in(url: str = "") -> Element:
    """`url` names the modifier, if the reader may know that much."""
    return {"url": WITHHELD_MODIFIER} | ({"valueUri": url} if url else {"valueBoolean": True})


def add_stand_in(resource: Resource, url: str) -> None:
    resource[EXTENSION] = [*values(resource, EXTENSION), stand_in(url)]


def stand_in_for_identity(patient: Resource) -> None:
    """In place. Without the field `identity` a reader is still told of a death, and of a chart that was replaced."""
    if patient.pop("deceasedDateTime", None):
        patient["deceasedBoolean"] = True
    patient.pop("_deceasedDateTime", None)
    if any(text(link, "type") not in _HARMLESS_LINKS for link in elements(patient, "link")):
        add_stand_in(patient, OTHER_CHART)


def remove_stand_ins(copy: Resource, rules: RedactionRules) -> None:
    """In place. What each stood for then counts as hidden from the reader, and so survives their edit."""
    if copy.get("resourceType") == "Patient" and "identity" not in rules.fields:
        copy.pop("deceasedBoolean", None)
    for element in every_element(copy):
        if element.get(RULES) == WITHHELD_MODIFIER:
            del element[RULES]
        if type(modifiers := element.get(EXTENSION)) is list:
            modifiers[:] = [one for one in modifiers if not is_stand_in(one)]
            if not modifiers:
                del element[EXTENSION]


def is_stand_in(modifier: object) -> bool:
    return text(modifier, "url") == WITHHELD_MODIFIER
