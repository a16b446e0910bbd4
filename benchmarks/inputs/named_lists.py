"""Read a list of names, and ask the vocabulary about each as the kind of record that it would name."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ehr.metadata.labels import Vocabulary

_RECORDS = {
    "medicine": ("MedicationRequest", "medicationCodeableConcept"),
    "test": ("Observation", "code"),
    "diagnosis": ("Condition", "code"),
    "procedure": ("Procedure", "code"),
}


class Name(NamedTuple):
    role: str
    text: str
    category: str  # empty for an ordinary one


def names_in(path: Path) -> Iterator[Name]:
    """A line `[role]` opens a section. Each line in it is a category or "-", a colon, and names between semicolons."""
    role = ""
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("["):
            role = line.strip("[]")
        elif line and not line.startswith("#"):
            category, _, names = line.partition(":")
            yield from (Name(role, name.strip(), category.strip("-")) for name in names.split(";"))


def categories_of(role: str, concept: dict[str, object]) -> frozenset[str]:
    name, element = _RECORDS[role]
    marks = Vocabulary.starter().marks({"resourceType": name, element: concept})
    return marks.categories | marks.screens
