"""Checking what is sent against FHIR. The models only judge: what is stored is what came, with its decimals intact."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from ehr.fhir.codec import Resource, encode, has_more_values
from wardkey.api.outcomes import Issue, Problem

# The models spend a kilobyte or more on each value and each fault, so the values are counted first.
MOST_VALUES = 50_000
MOST_VALUES_OF_A_PATIENT = 10_000  # in a whole request. Patients and proxies send consents, which are small.
_MOST_ISSUES = 20
_OBSERVED = "registered preliminary final amended corrected cancelled entered-in-error unknown"
# The models list a status's codes without checking them, and for these types list only the first few.
_STATUSES = {
    **dict.fromkeys(("DetectedIssue", "Observation", "RiskAssessment"), _OBSERVED),
    "DiagnosticReport": f"{_OBSERVED} partial appended",
    "Encounter": "planned arrived triaged in-progress onleave finished cancelled entered-in-error unknown",
}


def validate(resource: Resource, where: str) -> None:
    """Raises `Problem`. `where` is the FHIRPath of the resource in the request. The caller has limited its depth."""
    if has_more_values(encode(resource), MOST_VALUES):
        raise Problem(422, Issue("too-costly", f"A resource has at most {MOST_VALUES:,} values.", where))
    if issues := _issues(resource, where):
        raise Problem(422, *issues)


def _issues(resource: Resource, where: str) -> list[Issue]:
    # Imported here, as a process that only reads would pay for them in time and memory.
    from fhir.resources.R4B import get_fhir_model_class
    from pydantic import ValidationError

    try:
        model = get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False, include_input=False)
        return [Issue("invalid", one["msg"], where + _path(one["loc"])) for one in faults[:_MOST_ISSUES]]
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError):  # the models' own checks raise these
        return [Issue("structure", "An element has the wrong shape, or an unknown resourceType.", where)]
    return list(islice(_overlooked(model, resource, where), _MOST_ISSUES))


def _path(steps: tuple[int | str, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)


def _overlooked(read: Any, sent: Any, where: str) -> Iterator[Issue]:
    """The models convert what they can, such as "yes" to true, and take any word for a code."""
    fields = getattr(type(read), "model_fields", None)
    if read is None or sent is None:
        return
    if isinstance(read, list):
        for number, (item, original) in enumerate(zip(read, sent, strict=False)):
            yield from _overlooked(item, original, f"{where}[{number}]")
    elif (wanted := "an object" if fields else _json_type(read)) != _json_type(sent):
        yield Issue("structure", f"It must be {wanted}.", where)
    elif fields:
        for name, field in fields.items():
            if (value := sent.get(field.alias)) is not None:
                yield from _overlooked(getattr(read, name), value, f"{where}.{field.alias}")
                if field.alias in ("status", "intent", "gender") and "resourceType" in sent:
                    codes = _codes(sent["resourceType"], field)
                    if codes and value not in codes:
                        yield Issue("code-invalid", f"It must be one of {', '.join(codes)}.", f"{where}.{field.alias}")


def _codes(name: str, field: Any) -> list[str]:
    """Empty where they are not all known."""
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
