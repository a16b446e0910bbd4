"""The vocabulary of the sensitive categories: the starter list, with what a hospital has added to it."""

from collections.abc import Iterable
from functools import cache

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element
from ehr.metadata.labels.concepts import ConceptReader
from ehr.metadata.labels.marks import SCREEN_SHIFT, Marks, named
from ehr.metadata.labels.reading import Reading, read
from ehr.metadata.labels.rxnorm import Drugs
from ehr.metadata.labels.systems import Role
from ehr.metadata.labels.value_sets import AddedCode


class Vocabulary:
    """Immutable, and safe to share between threads."""

    def __init__(self, added: Iterable[AddedCode] = (), drugs: Drugs | None = None, edition: int = 0) -> None:
        self._concepts, self.edition = ConceptReader(added, drugs), edition

    @staticmethod
    @cache
    def starter() -> "Vocabulary":
        return Vocabulary()

    def read(self, resource: Resource) -> Reading:
        """What the resource says by itself, whatever its shape."""
        return read(resource, self._concepts)

    def marks(self, resource: Resource) -> Marks:
        return self.read(resource).marks

    def recognises(self, system: str, code: str) -> bool:
        return self._concepts.concept(((system, code, ""),), "", "item").named

    def is_sensitive(self, element: Element) -> frozenset[str]:
        """Returns the categories that one element reveals, such as an extension of a Patient."""
        marks = self.marks({"extension": element})
        return marks.categories | marks.screens

    def in_text(self, text: str, role: Role = "") -> frozenset[str]:
        """Returns the categories that a free text names. The text is not cached."""
        found = self._concepts.wording.find(text, role)
        return named(found | found >> SCREEN_SHIFT)
