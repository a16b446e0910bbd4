"""Validates a resource against FHIR. The models' output is never stored, since they rewrite decimals."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from ehr.fhir.codec import Resource, encode, has_more_values
from wardkey.api.outcomes import Issue, Problem

# The models spend a kilobyte or more on each value and each fault, so the values are counted first.
MOST_VALUES = 50_000
MOST_VALUES_OF_A_PATIENT = 10_000  # in a whole request. Patients and proxies send consents, which are small.
_MOST_ISSUES, _MOST_FAULTS = 20, 500  # that are reported, and that are looked at
_ONLY_AN_ID = "An element must have more than an id."
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_OBSERVED = "registered preliminary final amended corrected cancelled entered-in-error unknown"
# The models list a status's codes without checking them, and for these types list only the first few.
_STATUSES = {
    **dict.fromkeys(("DetectedIssue", "Observation", "RiskAssessment"), _OBSERVED),
    "DiagnosticReport": f"{_OBSERVED} partial appended",
    "Encounter": "planned arrived triaged in-progress onleave finished cancelled entered-in-error unknown",
}


def validate(resource: Resource, where: str, stored: Callable[[], Resource] | None = None) -> None:
    """Raises `Problem`. `where` is the FHIRPath of the resource in the request. The caller has limited its depth.

    An import keeps what FHIR would refuse, so an update may leave such a value as it is in the `stored` copy.
    """
    if has_more_values(encode(resource), MOST_VALUES):
        raise Problem(422, Issue("too-costly", f"A resource has at most {MOST_VALUES:,} values.", where))
    # Redaction drops an element that it has cut down to an id, so an update that adds one could probe for hidden parts.
    issues = [one for one in _issues(resource, where) if stored or one.text != _ONLY_AN_ID]
    if issues and stored:
        issues = _new_issues(resource, stored(), issues, where)
    if issues:
        raise Problem(422, *issues[:_MOST_ISSUES])


def _new_issues(resource: Resource, stored: Resource, issues: list[Issue], where: str) -> list[Issue]:
    def steps(issue: Issue) -> list[str | int]:
        return [name or int(number) for name, number in _STEP.findall(issue.where.removeprefix(where))]

    earlier = set(_issues(stored, where))
    old = {
        one
        for one in earlier.intersection(issues)
        if not steps(one) or _at(resource, steps(one)) == _at(stored, steps(one))
    }
    if new := [one for one in issues if one not in old]:
        return new
    # A fault in one element ends the checks early, so the others are checked again without it.
    faulty = {step for one in old for step in steps(one)[:1]}
    rest = _issues({name: value for name, value in resource.items() if name not in faulty}, where)
    inherited = set(_issues({name: value for name, value in stored.items() if name not in faulty}, where))
    return [one for one in rest if one not in inherited]


def _at(node: Any, steps: list[str | int]) -> Any:
    for step in steps:
        try:
            node = node[step]
        except (LookupError, TypeError):
            return None
    return node


def _issues(resource: Resource, where: str) -> list[Issue]:
    # Imported here, as a process that only reads would pay for them in time and memory.
    from fhir.resources.R4B import get_fhir_model_class
    from pydantic import ValidationError

    try:
        model = get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False, include_input=False)
        return [Issue("invalid", one["msg"], where + _path(one["loc"])) for one in faults[:_MOST_FAULTS]]
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError):  # the models' own checks raise these
        return [Issue("structure", "An element has the wrong shape, or an unknown resourceType.", where)]
    return list(islice(_unchecked_issues(model, resource, where), _MOST_FAULTS))


def _path(steps: tuple[int | str, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)


def _unchecked_issues(read: Any, sent: Any, where: str) -> Iterator[Issue]:
    """Yields what the models let through: they convert "yes" to true, and take any word for a code."""
    fields = getattr(type(read), "model_fields", None)
    if read is None or sent is None:
        return
    if isinstance(read, list):
        for number, (item, original) in enumerate(zip(read, sent, strict=False)):
            yield from _unchecked_issues(item, original, f"{where}[{number}]")
    elif (wanted := "an object" if fields else _json_type(read)) != _json_type(sent):
        yield Issue("structure", f"It must be {wanted}.", where)
    elif fields and sent.keys() == {"id"}:
        yield Issue("invariant", _ONLY_AN_ID, where)
    elif fields:
        for name, field in fields.items():
            if (value := sent.get(field.alias)) is not None:
                yield from _unchecked_issues(getattr(read, name), value, f"{where}.{field.alias}")
                if field.alias in ("status", "intent", "gender") and "resourceType" in sent:
                    codes = _codes(sent["resourceType"], field)
                    if codes and value not in codes:
                        yield Issue("code-invalid", f"It must be one of {', '.join(codes)}.", f"{where}.{field.alias}")


def _codes(name: str, field: Any) -> list[str]:
    """Returns the allowed codes, or none where the models don't list them all."""
    if field.alias == "status" and name in _STATUSES:
        return _STATUSES[name].split()
    listed: list[str] = field.json_schema_extra.get("enum_values", [])
    return [] if "+" in listed else listed


def _json_type(value: object) -> str:
    match value:
        case bool():
            return "true or false"
        case int() | float() | Decimal():
            return "a number"
        case dict():
            return "an object"
    return "a string"
