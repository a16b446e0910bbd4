"""Read one resource: every code and every piece of wording in it, whatever its shape."""

import re
from typing import Any, NamedTuple

from msgspec.structs import replace

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text
from ehr.fhir.systems import CONFIDENTIALITY
from ehr.metadata.labels import elements as fhir
from ehr.metadata.labels.concepts import Coding, Concept, ConceptReader, Style, hashed
from ehr.metadata.labels.levels import highest_level
from ehr.metadata.labels.marks import KNOWN, UNKNOWN, UNKNOWN_UNLESS_FOUND, Finding, Marks, marks_of
from ehr.metadata.labels.systems import Role, system_name

_REFERENCE_TYPE = re.compile(r"(?:^|/)([A-Z][A-Za-z]+)[/?]")
_LETTERS = re.compile(r"[A-Za-z]{3}(?<![a-fA-F]{3})")  # which no number or UUID has
_CONCEPT = frozenset({"coding", "text"})
_CODING = _CONCEPT | {"display"}
_PLAIN_CODING = frozenset({"system", "version", "code", "display", "userSelected"})
_NOTHING = frozenset[str]()
_SPECIAL = frozenset({"", "contained", "extension", "modifierExtension", "security", "securityLabel"})
_STYLES: dict[str, Style] = dict.fromkeys(fhir.VACCINES, "vaccine")
_STYLES |= dict.fromkeys(fhir.KINDS_OF_SERVICE, "provider")
_NAMING = frozenset({"name", "display"})


class Reading(NamedTuple):
    """What a resource says by itself."""

    marks: Marks
    findings: tuple[Finding, ...] = ()
    subject: bytes = b""  # the hashes of what it is about: its diagnosis, medicine, test or procedure
    repeats: bytes = b""  # those of its other such concepts, as in a reason or a line of a bill


def read(resource: Resource, concepts: ConceptReader) -> Reading:
    walk = _Walk(concepts, _own_content(resource))
    if "confidentiality" in resource:
        walk.labels.append({"system": CONFIDENTIALITY, "code": resource["confidentiality"]})
    level, bits = highest_level(walk.labels) if walk.labels else None, 0
    for finding in walk.findings:
        bits |= finding.bits
    marks = marks_of(bits & KNOWN - 1, level)
    if level or walk.declares:
        marks = replace(marks, declared=True)
    return Reading(marks, tuple(walk.findings), b"".join(walk.subject), b"".join(walk.repeats))


class _Walk:
    """It keeps a queue of its own, so no depth of nesting raises. Its dictionaries serve as ordered sets."""

    def __init__(self, concepts: ConceptReader, root: Element) -> None:
        self._concepts = concepts
        self.findings: dict[Finding, None] = {}
        self.subject: dict[bytes, None] = {}
        self.repeats: dict[bytes, None] = {}
        self.labels: list[object] = []
        self.declares = False  # whether a security label names a category
        # The values of an element, with its name, the name of its parent, and the type of the resource that it is in.
        self._pending: list[tuple[Any, str, str, str]] = [((root,), "", "", "")]
        for items, key, parent, within in self._pending:
            for element in items:
                if type(element) is dict:
                    self._element(element, key, parent, within)
                elif type(element) is list:
                    self._pending.append((element, key, parent, within))

    def _element(self, element: Element, key: str, parent: str, within: str) -> None:
        role: Role = ""
        if key in fhir.CLINICAL:
            role = fhir.role_of(key, parent, within)
        elif key in _SPECIAL:
            within = self._special(element, key) or within
        style = _STYLES.get(key) or ("provider" if within in fhir.PROVIDER_TYPES else "wording")
        read: frozenset[str] = _NOTHING
        if key == "medicationReference":
            self._take(self._cited_medicine(element), main=True)
        elif role or "coding" in element or (type(element.get("code")) in (str, int) and "value" not in element):
            main, words = not parent and fhir.is_main(key, within), element.get("text", "")
            concept = self._concepts.concept(
                self._codings(element), words if type(words) is str else "", role, style, main
            )
            self._take(concept, main=main, repeated=role not in ("", "test", "name"))
            if type(words) is str and _CONCEPT.issuperset(element):
                return
            read = _CODING if "code" in element else _CONCEPT
        for name, value in element.items():
            if type(value) is str:
                if name in fhir.WORDING and name not in read:
                    self._text(value, _style_of_name(key, element, style) if name in _NAMING else style)
            elif type(value) in (dict, list) and name not in fhir.UNREAD and (name != "coding" or not read):
                self._pending.append((value if type(value) is list else (value,), name, key, within))

    def _special(self, element: Element, key: str) -> str | None:
        """Returns its type, if the element is a resource."""
        if key in ("extension", "modifierExtension"):
            self._text(element.get("url"), "url")
        elif key in ("security", "securityLabel"):
            self._security(element)
        elif type(name := element.get("resourceType")) is str:
            self._resource(element, name)
            return name
        return None

    def _resource(self, resource: Resource, name: str) -> None:
        """An identifier can be a name, as in "HIV-VL-0042". It is read for words, and is never an unknown code."""
        if name in fhir.PRODUCTS:
            self._product(resource)
        for identifier in elements(resource, "identifier") if name in fhir.SUBJECTS else ():
            if _LETTERS.search(value := text(identifier, "value")) and ":" not in value:
                concept = self._concepts.concept(((text(identifier, "system"), value, ""),), "", "name")
                self.findings.update(dict.fromkeys(concept.findings))

    def _product(self, product: Resource) -> None:
        """A Medication is named by its code, by an identifier or by all of its ingredients."""
        identifiers = tuple(map(_as_coding, elements(product, "identifier")))
        code = next(iter(elements(product, "code")), {})
        own = [
            self._concepts.concept(self._codings(code), text(code, "text"), "medicine", "wording", True),
            self._concepts.concept(identifiers, "", "medicine", "wording", True),
        ]
        parts = [self._cited_medicine(one) for one in elements(product, "ingredient.itemReference")] + [
            self._concepts.concept(self._codings(one), text(one, "text"), "medicine", "wording", True)
            for one in elements(product, "ingredient.itemCodeableConcept")
        ]
        deciding = [] if own[0].named or own[1].named else parts or [own[0] if own[0].findings else own[1]]
        labelled = [one for concept in (*own, *parts) for one in concept.findings if one.bits < UNKNOWN]
        self.findings.update(dict.fromkeys(labelled + [one for concept in deciding for one in concept.findings]))
        self.subject[own[0].hashes] = None

    def _cited_medicine(self, reference: Element) -> Concept:
        identifiers = tuple(map(_as_coding, elements(reference, "identifier")))
        concept = self._concepts.concept(identifiers, text(reference, "display"), "medicine", "wording", True)
        if concept.named or (key := text(reference, "reference")).startswith("#"):
            return concept
        doubts = concept.findings or ((Finding(hashed("reference", key), UNKNOWN, True),) if key else ())
        return concept._replace(findings=tuple(replace(one, bits=UNKNOWN_UNLESS_FOUND) for one in doubts))

    def _take(self, concept: Concept, *, main: bool, repeated: bool = False) -> None:
        if concept.findings:
            self.findings.update(dict.fromkeys(concept.findings))
        if main or repeated:
            (self.subject if main else self.repeats)[concept.hashes] = None

    def _codings(self, concept: Element) -> tuple[Coding, ...]:
        """Of a CodeableConcept, or of a Coding that stands alone. What else they hold is queued."""
        found = [_coding(concept)] if type(concept.get("code")) in (str, int) else []
        listed = concept.get("coding")
        for coding in listed if type(listed) is list else (listed,):
            if type(coding) is dict and "code" in coding:
                found.append(_coding(coding))
                if not _PLAIN_CODING.issuperset(coding):
                    more = {name: value for name, value in coding.items() if name not in _PLAIN_CODING}
                    self._pending.append(((more,), "coding", "", ""))
            elif type(coding) is dict and type(coding.get("display")) is str and _PLAIN_CODING.issuperset(coding):
                found.append(("", "", coding["display"]))
            elif coding:
                self._pending.append(((coding,), "coding", "", ""))
        return tuple(found)

    def _security(self, label: Element) -> None:
        for coding in elements(label, "coding") or [label]:
            self.labels.append(coding)
            system, code, _ = _coding(coding)
            if system_name(system) in ("", "actcode", "confidentiality"):
                concept = self._concepts.concept(((system or "actcode", code, ""),), "")
                self._take(concept, main=False)
                self.declares |= bool(concept.findings)

    def _text(self, words: object, style: Style | None) -> None:
        if style and type(words) is str and (finding := self._concepts.text(words, style)):
            self.findings[finding] = None


def _coding(coding: Element) -> Coding:
    system, code, display = coding.get("system"), coding.get("code"), coding.get("display")
    if type(code) is int and code.bit_length() <= 64:
        code = str(code)
    return (
        system if type(system) is str else "",
        code if type(code) is str else "",
        display if type(display) is str else "",
    )


def _as_coding(identifier: Element) -> Coding:
    value = text(identifier, "value")
    return text(identifier, "system"), "" if value.startswith(("urn:", "http")) else value, ""


def _own_content(resource: Resource) -> Element:
    name = resource.get("resourceType")
    if name == "Patient":
        # Only the labels that it came with count, or denying a category would hide the whole person.
        return {"meta": resource.get("meta")}
    if name == "Encounter" and type(noted := resource.get("diagnosis")) is list:
        # What was noted at a visit is not why it was held. The reader drops the link, with its display.
        return resource | {"diagnosis": [_unlinked(diagnosis) for diagnosis in noted]}
    return resource


def _unlinked(diagnosis: object) -> object:
    match diagnosis:
        case {"condition": {"reference": str()}, **rest}:
            return rest
    return diagnosis


def _style_of_name(key: str, element: Element, otherwise: Style) -> Style | None:
    """How to read a name or a display: as the element's other wording, as the name of a service, or not at all."""
    kind = _type_named(element)
    if key in fhir.PRIVATE_PARTIES or kind in fhir.PRIVATE_TYPES:
        return None
    return "service" if key in fhir.PROVIDERS or kind in fhir.PROVIDER_TYPES else otherwise


def _type_named(element: Element) -> str:
    kind = element.get("resourceType") or element.get("type")
    if type(kind) is str:
        return kind
    reference = element.get("reference")
    match = _REFERENCE_TYPE.search(reference) if type(reference) is str else None
    return match[1] if match else ""
