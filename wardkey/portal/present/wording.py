"""Turns codes and concepts into the words that a page shows."""

import re
from typing import Any

from ehr.fhir.elements import text, values

# SNOMED CT's semantic tags mean nothing to a reader.
_SEMANTIC_TAG = re.compile(
    r" \((?:disorder|finding|procedure|situation|substance|organism|product|event|person|environment|occupation"
    r"|regime/therapy|physical object|morphologic abnormality|record artifact|qualifier value|body structure"
    r"|observable entity)\)$"
)


def without_tag(wording: str) -> str:
    return _SEMANTIC_TAG.sub("", wording.strip())


def concepts(node: Any, path: str = "") -> list[str]:
    """The wording of each CodeableConcept or Coding at a path, falling back on its code."""
    named = (
        without_tag(text(item, "text", "coding.display", "display")) or _bare_code(item) for item in values(node, path)
    )
    return [name for name in named if name]


def concept(node: Any, *paths: str) -> str:
    return next((name for path in paths for name in concepts(node, path)), "")


def _bare_code(item: Any) -> str:
    code = text(item, "coding.code", "code", "").strip()
    return words(code) if re.fullmatch(r"[a-z-]+", code) else code


def words(name: str) -> str:
    """`entered-in-error` and `birthDate` as "Entered in error" and "Birth date"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", name).strip().capitalize()


def joined(*parts: str, by: str = " · ") -> str:
    """The parts that say something, each once."""
    return by.join(dict.fromkeys(filter(None, map(str.strip, parts))))
