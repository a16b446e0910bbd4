"""A strict cursor over a Consent's JSON, which knows its path and refuses whatever is not of the expected shape."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any

from ehr.fhir import dates
from ehr.provisions.codes import FORMER_NAMES

MAX_REPEATS = 1000

_ELEMENT_NAME = re.compile(r"[a-z][A-Za-z]{0,31}")


class Unenforceable(ValueError):
    """The consent is ambiguous, or asks for what Wardkey can't do. The reason names an element, and no value."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Element:
    path: str
    value: Any

    def refusal(self, cause: str) -> Unenforceable:
        return Unenforceable(f"{self.path}: {cause}")

    @property
    def members(self) -> dict[str, Any]:
        if not isinstance(self.value, dict):
            raise self.refusal("must be an object")
        if "modifierExtension" in self.value:
            raise Unenforceable(f"{self.path}.modifierExtension: changes the meaning in a way that Wardkey can't know")
        return self.value

    @property
    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.refusal("must be text")
        return self.value.strip()

    def allow(self, names: Collection[str]) -> None:
        """Refuses any element other than these, since one that went unread could be a restriction."""
        for name in self.members:
            if name.removeprefix("_") not in names and name not in ("id", "extension"):
                where = f"{self.path}.{name}" if _ELEMENT_NAME.fullmatch(name) else self.path
                raise Unenforceable(f"{where}: unknown element, which FHIR R4 doesn't have here")
            if name.startswith("_") and name[1:] not in self.value:
                raise Unenforceable(f"{self.path}.{name[1:]}: has an extension in place of a value")

    def get(self, name: str) -> "Element | None":
        return Element(f"{self.path}.{name}", self.value[name]) if name in self.members else None

    def __getitem__(self, name: str) -> "Element":
        if (child := self.get(name)) is None:
            raise Unenforceable(f"{self.path}.{name}: is missing")
        return child

    def each(self, name: str) -> list["Element"]:
        if (child := self.get(name)) is None:
            return []
        # An empty list could mean "no limit" or "none at all", and FHIR forbids it.
        if not isinstance(child.value, list) or not child.value:
            raise child.refusal("must be a list that is not empty")
        if len(child.value) > MAX_REPEATS:
            raise child.refusal(f"has more than {MAX_REPEATS} entries")
        return [Element(f"{child.path}[{index}]", item) for index, item in enumerate(child.value)]

    def is_in(self, *systems: str) -> bool:
        """Whether this Coding is of one of these systems. One that names none is taken to be."""
        system = self.get("system")
        return system is None or FORMER_NAMES.get(system.text, system.text) in systems

    def code(self, system: str, known: Collection[str]) -> str | None:
        """This Coding's code, spelt as in `known`, if it is one of those."""
        if not self.is_in(system) or (code := self.get("code")) is None:
            return None
        given = code.text.lower()
        return next((name for name in known if name.lower() == given), None)

    def concept(self, system: str, known: Collection[str]) -> str | None:
        """The one known code of this CodeableConcept. Its other codings are translations."""
        found = {code for coding in self.each("coding") if (code := coding.code(system, known))}
        if len(found) > 1:
            raise self.refusal("has codings that disagree")
        return found.pop() if found else None

    def reference(self, *, by_name: bool = False) -> "Element":
        """Checks that this is a Reference whose parts are all text. With `by_name`, a display alone is enough."""
        identifier = self.get("identifier")
        parts = [self.get(name) for name in ("reference", "type", "display")]
        if identifier:
            parts += [identifier.get("system"), identifier["value"]]
        elif "reference" not in self.members and not (by_name and "display" in self.members):
            raise self.refusal("has neither a reference nor an identifier")
        for part in parts:
            if part and not isinstance(part.value, str):
                raise part.refusal("must be text")
        return self

    def period(self, zone: tzinfo = UTC) -> dates.Span:
        self.allow(("start", "end"))
        if not ("start" in self.value or "end" in self.value):
            raise self.refusal("has neither a start nor an end")
        bounds = {name: bound.text for name in ("start", "end") if (bound := self.get(name))}
        try:
            return dates.period(bounds, zone)
        except ValueError as error:
            raise self.refusal(str(error)) from None
