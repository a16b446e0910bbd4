"""Read one resource against the codes and phrases of the sensitive categories."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element
from ehr.metadata.labels.codes import CodeTable, expand
from ehr.metadata.labels.elements import PRIVATE_PARTIES, PRIVATE_TYPES, PROVIDER_TYPES, PROVIDERS, UNREAD, WORDING
from ehr.metadata.labels.levels import highest_level
from ehr.metadata.labels.marks import CATEGORIES, SCREEN_SHIFT, Marks, combine, named
from ehr.metadata.labels.phrases import Phrase, PhraseBook, parse
from ehr.metadata.labels.value_sets import AddedCode

_CACHED_TEXTS = 16_384
_LONGEST_CACHED_TEXT = 400
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_REFERENCE_TYPE = re.compile(r"(?:^|/)([A-Z][A-Za-z]+)[/?]")
_PLAIN_CODING = frozenset({"system", "version", "code", "display", "userSelected"})
_NAMING = frozenset({"name", "display"})
_VACCINES = frozenset({"vaccineCode", "targetDisease"})
_CONFIDENTIALITY = "http://terminology.hl7.org/CodeSystem/v3-Confidentiality"


class Vocabulary:
    """Immutable, and safe to share between threads."""

    def __init__(self, codes: CodeTable, wording: PhraseBook, services: PhraseBook) -> None:
        self._codes, self._wording, self._services = codes, wording, services
        self._cached_code = lru_cache(_CACHED_TEXTS)(codes.find)
        self._cached_text = lru_cache(_CACHED_TEXTS)(self._find_text)

    @staticmethod
    @cache
    def starter() -> "Vocabulary":
        codes = CodeTable()
        wording: list[Phrase] = []
        services: list[Phrase] = []
        for category in CATEGORIES:
            listed = tomllib.loads((files("ehr.metadata.labels") / "starter" / f"{category}.toml").read_text("utf-8"))
            for effect in ("label", "screen", "except"):
                for listing in listed[effect]["words"].values():
                    wording += parse(listing, category, effect)
                for system, entries in listed[effect]["codes"].items():
                    for code in (code for entry in entries for code in expand(system, entry)):
                        if effect != "label":
                            codes.carve_out(system, code, category)
                        if effect != "except":
                            codes.add(system, code, category, screen=effect == "screen")
            services += parse(listed["services"], category, "label")
        return Vocabulary(codes, PhraseBook(wording + services), PhraseBook(services))

    def extended(self, entries: Iterable[AddedCode]) -> "Vocabulary":
        """A new vocabulary that also knows these codes. It labels everything that this one does."""
        codes = CodeTable(self._codes)
        for entry in entries:
            codes.add(entry.system, entry.code, entry.category, screen=entry.screen)
        return Vocabulary(codes, self._wording, self._services)

    def marks(self, resource: Resource) -> Marks:
        """What the resource says by itself, whatever its shape."""
        labels: list[object] = []
        if "confidentiality" in resource:
            labels.append({"system": _CONFIDENTIALITY, "code": resource["confidentiality"]})
        found = self._read(_own_content(resource), labels)
        return _marks(found, highest_level(labels) if labels else None)

    def is_sensitive(self, element: Element) -> frozenset[str]:
        """The categories that one element tells of, such as an extension of a Patient."""
        marks = _marks(self._read({"extension": element}, []), None)
        return marks.categories | marks.screens

    def _read(self, root: Element, labels: list[object]) -> int:
        """Walks with a queue of its own, so no depth of nesting raises. Adds security labels to `labels`."""
        found = 0
        pending: list[tuple[str, Any]] = [("", (root,))]  # the values of an element, with its name
        for key, items in pending:
            for element in items:
                if type(element) is not dict:
                    if type(element) is list:
                        pending.append((key, element))
                    continue
                if key == "security":
                    labels.append(element)
                    if "code" in element and "system" not in element:
                        found |= self._code({"system": "actcode", "code": element["code"]})
                elif key == "extension" or key == "modifierExtension":
                    found |= self._text(element.get("url"), "url")
                coded = worded = 0
                wording = "vaccine" if key in _VACCINES or ("coding" in element and _has_cvx(element)) else "wording"
                for name, value in element.items():
                    if type(value) is str:
                        if name in WORDING:
                            reading = _reading(key, name, element) if name in _NAMING else "wording"
                            worded |= self._text(value, wording if reading == "wording" else reading)
                        elif name == "code":
                            coded |= self._code(element)
                    elif name == "coding" and type(value) is list:
                        for coding in value:
                            if type(coding) is dict and "code" in coding:
                                coded |= self._code(coding)
                                worded |= self._text(coding.get("display"), wording)
                                if _PLAIN_CODING.issuperset(coding):
                                    continue
                            pending.append((name, (coding,)))
                    elif name == "code" and type(value) is int:
                        coded |= self._code(element)
                    elif name not in UNREAD:
                        pending.append((name, value if type(value) is list else (value,)))
                if coded or worded:
                    found |= combine(coded, worded)
        return found

    def _code(self, coding: Element) -> int:
        system, code = coding.get("system"), coding["code"]
        if type(code) is int and code.bit_length() <= 64:
            code = str(code)
        if type(code) is not str:
            return 0
        if type(system) is not str:
            system = ""
        if len(system) + len(code) > _LONGEST_CACHED_TEXT:
            return self._codes.find(system, code)
        return self._cached_code(system, code)

    def _text(self, text: object, reading: str | None) -> int:
        if reading is None or type(text) is not str:
            return 0
        return (self._find_text if len(text) > _LONGEST_CACHED_TEXT else self._cached_text)(text, reading)

    def _find_text(self, text: str, reading: str) -> int:
        if reading == "url":  # ".../patient-genderIdentity" says what its value is
            text = _CAMEL_HUMP.sub(" ", text.rpartition("/")[2])
        elif reading == "vaccine":  # "Hepatitis B, pediatric" leaves the word out
            text += " vaccine"
        return (self._services if reading == "service" else self._wording).find(text)


def _has_cvx(concept: Element) -> bool:
    codings = concept["coding"]
    system = codings[0].get("system") if type(codings) is list and codings and type(codings[0]) is dict else None
    return type(system) is str and "cvx" in system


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


def _reading(key: str, name: str, element: Element) -> str | None:
    """How to read a name or a display: as clinical wording, as the name of a service, or not at all."""
    if name == "display" and "code" in element:
        return "wording"
    if key in PRIVATE_PARTIES:
        return None
    kind = _type_named(element)
    if kind in PRIVATE_TYPES:
        return None
    return "service" if key in PROVIDERS or kind in PROVIDER_TYPES else "wording"


def _type_named(element: Element) -> str:
    kind = element.get("resourceType") or element.get("type")
    if type(kind) is str:
        return kind
    reference = element.get("reference")
    match = _REFERENCE_TYPE.search(reference) if type(reference) is str else None
    return match[1] if match else ""


@cache  # at most 1,024 findings by 7 levels
def _marks(found: int, level: str | None) -> Marks:
    categories = named(found)
    return Marks(categories, named(found >> SCREEN_SHIFT) - categories, level)
