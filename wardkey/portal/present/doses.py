"""How a medicine is to be taken, in words. The amounts have no trailing zero, since "1.0" is misread as ten."""

import re
from decimal import Decimal
from typing import Any

from django.utils.text import capfirst

from ehr.fhir.codec import Resource
from ehr.fhir.elements import first, number, text, texts, values
from wardkey.portal.present.dates import period, when
from wardkey.portal.present.values import TIME_UNITS, unit
from wardkey.portal.present.wording import concept, concepts, joined, without_tag, wording_of

_LONGEST_NUMBER = 20
_COUNTED = {"tab": "tablet", "tbl": "tablet", "cap": "capsule", "oph drop": "drop", "suppos": "suppository"}
_PLURALS = {one: f"{one}s" for one in ("tablet", "capsule", "drop", "puff", "spray", "dose", "unit")}
_PLURALS |= {"patch": "patches", "suppository": "suppositories"} | {one: f"{one}s" for one in TIME_UNITS.values()}
_AROUND_MEALS = {"C": "with", "AC": "before", "PC": "after"}
_MEALS = {"": "meals", "M": "breakfast", "D": "lunch", "V": "dinner"}
_EVENTS = {
    **{"MORN": "in the morning", "NOON": "at noon", "AFT": "in the afternoon", "EVE": "in the evening"},
    **{"NIGHT": "at night", "HS": "at bedtime", "WAKE": "on waking", "PHS": "after sleep"},
    **{code + meal: f"{word} {name}" for code, word in _AROUND_MEALS.items() for meal, name in _MEALS.items()},
}
_DAYS = {day[:3].lower(): f"{day}day" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")}
_SPELT = {"1": "one", "2": "two", "3": "three", "4": "four", "0.5": "(?:half|1/2)(?: a)?"}
_SAYS_HOW_OFTEN = re.compile(
    r"\b(daily|hourly|weekly|monthly|nightly|every|once|twice|times|(a|per|each) (day|week)|[btq]id|qd|q\d+h)\b"
)
_SAYS_AS_NEEDED = re.compile(r"\b((as|when|if) (needed|required|necessary)|prn)\b")
# Of a Timing's `repeat`: what `schedule` puts into words.
REPEAT_FIELDS = frozenset(
    {f"{name}{end}" for name in ("frequency", "period", "duration", "count") for end in ("", "Max")}
    | {"periodUnit", "durationUnit", "when", "offset", "timeOfDay", "dayOfWeek"}
    | {"boundsDuration", "boundsRange", "boundsPeriod"}
)


def doses(resource: Resource) -> str:
    """Every step, such as each of a tapering course."""
    return "; ".join(filter(None, map(dosage, values(resource, "dosageInstruction") or values(resource, "dosage"))))


def supply(resource: Resource) -> str:
    """How much was ordered, handed over or injected, and how long it lasts."""
    given = amount(first(resource, "dispenseRequest.quantity", "quantity", "doseQuantity"))
    lasts = amount(first(resource, "dispenseRequest.expectedSupplyDuration", "daysSupply"))
    return joined(given, lasts and f"for {lasts}", by=", ")


def dosage(node: Any) -> str:
    """Returns the prescriber's own text, followed by whatever the structured fields add to it."""
    own, notes = without_tag(text(node, "text")), concepts(node, "additionalInstruction")
    own = "" if own in notes else own  # some senders repeat an instruction as the text
    said, timing = own.casefold(), first(node, "timing")
    needed_for = concept(node, "asNeededCodeableConcept")
    as_needed = first(node, "asNeededBoolean") is True and not _SAYS_AS_NEEDED.search(said)
    parts = (
        *(_dose(one) for one in _amounts(node) if not _states(said, one)),
        *_rates(node),
        _route(node, said),
        "" if _SAYS_HOW_OFTEN.search(said) else _how_often(timing),
        _extent(first(timing, "repeat")),
        f"as needed for {needed_for}" if needed_for else "as needed" if as_needed else "",
        *_limits(node),
    )
    rest = joined(
        *(part for part in parts if not re.search(rf"(?<![\w.,/]){re.escape(part.casefold())}(?![\w/])", said)), by=", "
    )
    whole = f"{own} ({rest})" if own and rest else own or capfirst(rest)
    return joined(whole, *notes, text(node, "patientInstruction"))


def schedule(timing: Any) -> str:
    return joined(_how_often(timing), _extent(first(timing, "repeat")), by=", ")


def amount(node: Any) -> str:
    """A Quantity, or a Range of them."""
    low, high = first(node, "low"), first(node, "high")
    least, most = _quantity(low), _quantity(high)
    if least and most:
        return f"{least.split()[0] if unit(low) == unit(high) else least} to {most}"
    return f"at least {least}" if least else f"up to {most}" if most else _quantity(node)


def _quantity(node: Any) -> str:
    figure = _figure(number(node, "value"))
    return figure and f"{text(node, 'comparator')}{figure} {_unit(node, figure)}".strip()


def _figure(value: Decimal | None) -> str:
    if value is None or abs(value.adjusted()) > _LONGEST_NUMBER:
        return "" if value is None else str(value)
    return written.rstrip("0").rstrip(".") if "." in (written := f"{value:f}") else written


def _unit(node: Any, figure: str) -> str:
    name = unit(node)
    name = _COUNTED.get(name.casefold()) or TIME_UNITS.get(name) or name
    singular = next((one for one, many in _PLURALS.items() if name == many), name)
    return singular if figure == "1" or figure.startswith("0.") else _PLURALS.get(name, name)


def _amounts(node: Any) -> list[Any]:
    return [one for path in ("doseAndRate.doseQuantity", "doseAndRate.doseRange", "dose") for one in values(node, path)]


def _dose(node: Any) -> str:
    """A number with no unit counts whatever the medicine comes in, and is given no unit that its record lacks."""
    written = amount(node)
    return f"{written} at a time" if written[-1:].isdecimal() and not unit(first(node, "high") or node) else written


def _states(said: str, dose: Any) -> bool:
    """Whether the words hold that very amount with its unit, as "Take one tablet" holds 1 TAB."""
    ends = [first(dose, "low"), first(dose, "high")] if first(dose, "low") else [dose]
    figures = [_figure(number(end, "value")) for end in ends]
    if not all(figures) or text(dose, "comparator"):
        return False
    written = r"\s*(?:-|to|or)\s*".join(f"(?:{re.escape(one)}|{_SPELT.get(one, '(?!)')})" for one in figures)
    name = re.escape(_unit(ends[-1], "1").casefold()) or "(?:tablet|capsule|puff|drop)"
    return bool(re.search(rf"(?<![\w.,/]){written}(?:-\d+)?\s*{name}(?:e?s)?(?![\w/])", said))


def _per(ratio: Any) -> str:
    above, below = amount(first(ratio, "numerator")), amount(first(ratio, "denominator"))
    return f"{above} per {below.removeprefix('1 ')}" if above and below else above


def _rates(node: Any) -> list[str]:
    holders = (node, *values(node, "doseAndRate"))
    rates = (amount(first(one, "rateQuantity", "rateRange")) or _per(first(one, "rateRatio")) for one in holders)
    return [f"at {rate}" for rate in rates if rate]


def _route(node: Any, said: str) -> str:
    route = re.sub(r" (route|use|administration of treatment)$", "", concept(node, "route"), flags=re.IGNORECASE)
    if route.casefold() == "oral":
        return "by mouth" if not said else ""  # words that name no route are taken to mean this one
    route = route.lower() if route[1:].islower() else route
    return joined(route, concept(node, "site"), by=", ")


def _limits(node: Any) -> list[str]:
    most = {"": _per(first(node, "maxDosePerPeriod"))}
    most |= {" at a time": amount(first(node, "maxDosePerAdministration"))}
    most |= {" in a lifetime": amount(first(node, "maxDosePerLifetime"))}
    return [f"at most {limit}{scope}" for scope, limit in most.items() if limit]


def _how_often(timing: Any) -> str:
    repeat = first(timing, "repeat")
    count, every = _between(repeat, "frequency"), _length(repeat, "period")
    times = {"1": "once", "2": "twice"}.get(count) or (count and f"{count} times")
    if every.startswith("1 ") and " to " not in every:
        often = f"{times or 'once'} {'an' if every == '1 hour' else 'a'} {every[2:]}"
    else:
        often = joined("" if every and count == "1" else times, every and f"every {every}", by=" ")
    coded = wording_of(first(timing, "code"), "timing.code")
    return joined(
        often or (coded[:1].lower() + coded[1:] if coded[1:].islower() else coded),
        *(when(one, "").full for one in texts(timing, "event")),
        by=", ",
    )


def _extent(repeat: Any) -> str:
    """On which days and at what times, over how long each time, and for how long in all."""
    days = joined(*(_DAYS.get(day, day) for day in texts(repeat, "dayOfWeek")), by=" and ")
    times = joined(*(time[:5] for time in texts(repeat, "timeOfDay")), by=" and ")
    events = joined(*(_EVENTS.get(code.partition(".")[0], code) for code in texts(repeat, "when")), by=" and ")
    if events and (offset := _figure(number(repeat, "offset"))):
        events = f"{offset} minutes {events if events.startswith(('before', 'after')) else f'from the time {events}'}"
    each, count = _length(repeat, "duration"), _between(repeat, "count")
    course, dates = amount(first(repeat, "boundsDuration", "boundsRange")), period(repeat, "boundsPeriod")
    return joined(
        days and f"on {days}",
        times and f"at {times}",
        events,
        each and f"over {each}",
        course and f"for {course}",
        dates[:1].lower() + dates[1:] if dates.startswith(("From", "Until")) else dates,
        count and ("once only" if count == "1" else f"{count} times in all"),
        by=", ",
    )


def _length(repeat: Any, name: str) -> str:
    figure = _between(repeat, name)
    return figure and f"{figure} {_unit({'unit': text(repeat, f'{name}Unit')}, figure)}".strip()


def _between(repeat: Any, name: str) -> str:
    return joined(*(_figure(number(repeat, key)) for key in (name, f"{name}Max")), by=" to ")
