"""Admissions, transfers, discharges, cancellations and merges from registration, and results from the laboratory."""

import time
from contextlib import ExitStack
from dataclasses import replace
from random import Random

from benchmarks.hospital.clients import messages
from benchmarks.hospital.day import HANDOVER_SECONDS, Day, Stay, Turn
from benchmarks.hospital.model import medicine
from benchmarks.hospital.model.facts import since
from benchmarks.hospital.model.medicine import Code
from benchmarks.hospital.model.population import Record
from benchmarks.hospital.model.state import Chart
from benchmarks.hospital.scenes import api, casting

_EVENTS = ("A01", "A02", "A03", "A01", "A02", "A03", "A01", "A11")
_SHARE_REPEATED = 0.1


def move_someone(day: Day, turn: Turn) -> None:
    event, rng = _EVENTS[turn.number % len(_EVENTS)], turn.rng
    if event == "A01":
        chart = day.charts[next(day.newcomers)] if rng.random() < 0.2 else _someone_at_home(day, rng)
        day.inpatients.append(admit(day, chart, rng.choice(day.wards), rng))
    else:
        stay = rng.choice(day.inpatients)
        if event != "A02":
            day.inpatients.remove(stay)
        with api.watching(day, casting.working_on(day, stay.wards[-1], rng), stay.chart):
            if event == "A02":
                _transfer(day, stay, rng.choice([ward for ward in day.wards if ward != stay.wards[-1]]))
            else:
                _end(day, stay, event)
    day.tally.time("feed lag", since(turn.due), event)
    day.begin(lambda: api.read_everything(day, *casting.clinician_and_chart(day, rng)))
    _perhaps_repeat(day, "adt", rng)


def admit(day: Day, chart: Chart, ward: str, rng: Random) -> Stay:
    attending = rng.choice([one for one in day.ward_staff[ward] if one.reader.role == "doctor"])
    stay = Stay(chart, f"V{next(day.serial)}", attending, [ward])
    stay.ties = [chart.tie("attending", attending.reader.name), chart.tie("ward", ward)]
    with ExitStack() as changes:
        for fact in (chart.exists, chart.add([Record(stay.visit, "Encounter")]), *stay.ties):
            changes.enter_context(fact.changing(True))
        changes.enter_context(chart.ward.changing(ward))
        _send(day, "A01", stay, _occurred(day))
    day.stays.append(stay)
    return stay


def send_result(day: Day, turn: Turn) -> None:
    _send_result(day, turn.rng.choice(list(day.inpatients)), turn.rng)
    day.tally.time("feed lag", since(turn.due), "R01")
    _perhaps_repeat(day, "lab", turn.rng)


def merge(day: Day, turn: Turn) -> None:
    """Someone is admitted under a new number and has a test. Then registration finds that they had a chart."""
    survivor, ward = _someone_at_home(day, turn.rng), turn.rng.choice(day.wards)
    duplicate = day.charts[next(day.newcomers)]
    same = {name: getattr(survivor.person, name) for name in ("given", "family", "born", "sex")}
    duplicate.person = replace(duplicate.person, **same)
    stay, nurse = admit(day, duplicate, ward, turn.rng), casting.working_on(day, ward, turn.rng)
    _send_result(day, stay, turn.rng)
    day.id_of(duplicate)  # while its number still leads to it alone
    ties = [survivor.tie("attending", stay.attending.reader.name), survivor.tie("ward", ward)]
    with api.watching(day, nurse, duplicate), api.watching(day, nurse, survivor), ExitStack() as changes:
        for fact in (*stay.ties, *(addition.stored for addition in duplicate.additions)):
            changes.enter_context(fact.changing(False))
        for fact in (*ties, *(survivor.add(addition.records) for addition in duplicate.additions)):
            changes.enter_context(fact.changing(True))
        changes.enter_context(duplicate.ward.changing(""))
        changes.enter_context(survivor.ward.changing(ward))
        day.feeds["adt"].send(messages.merge(survivor.person, duplicate.person))
    stay.chart, stay.ties = survivor, ties
    day.inpatients.append(stay)


def _someone_at_home(day: Day, rng: Random) -> Chart:
    charts = iter(lambda: day.anyone(rng), None)
    return next(chart for chart in charts if not chart.ward.last and chart is not day.to_be_erased.reader.own_chart)


def _occurred(day: Day) -> int:
    """Each event is reported so late that only seconds of its handover are left, which then end within the day."""
    return int(time.time()) - HANDOVER_SECONDS + day.plan.handover_seconds


def _transfer(day: Day, stay: Stay, ward: str) -> None:
    occurred, left, entered = _occurred(day), stay.ties[-1], stay.chart.tie("ward", ward)
    stay.ties.append(entered)
    stay.wards.append(ward)
    with left.changing(False, occurred + HANDOVER_SECONDS), entered.changing(True), stay.chart.ward.changing(ward):
        _send(day, "A02", stay, occurred)


def _end(day: Day, stay: Stay, event: str) -> None:
    """After a discharge the handover still runs. A cancellation ends everything at once."""
    occurred, is_cancelled = _occurred(day), event == "A11"
    stay.status = "cancelled" if is_cancelled else "finished"
    with ExitStack() as changes:
        for tie in stay.ties if is_cancelled else (stay.ties[0], stay.ties[-1]):
            changes.enter_context(tie.changing(False, 0 if is_cancelled else occurred + HANDOVER_SECONDS))
        changes.enter_context(stay.chart.ward.changing(""))
        _send(day, event, stay, occurred)


def _send(day: Day, event: str, stay: Stay, occurred: int) -> None:
    message = messages.adt(event, occurred, stay.chart.person, stay.visit, stay.wards[-1], stay.attending.reader.name)
    day.feeds["adt"].send(message)


def _send_result(day: Day, stay: Stay, rng: Random) -> None:
    order, person = f"L{next(day.serial)}", stay.chart.person
    category = "HIV" if rng.random() < (0.5 if "HIV" in person.categories else 0.03) else ""
    tests = (medicine.VIRAL_LOAD,) if category else medicine.ANALYTES
    panel = Code(tests[0].code, tests[0].display) if category else medicine.PANEL
    results = {f"{order}-{number}": test for number, test in enumerate(tests)}
    records = [Record(key, "Observation", category, about=category) for key in results]
    with stay.chart.add([*records, Record(order, "DiagnosticReport", category, about=category)]).changing(True):
        day.feeds["lab"].send(messages.result(person, stay.visit, order, panel, results))


def _perhaps_repeat(day: Day, feed: str, rng: Random) -> None:
    """An interface engine sends an earlier message again, which must change nothing."""
    if rng.random() < _SHARE_REPEATED:
        day.feeds[feed].repeat(rng.choice(day.feeds[feed].acknowledged[-50:]))
        day.tally.count("messages that were repeated on purpose")
