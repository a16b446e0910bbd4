"""Whether a resource matches one parameter's value, and where it sorts. Any element may be missing or misshapen."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import tzinfo
from math import inf
from typing import Any

from ehr.fhir import dates
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text, texts, values
from ehr.fhir.identifiers import folded
from ehr.fhir.search.parameters import Parameter

Test = Callable[[Resource], bool]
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


def found_at(parameter: Parameter, resource: Resource) -> list[Any]:
    if parameter.extension:
        extensions = elements(resource, "extension")
        resource = {"extension": [one for one in extensions if one.get("url") == parameter.extension]}
    return [value for path in parameter.paths for value in values(resource, path)]


def references_at(parameter: Parameter, resource: Resource) -> list[str]:
    """A canonical URL counts as a reference."""
    found = (one if type(one) is str else text(one, "reference") for one in found_at(parameter, resource))
    return list(filter(None, found))


def token_test(parameter: Parameter, value: str) -> Test:
    system, code = system_and_code(value)
    return lambda resource: any(
        code in ("", its_code) and (system is None or its_system in (None, system))
        for its_system, its_code in _tokens(parameter, resource)
    )


def text_test(parameter: Parameter, value: str) -> Test:
    """`:text`: the words that go with a code."""
    paths = (f"{path}.{words}" for path in parameter.paths for words in ("text", "display", "coding.display"))
    return string_test(Parameter("string", tuple(paths)), value, "")


def string_test(parameter: Parameter, value: str, modifier: str) -> Test:
    exact, words = unescaped(value), folded(value)

    def holds(resource: Resource) -> bool:
        found = _strings(parameter, resource)
        if modifier == "exact":
            return exact in found
        own = folded(" ".join(found))
        if modifier == "contains":
            return bool(words) and " ".join(words) in " ".join(own)
        return bool(words) and all(any(one.startswith(word) for one in own) for word in words)

    return holds


def date_test(parameter: Parameter, value: str, zone: tzinfo) -> Test:
    prefix, day = (value[:2], value[2:]) if value[:2].isalpha() else ("eq", value)
    if prefix not in _COMPARISONS:
        raise BadQuery(f"a date's prefix is one of {', '.join(_COMPARISONS)}")
    try:
        asked = dates.span(day.replace(" ", "+"), zone)  # an offset's plus sign, unless it was encoded, arrives so
    except ValueError as error:
        raise BadQuery(str(error)) from None
    return lambda resource: any(_COMPARISONS[prefix](found, asked) for found in _ranges(parameter, resource, zone))


def reference_test(parameter: Parameter, target: str) -> Test:
    """`target` is `Type/id`, an id alone or a URL."""
    return lambda resource: any(target in (one, one.rpartition("/")[2]) for one in references_at(parameter, resource))


def sort_values(parameter: Parameter, resource: Resource, zone: tzinfo) -> list[Any]:
    match parameter.type:
        case "date":
            return list(_ranges(parameter, resource, zone))
        case "token":
            return [code for _, code in _tokens(parameter, resource)]
        case "string":
            return [" ".join(folded(one)) for one in _strings(parameter, resource)]
        case "reference":
            return references_at(parameter, resource)


def _strings(parameter: Parameter, resource: Resource) -> list[str]:
    return [one for path in parameter.paths for one in texts(resource, path)]


def _tokens(parameter: Parameter, resource: Resource) -> Iterator[tuple[str | None, str]]:
    """A plain code's system is implied by its element, and given as None."""
    for found in found_at(parameter, resource):
        if type(found) is dict:
            for one in elements(found, "coding") or [found]:
                if code := text(one, "code") or text(one, "value"):
                    yield text(one, "system"), code
        elif type(found) is bool:
            yield None, str(found).lower()
        elif type(found) is str:
            yield None, found


def _ranges(parameter: Parameter, resource: Resource, zone: tzinfo) -> Iterator[_Range]:
    for found in found_at(parameter, resource):
        with suppress(ValueError):  # a malformed date matches nothing
            start, end = dates.period(found, zone) if type(found) is dict else dates.span(str(found), zone)
            if (start, end) != (None, None):
                yield -inf if start is None else start, inf if end is None else end
