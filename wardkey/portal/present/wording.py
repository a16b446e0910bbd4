"""Turns codes and concepts into the words that a page shows."""

import re
from typing import Any

from ehr.fhir.elements import text, texts, values
from wardkey.portal.present import codes

# SNOMED CT's semantic tags mean nothing to a reader.
_SEMANTIC_TAG = re.compile(
    r" \((?:disorder|finding|procedure|situation|substance|organism|product|event|person|environment|occupation"
    r"|regime/therapy|physical object|morphologic abnormality|record artifact|qualifier value|body structure"
    r"|observable entity)\)$"
)


def without_tag(wording: str) -> str:
    return _SEMANTIC_TAG.sub("", wording.strip())


def concepts(node: Any, path: str = "") -> list[str]:
    """The wording of each CodeableConcept or Coding at a path."""
    return list(filter(None, (wording_of(item, path) for item in values(node, path))))


def concept(node: Any, *paths: str) -> str:
    return next((name for path in paths for name in concepts(node, path)), "")


def wording_of(item: Any, element: str = "") -> str:
    """Returns the sender's text. If that only repeats the code, it returns Wardkey's text, or else the code."""
    codings = [(text(one, "system"), text(one, "code", "").strip()) for one in values(item, "coding") or [item]]
    written = [without_tag(one) for path in ("text", "coding.display", "display") for one in texts(item, path)]
    if written and all(written[0] != code for _, code in codings):
        return codes.meaning("", written[0], element) or written[0]
    if known := next(filter(None, (codes.meaning(system, code, element) for system, code in codings)), ""):
        return known
    system, code = next((pair for pair in codings if pair[1]), ("", ""))
    if re.fullmatch(r"[a-z-]+", shown := written[0] if written else code):
        return words(shown)
    if written or " " in code or not code:
        return shown
    return f"{name} code {code}" if (name := codes.system_name(system)) else f"Code {code}"


def words(name: str) -> str:
    """`entered-in-error` and `birthDate` as "Entered in error" and "Birth date"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", name).strip().capitalize()


def joined(*parts: str, by: str = " · ") -> str:
    """Joins the parts that are not empty, each once."""
    return by.join(dict.fromkeys(filter(None, map(str.strip, parts))))
