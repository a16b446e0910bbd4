"""Computes facets: keys for the facts that a resource states, which are equal across file formats.

A record is a duplicate if it has facets and the patient's other records have them all. A record that says more has more
facets: an ended prescription has one for being ended, and the value 5.87 has one for itself and one for the 5.9 that a
CSV export would print. Facets hold clinical content, so they need the same protection as a record.

Compare only records that were converted from another format with those that arrived as FHIR, because one export can
hold two real prescriptions that differ only in their ids.
"""

from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any

from ehr.fhir.codec import Resource, encode
from ehr.fhir.status import did_not_happen

# Synthea's FHIR export keeps five significant digits of a result, and its CSV export one decimal place.
_SIGNIFICANT = Context(prec=5, rounding=ROUND_HALF_UP)
_TENTH = Decimal("0.1")
_ENDED = ("stopped", "completed", "resolved", "inactive")
_TOLD_BY_IDS = ("Claim", "ExplanationOfBenefit", "Encounter", "CarePlan")  # their facets hold their own or a visit's
_OF_ONE_CHART = ("id", "meta", "encounter")
_ODD_SHAPE = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)


def facets(resource: Resource) -> tuple[str, ...]:
    """The resource's facets, or () if its type has no duplicates or it doesn't say enough to be matched safely.

    A prescription's leave out its `medicine`, which another record may name. Never raises.
    """
    try:
        kind = resource["resourceType"]
        if kind not in _FACTS or did_not_happen(resource):
            return ()
        _state(resource, "verificationStatus")  # raises if it has no code, as its words might say "refuted"
        site = resource.get("bodySite") or resource.get("site")  # left and right can be alike in all else
        where = f"|{encode(site).decode()}" if site else ""
        return tuple(f"{kind}|{fact}{where}" for fact in _FACTS[kind](resource))
    except _ODD_SHAPE:
        # Whatever is missing or oddly shaped, no facets is the safe answer: nothing gets hidden.
        return ()


def medicine(resource: Resource) -> str:
    """The drug that a Medication is, or that a prescription names within itself; otherwise empty. Never raises."""
    try:
        match resource:
            case {"resourceType": "Medication"}:
                return _code(resource["code"])
            case {"resourceType": "MedicationRequest", "medicationReference": {"reference": reference}}:
                return _code({f"#{each['id']}": each for each in resource["contained"]}[reference]["code"])
            case {"resourceType": "MedicationRequest"}:
                return _code(resource["medicationCodeableConcept"])
    except _ODD_SHAPE:
        pass
    return ""


def facts_across_charts(resource: Resource) -> set[Hashable]:
    """Like its facets, but equal for a copy in another chart, where every id differs. There is at least one.

    A record that has no such facets matches only one that says the same in all but its ids and references.
    """
    own = {name: value for name, value in resource.items() if name not in _OF_ONE_CHART}
    stated = () if own.get("resourceType") in _TOLD_BY_IDS else facets(own)
    return {facet + medicine(own) for facet in stated} or {_without_references(own)}


def _without_references(value: Any) -> Hashable:
    if isinstance(value, dict):
        kept = () if "reference" in value else value.items()
        return frozenset((name, _without_references(one)) for name, one in kept)
    return tuple(map(_without_references, value)) if isinstance(value, list) else value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _code(concept: Resource) -> str:
    coding = concept["coding"][0]
    return f"{coding['system'].rpartition('/')[2]}:{_text(coding['code'])}"


def _state(resource: Resource, name: str) -> str | None:
    return _text(resource[name]["coding"][0]["code"]) if name in resource else None


def _target(reference: Resource) -> str:
    return _text(reference["reference"]).removeprefix("urn:uuid:").partition("/_history/")[0].rpartition("/")[2]


def _visit(resource: Resource) -> str:
    return _target(resource["encounter"]) if "encounter" in resource else ""


@lru_cache(maxsize=1024)  # the records of one visit share their dates
def _instant(value: str) -> str:
    """UTC to the second, or the date if that is all there is."""
    if len(_text(value)) <= 10:
        return value
    moment = datetime.fromisoformat(value)
    if moment.tzinfo is None:
        raise ValueError
    return moment.astimezone(UTC).isoformat()[:19]


def _day(value: str) -> str:
    """The date as written: where the CSV export has only a date, it is the local one."""
    return _text(value)[:10]


def _with_end(fact: str, status: str | None) -> list[str]:
    return [fact, f"{fact}|ended"] if status in _ENDED else [fact]


def _values(finding: Resource) -> list[str]:
    if "valueQuantity" in finding:
        quantity = finding["valueQuantity"]
        unit = _text(quantity.get("code") or quantity.get("unit", ""))
        sign = _text(quantity.get("comparator", ""))
        value = _SIGNIFICANT.create_decimal(str(quantity["value"]))
        exact, printed = value.normalize(), value.quantize(_TENTH, ROUND_HALF_UP).normalize()
        return [f"{sign}{each or 0} {unit}" for each in ((exact,) if exact == printed else (exact, printed))]
    if "valueCodeableConcept" in finding:
        concept = finding["valueCodeableConcept"]
        words = concept.get("text") or concept["coding"][0]["display"]
    else:
        words = finding["valueString"]
    return [" ".join(words.replace(",", " ").split())]  # the CSV export prints a space for each comma


def _observation(resource: Resource) -> list[str]:
    when = f"{_instant(resource['effectiveDateTime'])}|{_visit(resource)}"
    findings = resource.get("component", [])
    if not findings or any(name.startswith("value") for name in resource):
        findings = [resource, *findings]
    return [f"{_code(finding['code'])}|{when}|{value}" for finding in findings for value in _values(finding)]


def _condition(resource: Resource) -> list[str]:
    fact = f"{_code(resource['code'])}|{_day(resource['onsetDateTime'])}|{_visit(resource)}"
    return _with_end(fact, _state(resource, "clinicalStatus"))


def _allergy(resource: Resource) -> list[str]:
    fact = f"{_code(resource['code'])}|{_day(resource['recordedDate'])}"
    facts = _with_end(fact, _state(resource, "clinicalStatus"))
    for reaction in resource.get("reaction", ()):
        facts += [f"{fact}|{_code(sign)}" for sign in reaction["manifestation"]]
    return facts


def _prescription(resource: Resource) -> list[str]:
    fact = f"{_instant(resource['authoredOn'])}|{_visit(resource)}"
    return _with_end(fact, resource.get("status"))


def _procedure(resource: Resource) -> list[str]:
    start = resource.get("performedDateTime") or resource["performedPeriod"]["start"]
    return [f"{_code(resource['code'])}|{_instant(start)}|{_visit(resource)}"]


def _immunization(resource: Resource) -> list[str]:
    return [f"{_code(resource['vaccineCode'])}|{_instant(resource['occurrenceDateTime'])}|{_visit(resource)}"]


def _care_plan(resource: Resource) -> list[str]:
    fact = f"{_code(resource['category'][-1])}|{_day(resource['period']['start'])}|{_visit(resource)}"
    # Synthea can open two plans of one kind at one visit, and gives each the same id in both formats.
    return _with_end(f"{fact}|{_text(resource['id'])}", resource.get("status"))


def _encounter(resource: Resource) -> list[str]:
    return [f"{_code(resource['type'][0])}|{_instant(resource['period']['start'])}|{_text(resource['id'])}"]


def _device(resource: Resource) -> list[str]:
    """Status is no guide: the FHIR export calls a device active after the CSV export has ended its use."""
    return [f"{_code(resource['type'])}|{_text(resource['udiCarrier'][0]['carrierHRF'])}"]


def _imaging(resource: Resource) -> list[str]:
    return [f"{_instant(resource['started'])}|{_text(series['uid'])}" for series in resource["series"]]


def _supply(resource: Resource) -> list[str]:
    item = resource["suppliedItem"]
    quantity = Decimal(str(item["quantity"]["value"])).normalize()
    return [f"{_code(item['itemCodeableConcept'])}|{_day(resource['occurrenceDateTime'])}|{quantity}"]


def _claim(resource: Resource) -> list[str]:
    """A visit has one claim, and one more for each medicine, which its price tells from another of the same drug.

    A visit's total is no guide: the CSV export leaves laboratory panels out of it.
    """
    item = resource["item"][0]
    fact = f"{_code(item['productOrService'])}|{_target(item['encounter'][0])}"
    if _state(resource, "type") != "pharmacy":
        return [fact]
    total = resource["total"]
    price = item.get("unitPrice") or (total[0]["amount"] if isinstance(total, list) else total)
    return [f"{fact}|{Decimal(str(price['value'])).quantize(Decimal('0.01'))}"]


_FACTS: dict[str, Callable[[Resource], list[str]]] = {
    "Observation": _observation,
    "Condition": _condition,
    "AllergyIntolerance": _allergy,
    "MedicationRequest": _prescription,
    "Procedure": _procedure,
    "Immunization": _immunization,
    "CarePlan": _care_plan,
    "Encounter": _encounter,
    "Device": _device,
    "ImagingStudy": _imaging,
    "SupplyDelivery": _supply,
    "Claim": _claim,
    "ExplanationOfBenefit": _claim,
}
