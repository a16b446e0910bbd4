"""Reading JSON whose shape can't be trusted: a field of the wrong type reads as absent."""

import re
from decimal import Decimal
from typing import Any

# SNOMED CT's semantic tags mean nothing to a reader.
_SEMANTIC_TAG = re.compile(
    r" \((?:disorder|finding|procedure|situation|substance|organism|product|event|person|environment|occupation"
    r"|regime/therapy|physical object|morphologic abnormality|record artifact|qualifier value|body structure"
    r"|observable entity)\)$"
)


def each(node: Any, path: str = "") -> list[Any]:
    """Every value at a dotted path, whether or not each step is a list."""
    found = node if isinstance(node, list) else [node]
    for key in path.split(".") if path else ():
        parents, found = found, []
        for parent in parents:
            if isinstance(parent, dict) and key in parent:
                value = parent[key]
                found += value if isinstance(value, list) else [value]
        if not found:
            return found
    return [item for item in found if item is not None]


def first(node: Any, *paths: str) -> Any:
    for path in paths:
        if found := each(node, path):
            return found[0]
    return None


def texts(node: Any, path: str = "") -> list[str]:
    return [value.strip() for value in each(node, path) if isinstance(value, str) and value.strip()]


def text(node: Any, *paths: str) -> str:
    """The first text at any of the paths."""
    for path in paths:
        for value in each(node, path):
            if isinstance(value, str) and value.strip():
                return value.strip()
    return ""


def number(node: Any, path: str = "") -> Decimal | None:
    value = first(node, path)
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        return None
    return Decimal(value) if Decimal(value).is_finite() else None


def codes(node: Any, path: str) -> list[str]:
    """The codes at a path, be it a code, a Coding or a CodeableConcept."""
    return [*texts(node, path), *texts(node, f"{path}.code"), *texts(node, f"{path}.coding.code")]


def without_tag(wording: str) -> str:
    return _SEMANTIC_TAG.sub("", wording)


def concepts(node: Any, path: str = "") -> list[str]:
    """The wording of each CodeableConcept or Coding at a path, falling back on its code."""
    named = (
        without_tag(text(item, "text", "coding.display", "display")) or _bare_code(item) for item in each(node, path)
    )
    return [name for name in named if name]


def concept(node: Any, *paths: str) -> str:
    return next((name for path in paths for name in concepts(node, path)), "")


def _bare_code(item: Any) -> str:
    code = text(item, "coding.code", "code", "")
    return words(code) if re.fullmatch(r"[a-z-]+", code) else code


def words(name: str) -> str:
    """`entered-in-error` and `birthDate` as "Entered in error" and "Birth date"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", name).strip().capitalize()


def joined(*parts: str, by: str = " · ") -> str:
    """The parts that say something, each once."""
    return by.join(dict.fromkeys(part for part in parts if part))
