"""The wards and beds that a patient has been in during a visit, in order of time, as `Encounter.location`."""

from itertools import zip_longest
from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text
from ehr.importers.hl7v2.datatypes.codes import filled
from ehr.importers.hl7v2.datatypes.times import Times

ENDED = ("finished", "cancelled")
NO_WARD: Element = {"location": {"display": "No ward"}}


class Move(NamedTuple):
    place: Element | None  # an item of `Encounter.location`, without its status and period
    time: str
    admitted: str  # when the visit began, if the patient may have been there since
    is_newest: bool
    cancels: bool  # the last move


class _Stop(NamedTuple):
    place: Element
    start: str


def with_locations(times: Times, status: str, move: Move | None, encounter: Resource) -> Resource:
    """Makes the move, and gives each place the status and the period that follow from the visit's."""
    whole = times.period(text(encounter, "period.start"), text(encounter, "period.end"))
    items = elements(encounter, "location")
    stops = [_Stop(_without(one, "status", "period"), text(one, "period.start")) for one in items]
    # A visit that has ended moves no further, and where a patient was only expected is no part of their history.
    is_over = status == "cancelled" or (status in ENDED and move and _is_before(times, whole.get("end"), move.time))
    if move and not (is_over and stops):
        if move.is_newest and move.place and items and items[-1].get("status") == "planned":
            stops.pop()
        _make(times, move, stops)
    last = "completed" if status in ENDED else {"planned": "planned", "onleave": "reserved"}.get(status, "active")
    location = [
        stop.place
        | filled(
            status="completed" if following else last,
            period=times.period(stop.start, following.start if following else whole.get("end", "")),
        )
        for stop, following in zip_longest(stops, stops[1:])
    ]
    return _without(encounter, "period", "location") | filled(status=status, period=whole, location=location)


def _make(times: Times, move: Move, stops: list[_Stop]) -> None:
    place = move.place
    if move.cancels and stops and not (place and _is_same(stops[-1].place, place)):
        cancelled = stops.pop()
        if not stops:  # the admission never came, so all that is known is where the patient is
            stops.append(_Stop(place or NO_WARD, cancelled.start))
    if place is None or (place is NO_WARD and not stops):
        return
    if not stops:
        stops.append(_Stop(place, move.admitted or move.time))
    elif move.is_newest:
        if not _is_same(stops[-1].place, place):
            stops.append(_Stop(place, stops[-1].start if _is_before(times, move.time, stops[-1].start) else move.time))
    elif _is_before(times, move.time, stops[-1].start):  # a late message adds to the past, and never to the present
        at = next(number for number, stop in enumerate(stops) if _is_before(times, move.time, stop.start))
        if not (at and _is_same(stops[at - 1].place, place)):
            replaced = 1 if _is_same(stops[at].place, place) else 0  # the patient was there earlier than was known
            stops[at : at + replaced] = [_Stop(place, (not at and move.admitted) or move.time)]


def _is_same(stored: Element, place: Element) -> bool:
    """A message that names the ward and no bed leaves the patient in theirs."""
    is_same_ward = text(stored, "location.reference") == text(place, "location.reference")
    return is_same_ward and f"{text(stored, 'location.display')}, ".startswith(f"{text(place, 'location.display')}, ")


def _is_before(times: Times, first: str | None, second: str) -> bool:
    return bool(first and second and times.is_before(first, second))


def _without(element: Element, *names: str) -> Element:
    return {name: value for name, value in element.items() if name not in names}
