"""What a clinician enters in a chart, and its conversion to and from FHIR."""

import base64
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Self

from django.utils.timezone import localdate

from ehr import gate
from ehr.fhir.clinical.denials import NO_KNOWN_ALLERGY, contradicting, denied_by
from ehr.fhir.clinical.flags import FLAGS, recorded_flag
from ehr.fhir.clinical.units import unit_of
from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, first, text, texts
from ehr.fhir.status import state_of, struck_as
from ehr.metadata.labels import CATEGORIES
from ehr.metadata.sizes import LARGEST_FILE
from ehr.redaction.stamp import UNLABELLED
from ehr.workflows.entries.lifetime import check_born, is_before, local_date, past
from ehr.workflows.entries.measures import TESTS, VITALS, match_code_to_unit, typed_value, value_elements
from ehr.workflows.entries.terms import ALLERGENS, DIAGNOSES, REACTIONS, Vocabulary, hl7
from ehr.workflows.saving import CareError, FormEntry, now, put
from policies.actors import Actor

# A file's type is taken from its first bytes, since its name and declared type prove nothing.
_SIGNATURES = {
    b"%PDF-": "application/pdf",
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"II*\0": "image/tiff",
    b"MM\0*": "image/tiff",
}


@dataclass(frozen=True, kw_only=True)
class Result(FormEntry):
    TYPE = "Observation"
    test: str
    value: str
    flag: str = ""  # a code of HL7's ObservationInterpretation
    day: date | None = None  # now, if None
    flag_holds: bool = False  # its author's word that the recorded flag is true of the corrected result too

    @classmethod
    def of(cls, record: Resource) -> Self:
        flag, day = recorded_flag(record), day_of(record, "effectiveDateTime")
        return cls(test=TESTS.name(record, "code"), value=typed_value(record), flag=flag.code if flag else "", day=day)

    def differences(self, other: FormEntry) -> list[str]:
        return [name for name in super().differences(other) if name != "flag_holds"]

    def check(self, by: Actor, patient: str, changed: Collection[str]) -> None:
        if "day" in changed and self.day:  # a sample can be taken after death
            check_born(by, patient, self.day, "day")

    def write(self, record: Resource, changed: Collection[str]) -> None:
        code = TESTS.code(self.test)
        if "test" in changed:
            category = hl7("observation-category", "vital-signs" if code in VITALS else "laboratory")
            concept = _required(TESTS, self.test, "test")
            put(record, code=concept, category=[category], component=None, referenceRange=None)
        if "test" in changed or "value" in changed:
            before, value = unit_of(first(record, "valueQuantity")), value_elements(code, self.value, "value")
            put(record, **dict.fromkeys(name for name in record if name.startswith(("value", "dataAbsent"))) | value)
            if has_new_unit := before != unit_of(first(record, "valueQuantity")):
                put(record, referenceRange=None)  # it was in the other unit
            if code and (has_new_unit or "test" in changed):
                match_code_to_unit(record, code)
            # Keeping the flag could alarm for nothing, and dropping it could silence a value that is still critical.
            if "flag" not in changed and (flag := recorded_flag(record)) and not self.flag_holds:
                advice = "Choose the flag for the corrected one, or say that it still holds."
                raise CareError(f"“{flag.words}” was said of the earlier result. {advice}", "flag")
        if "flag" in changed:
            put(record, interpretation=[_interpretation(self.flag)] if self.flag else None)
        if "day" in changed:
            taken = now() if self.day in (None, localdate()) else past(self.day, "day")
            put(record, effectiveDateTime=taken, effectivePeriod=None, effectiveInstant=None)


@dataclass(frozen=True, kw_only=True)
class Diagnosis(FormEntry):
    TYPE = "Condition"
    diagnosis: str
    certainty: str = "confirmed"
    state: str = "active"
    onset: str = ""  # a FHIR date: a year, a month or a day

    @classmethod
    def of(cls, record: Resource) -> Self:
        return cls(
            diagnosis=DIAGNOSES.name(record, "code"),
            certainty=text(record, "verificationStatus.coding.code"),
            state=text(record, "clinicalStatus.coding.code"),
            onset=local_date(record, "onsetDateTime"),
        )

    def check(self, by: Actor, patient: str, changed: Collection[str]) -> None:
        if "onset" in changed and self.onset:
            check_born(by, patient, self.onset, "onset", and_alive=True)

    def write(self, record: Resource, changed: Collection[str]) -> None:
        if "diagnosis" in changed:
            put(record, code=_required(DIAGNOSES, self.diagnosis, "diagnosis"))
        if "certainty" in changed:
            put(record, verificationStatus=hl7("condition-ver-status", self.certainty))
        if "state" in changed:
            put(record, **dict.fromkeys(name for name in record if name.startswith("abatement")))
            put(record, clinicalStatus=hl7("condition-clinical", self.state))
        if "onset" in changed:
            put(record, **dict.fromkeys(name for name in record if name.startswith("onset")))
            put(record, onsetDateTime=past(self.onset, "onset"))
            if is_before(local_date(record, "abatementDateTime"), self.onset):
                raise CareError("That is after the day on which it ended.", "onset")


@dataclass(frozen=True, kw_only=True)
class Allergy(FormEntry):
    TYPE = "AllergyIntolerance"
    substance: str
    reaction: str = ""
    risk: str = ""  # FHIR's criticality
    state: str = "active"

    @classmethod
    def of(cls, record: Resource) -> Self:
        return cls(
            substance=ALLERGENS.name(record, "code"),
            reaction=REACTIONS.name({"first": elements(record, "reaction.manifestation")[:1]}, "first"),
            risk=text(record, "criticality"),
            state=text(record, "clinicalStatus.coding.code"),
        )

    def check(self, by: Actor, patient: str, changed: Collection[str]) -> None:
        denial = self.into({})
        if self.state != "active" or not denied_by(denial) or {"substance", "state"}.isdisjoint(changed):
            return
        recorded = gate.read(by, gate.Search(patient, [self.TYPE])).resources
        live = (one for one in recorded if not struck_as(one) and state_of(one) not in ("inactive", "resolved"))
        if names := sorted({ALLERGENS.name(one, "code") or "unnamed" for one in contradicting(denial, live)}):
            advice = "If that is no longer true, mark it as resolved or as entered in error first."
            raise CareError(f"The patient has a recorded allergy: {', '.join(names)}. {advice}", "substance")

    def write(self, record: Resource, changed: Collection[str]) -> None:
        if ALLERGENS.code(self.substance) == NO_KNOWN_ALLERGY and (self.reaction or self.risk):
            raise CareError("“No known allergy” has no reaction or risk.", "substance")
        if "substance" in changed:
            put(record, code=_required(ALLERGENS, self.substance, "substance"), category=None)
        if "reaction" in changed:
            main, *others = elements(record, "reaction") or [{}]
            signs = [*filter(None, [REACTIONS.concept(self.reaction)]), *elements(main, "manifestation")[1:]]
            put(record, reaction=[main | {"manifestation": signs}] * bool(signs) + others)
        if "risk" in changed:
            put(record, criticality=self.risk)
        if "state" in changed:
            put(record, clinicalStatus=hl7("allergyintolerance-clinical", self.state))


@dataclass(frozen=True, kw_only=True)
class Document(FormEntry):
    """A document whose author chooses its sensitive categories, since none can be derived from text or a scan."""

    TYPE = "DocumentReference"
    title: str
    categories: frozenset[str] | None  # None for one that nobody has labelled

    @classmethod
    def of(cls, record: Resource) -> Self:
        return cls(title=text(record, "description") or text(record, "type.text"), categories=labels_of(record))

    @property
    def labels(self) -> frozenset[str] | None:
        return self.categories

    def write(self, record: Resource, changed: Collection[str]) -> None:
        if not set(CATEGORIES).issuperset(self.categories or ()):
            raise CareError("There is no such category.", "categories")
        if "title" in changed:
            put(record, description=self.title.strip())


@dataclass(frozen=True, kw_only=True)
class Note(Document):
    words: str = ""

    @classmethod
    def of(cls, record: Resource) -> Self:
        document = Document.of(record)
        return cls(title=document.title, categories=document.categories, words=words_of(record) or "")

    def write(self, record: Resource, changed: Collection[str]) -> None:
        super().write(record, changed)
        if "words" in changed:
            if not self.words.strip():
                raise CareError("Write the note.", "words")
            put(record, content=_content("text/plain; charset=utf-8", self.words.encode()))


def attachment(content: bytes) -> list[Element]:
    media_type = next((name for start, name in _SIGNATURES.items() if content.startswith(start)), None)
    if len(content) > LARGEST_FILE:
        raise CareError(f"The file is larger than {LARGEST_FILE >> 20} MB.", "file")
    if media_type is None:
        raise CareError("The file is not a PDF, or a PNG, JPEG or TIFF picture. Paste text into a note.", "file")
    return _content(media_type, content)


def words_of(document: Resource) -> str | None:
    """Returns the document's text, or None unless it is a single plain text that can be edited."""
    files = elements(document, "content.attachment")
    if len(files) != 1 or not text(files[0], "contentType").startswith("text/plain"):
        return None
    try:
        return base64.b64decode(text(files[0], "data")).decode().replace("\r\n", "\n").strip() or None
    except ValueError:
        return None


def labels_of(record: Resource) -> frozenset[str] | None:
    held = frozenset(texts(record, "meta.security.code"))
    return None if UNLABELLED["code"] in held else held.intersection(CATEGORIES)


def day_of(record: Resource, path: str) -> date | None:
    """Returns None unless the exact day is known."""
    return date.fromisoformat(day) if (day := local_date(record, path)).count("-") == 2 else None


def _interpretation(code: str) -> Element:
    known = FLAGS.get(code)
    return hl7("v3-ObservationInterpretation", code) | {"text": known.words} if known else {"text": code}


def _content(media_type: str, content: bytes) -> list[Element]:
    return [{"attachment": {"contentType": media_type, "data": base64.b64encode(content).decode()}}]


def _required(terms: Vocabulary, typed: str, field: str) -> Element:
    if not any(map(str.isalnum, typed)):
        raise CareError("Choose one from the list, or write your own.", field)
    return terms.concept(typed)
