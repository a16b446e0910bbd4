"""Whether a cell of a column matches one value of a search parameter."""

import re
from collections.abc import Callable
from datetime import tzinfo
from typing import Any

from ehr.fhir import dates
from ehr.fhir.identifiers import folded
from ehr.fhir.search.columns import Ranges, Texts, Tokens

Test = Callable[[Any], bool]
_Range = tuple[float, float]  # the start is inclusive and the end exclusive


class BadQuery(ValueError):
    """The message may name a parameter, and never quotes a value."""


_COMPARISONS: dict[str, Callable[[_Range, _Range], bool]] = {
    "eq": lambda found, asked: asked[0] <= found[0] and found[1] <= asked[1],
    "ne": lambda found, asked: found[0] < asked[0] or asked[1] < found[1],
    "gt": lambda found, asked: found[1] > asked[1],
    "ge": lambda found, asked: found[1] > asked[0],
    "lt": lambda found, asked: found[0] < asked[0],
    "le": lambda found, asked: found[0] < asked[1],
    "sa": lambda found, asked: found[0] >= asked[1],
    "eb": lambda found, asked: found[1] <= asked[0],
}


def split(value: str, separator: str) -> list[str]:
    """At each separator that no backslash escapes. The escapes stay."""
    if "\\" not in value:
        return value.split(separator)
    parts = [""]
    for piece in re.findall(r"\\.|.", value, re.DOTALL):
        if piece == separator:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def unescaped(value: str) -> str:
    return re.sub(r"\\([\\,|$])", r"\1", value)


def system_and_code(value: str) -> tuple[str | None, str]:
    """None stands for any system, and an empty code for any code."""
    *system, code = map(unescaped, split(value, "|"))
    if len(system) > 1:
        raise BadQuery("a token is CODE or SYSTEM|CODE")
    return (system[0] if system else None), code


def token_test(value: str) -> Test:
    system, code = system_and_code(value)

    def holds(tokens: Tokens) -> bool:
        return any(code in ("", its) and (system is None or of in (None, system)) for of, its in tokens)

    return holds


def string_test(value: str, modifier: str) -> Test:
    exact, words = unescaped(value), folded(value)

    def holds(found: Texts) -> bool:
        if modifier == "exact":
            return exact in found
        own = folded(" ".join(found))
        if modifier == "contains":
            return bool(words) and " ".join(words) in " ".join(own)
        return bool(words) and all(any(one.startswith(word) for one in own) for word in words)

    return holds


def date_test(value: str, zone: tzinfo) -> Test:
    prefix, day = (value[:2], value[2:]) if value[:2].isalpha() else ("eq", value)
    if prefix not in _COMPARISONS:
        raise BadQuery(f"a date's prefix is one of {', '.join(_COMPARISONS)}")
    try:
        asked = dates.span(day.replace(" ", "+"), zone)  # an offset's plus sign, unless it was encoded, arrives so
    except ValueError as error:
        raise BadQuery(str(error)) from None
    compare = _COMPARISONS[prefix]

    def holds(ranges: Ranges) -> bool:
        return compare(ranges[0], asked) if len(ranges) == 1 else any(compare(found, asked) for found in ranges)

    return holds


def reference_test(target: str) -> Test:
    """`target` is `Type/id`, an id alone or a URL."""
    return lambda references: any(target in (one, one.rpartition("/")[2]) for one in references)
