"""Finds the sensitive categories in one text or coded concept, and says whether the concept is recognised."""

import hashlib
import re
from collections.abc import Collection, Iterable
from functools import lru_cache, reduce
from operator import or_
from typing import Literal, NamedTuple

from ehr.metadata.labels import starter
from ehr.metadata.labels.codes import CodeTable
from ehr.metadata.labels.marks import KNOWN, SCREEN_SHIFT, UNKNOWN, Finding, UnknownCode, combine, named
from ehr.metadata.labels.phrases import Phrase, PhraseBook, words_in
from ehr.metadata.labels.rxnorm import Drug, Drugs
from ehr.metadata.labels.systems import STANDARD, Role, normalised, system_name
from ehr.metadata.labels.value_sets import AddedCode

# How a text is read: as clinical wording, as what a provider is or does, as the name of a provider, as the name of a
# vaccine, or as the URL of an extension.
Style = Literal["wording", "provider", "service", "vaccine", "url"]
Coding = tuple[str, str, str]  # a system, a code and a display

HASH_SIZE = 8
_CACHED = 16_384
_LONGEST_CACHED = 600  # characters
_LONGEST_CODE = 200
_SHORTEST_LOOSE_NAME = 5  # outside a clinical concept, "STD" is more often a standard than a disease
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SERIAL_NUMBER = re.compile(r"(?i)\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}[0-9a-f-]*")  # one may hold "cd4" by chance
_EXCLUDED = re.compile(r"(?i)\b(?:exc|except?|excl\w*|other than)\b[^);]*|\bnon[- ]\w+")
_TOO_GENERAL = frozenset({"absent", "actcode", "revenue", "drg"})


class Concept(NamedTuple):
    findings: tuple[Finding, ...]
    hashes: bytes  # of each of its codes, and of its text
    named: bool  # by a recognised code or by words


def hashed(*parts: str) -> bytes:
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=HASH_SIZE).digest()


def _hash_of_text(text: str) -> bytes:
    return hashed("", "", *(word.lower() for word in words_in(text)))


class ConceptReader:
    """A chart repeats a few hundred concepts many times, so short ones are remembered."""

    def __init__(self, added: Iterable[AddedCode], drugs: Drugs | None) -> None:
        listed, self._drugs = starter.load(), drugs
        self._names, self._codes, self._added = listed.names, CodeTable(listed.codes), CodeTable()
        for entry in added:
            for table in (self._codes, self._added):
                table.add(entry.system, entry.code, entry.category or None, screen=entry.screen)
        self._clipped = listed.clipped
        self._services = PhraseBook(listed.services)
        self.wording = PhraseBook(listed.wording, self._names.respell)
        if drugs:
            self.wording = PhraseBook([*listed.wording, *self._brands(drugs)], self._names.respell)
        self._cached_text, self._cached_concept = lru_cache(_CACHED)(self._text), lru_cache(_CACHED)(self._concept)

    def text(self, text: str, style: Style = "wording") -> Finding | None:
        return (self._text if len(text) > _LONGEST_CACHED else self._cached_text)(text, style)

    def concept(
        self, codings: tuple[Coding, ...], text: str, role: Role = "", style: Style = "wording", main: bool = False
    ) -> Concept:
        size = len(text)
        for system, code, display in codings:
            size += len(system) + len(code) + len(display)
        return (self._concept if size > _LONGEST_CACHED else self._cached_concept)(codings, text, role, style, main)

    def _text(self, text: str, style: Style) -> Finding | None:
        bits = self._in_words(text, style, "")
        return Finding(_hash_of_text(text), bits) if bits else None

    def _concept(self, codings: tuple[Coding, ...], text: str, role: Role, style: Style, main: bool) -> Concept:
        if any(system_name(system) == "cvx" for system, _, _ in codings):
            style = "vaccine"
        by_code: dict[bytes, int] = {}
        unknown: list[Finding] = []
        known = self._has_words(text, [code.strip() for _, code, _ in codings], role)
        for system, code, display in codings:
            bits = self._in_code(system, code, role, style) if code.strip() else 0
            # "Other" or "Pharmacy" beside a bare code says nothing of that code.
            if system_name(system) not in _TOO_GENERAL:
                known = known or bool(bits) or self._has_words(display, [code.strip()], role)
            if code.strip():
                by_code[source := hashed(*normalised(system, code, role)[:2])] = bits & ~KNOWN
                if not bits and _can_be_unknown(system, role):
                    unknown.append(Finding(source, UNKNOWN, main, _as_listed(system, code, role)))
        in_codes = reduce(or_, by_code.values(), 0)
        found = [Finding(source, bits, main) for source, bits in by_code.items() if bits]
        for words in filter(None, dict.fromkeys([text, *(display for _, _, display in codings)])):
            # What the words only repeat is put down to the code, so clearing that code clears it under any display.
            if bits := combine(in_codes, self._in_words(words, style, role)) & ~(in_codes | in_codes << SCREEN_SHIFT):
                known = True
                found.append(Finding(_hash_of_text(words), bits, main))
        found += () if known else unknown
        return Concept(tuple(found), b"".join([*by_code, *([_hash_of_text(text)] if text else ())]), known)

    def _in_code(self, system: str, code: str, role: Role, style: Style) -> int:
        bits, name = self._codes.find(system, code.strip()[:_LONGEST_CODE], role), system_name(system)
        if self._drugs and (drug := self._drugs.find(name, code)):
            bits |= KNOWN | self._in_drug(drug)
        # Some systems put a drug's name where its number belongs. The other standards have codes with letters.
        if name in STANDARD and (bits or name not in ("rxnorm", "ndc", "snomed", "loinc")):
            return bits
        if role or len(code) >= _SHORTEST_LOOSE_NAME:
            words = _SERIAL_NUMBER.sub(" ", code)
            spellings = {words, _CAMEL_HUMP.sub(" ", words)}  # "hivStatus" is two words, and "traZODone" one
            for spelling in spellings:
                bits = combine(bits, self._in_words(spelling, style, role))
        is_name = role and self._names.is_name(code, system) and not self._is_clipped(code, role)
        return bits | (KNOWN if is_name else 0)

    def _has_words(self, text: str, codes: Collection[str], role: Role) -> bool:
        return self._names.has_words(text, codes, role) and not self._is_clipped(text, role)

    def _is_clipped(self, title: str, role: Role) -> bool:
        return role not in ("", "name", "value") and self._clipped.may_hide_something(title[:_LONGEST_CODE], role)

    def _in_words(self, text: str, style: Style, role: Role) -> int:
        if style == "url":  # ".../patient-genderIdentity" says what its value is
            text = _CAMEL_HUMP.sub(" ", text.rpartition("/")[2])
        elif style == "vaccine":  # "Hepatitis B, pediatric" leaves the word out
            text += " vaccine"
        elif style != "wording":  # "Hospitals (except psychiatric)". Of a patient, "nothing except HIV" does tell.
            text = _EXCLUDED.sub(" ", text)
        return self._services.find(text) if style == "service" else self.wording.find(text, role)

    def _in_drug(self, drug: Drug) -> int:
        """Reads the ingredients' names together, so that ritonavir with nirmatrelvir is ordinary, and added codes."""
        added = (self._added.find("rxnorm", concept) for concept in drug.concepts)
        return reduce(or_, added, self.wording.find(drug.name, "medicine"))

    def _brands(self, drugs: Drugs) -> Iterable[Phrase]:
        """A brand can be an everyday word, so one from a release counts only in the name of a medicine."""
        for brand, drug in drugs.brands():
            if words := tuple(word.lower() for word in words_in(brand)):
                yield from (Phrase(words, one, "label", (), "medicine") for one in named(self._in_drug(drug)))


def _can_be_unknown(system: str, role: Role) -> bool:
    """A result's value is mostly "POS" or an answer's number. In these systems it can be an organism or a drug."""
    if role == "value":
        return system_name(system) in ("snomed", "rxnorm", "ndc")
    return role not in ("", "name")


def _as_listed(system: str, code: str, role: Role) -> UnknownCode:
    """Spells an unknown code for the officer's list: a standard by its short name, and a local code as written."""
    standard = normalised(system, code, role)
    system, code = standard[:2] if standard.system in STANDARD else (system.strip(), code.strip())
    return system[:_LONGEST_CODE], code[:_LONGEST_CODE]
