"""Reads and writes through the FHIR API."""

import time
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from random import Random

from benchmarks.hospital.clients import resources
from benchmarks.hospital.clients.resources import KEY_SYSTEM, Json
from benchmarks.hospital.day import Day, Turn, User
from benchmarks.hospital.model import medicine
from benchmarks.hospital.model.facts import Span, since
from benchmarks.hospital.model.judging import RESTRICTION, item_of, phrases_of
from benchmarks.hospital.model.population import Record
from benchmarks.hospital.model.rules import ROLES, View
from benchmarks.hospital.model.state import Chart
from benchmarks.hospital.scenes import casting

Selection = Callable[[list[Record]], Iterable[Record]]  # what a request picks from the records that the reader may see

TODAYS_CONSENT = Record("of today", "Consent")  # the portal gives a consent no identifier, so all of them count as one
_TYPES = sorted(ROLES["patient"].types)


def by_clinician(day: Day, turn: Turn) -> None:
    read_something(day, *casting.clinician_and_chart(day, turn.rng), turn.rng)


def by_others(day: Day, turn: Turn) -> None:
    role = casting.OTHERS[turn.number % len(casting.OTHERS)]
    read_something(day, *casting.other_and_chart(day, role, turn.rng), turn.rng)


def read_something(day: Day, user: User, chart: Chart, rng: Random) -> None:
    roll, patient = rng.random(), day.id_of(chart)
    if roll < 0.3:
        read_everything(day, user, chart)
    elif roll < 0.45:
        query = f"code={resources.LOINC}%7C{medicine.VITALS[0].code}&_sort=-date&_count=5"
        search(day, user, chart, f"Observation?patient={patient}&{query}", _latest_weights, pages=1)
    elif roll < 0.65 and day.record_ids.get(chart):
        _read_one(day, user, chart, *rng.choice(sorted(day.record_ids[chart].items())))
    else:
        type_ = rng.choice(_TYPES if rng.random() < 0.2 else sorted(ROLES[user.reader.role].types))
        search(
            day,
            user,
            chart,
            f"{type_}?patient={patient}&_count=1000",
            lambda all_: (one for one in all_ if one.type == type_),
        )


def read_everything(day: Day, user: User, chart: Chart) -> list[Json]:
    found = search(day, user, chart, f"Patient/{day.id_of(chart)}/$everything?_count=2000", list)
    if found and user.reader.role in ("doctor", "nurse", "billing", "patient") and not user.reader.app_chart:
        # Others will ask for these by id. The first visits have the sensitive records.
        early = (one for one in found if one["resourceType"] != "Consent" and _is_early(item_in(one)))
        day.record_ids[chart] = day.record_ids.get(chart, {}) | {item_in(one): one["id"] for one in early}
    return found


def search(day: Day, user: User, chart: Chart, query: str, select: Selection, pages: int = 1000) -> list[Json]:
    """Each page is timed, and all of them are checked as one answer."""
    start, entries, texts = time.time(), list[Json](), list[str]()
    asked = query.replace(day.id_of(chart), "ID")
    for _, (answer, bundle) in zip(range(pages), user.api.pages(f"/fhir/{query}"), strict=False):
        day.tally.time("chart", answer.span, f"{asked} of {chart.person.mrn} by {user.reader.name}")
        entries += bundle.get("entry", ())
        texts.append(answer.text)
    found = [one["resource"] for one in entries if one["search"]["mode"] == "match"]
    outcomes = (one["resource"] for one in entries if one["search"]["mode"] == "outcome")
    is_told = any(issue["code"] == "suppressed" for outcome in outcomes for issue in outcome["issue"])
    # The notice is required only beside records: a search for a type that the role never reads need not have it.
    check_records(
        day, user, chart, asked, since(start), select, found, "".join(texts), is_told=is_told if found else None
    )
    return found


def check_records(
    day: Day, user: User, chart: Chart, asked: str, span: Span, select: Selection, found: Sequence[Json], text: str,
    *, is_told: bool | None = None,
) -> None:  # fmt: skip
    """`is_told` is whether the answer has the notice of a restriction, or None if that is not to be checked."""

    def expected(view: View) -> Iterator[str]:
        selected = list(select(view.records))
        yield from map(item_of, selected)
        yield from phrases_of(chart.person, view, selected)
        if view.is_told_of_restriction and is_told is not None:
            yield RESTRICTION

    items = Counter(map(item_in, found))
    if twice := [item for item, times in items.items() if times > 1 and item != item_of(TODAYS_CONSENT)]:
        day.tally.miss("doubled messages", f"{asked} of {chart.person.mrn} has {twice[0]} more than once")
    notes = (content["attachment"].get("data", "") for one in found for content in one.get("content", ()))
    text += "".join(b64decode(note).decode() for note in notes)
    day.check(user, chart, asked, span, expected, {*items, *([RESTRICTION] if is_told else [])}, text)


def item_in(resource: Json) -> str:
    """The counterpart of the model's `item_of`."""
    match resource:
        case {"resourceType": "Patient"}:
            return "Patient"
        case {"resourceType": "AllergyIntolerance" as type_, "code": {"coding": [{"code": key}]}}:
            return f"{type_} {key}"
        case {"resourceType": type_, "method": {"text": key}} | {"resourceType": type_, "identifier": [{"value": key}]}:
            return f"{type_} {key}"
        case {"resourceType": "Consent"}:
            return item_of(TODAYS_CONSENT)
    return f"an unknown {resource['resourceType']}"


@contextmanager
def watching(day: Day, user: User, chart: Chart) -> Iterator[None]:
    """The user reads the chart while the change inside is being made, and again as soon as it has been."""
    day.begin(lambda: read_everything(day, user, chart))
    yield
    day.begin(lambda: read_everything(day, user, chart))


def record_vital_signs(day: Day, turn: Turn) -> None:
    """The create is conditional, so that sending it again after an outage stores it once."""
    ward = turn.rng.choice(day.wards)
    user = casting.working_on(day, ward, turn.rng)
    chart = casting.patient_on(day, ward if turn.rng.random() < 0.8 else turn.rng.choice(day.wards), turn.rng)
    record = Record(f"0-{next(day.serial)}", "Observation", item=2)
    observation = resources.measured(medicine.VITALS[record.item], turn.rng) | {
        "resourceType": "Observation",
        "identifier": [{"system": KEY_SYSTEM, "value": record.key}],
        "subject": {"reference": f"Patient/{day.id_of(chart)}"},
        "effectiveDateTime": datetime.now(UTC).isoformat(),
    }
    with day.acting(user, chart, "a new heart rate"), (stored := chart.add([record])).changing(True):
        once = {"If-None-Exist": f"identifier={KEY_SYSTEM}|{record.key}"}
        answer = user.api.send("POST", "/fhir/Observation", observation, once)
        day.tally.time("write", answer.span, f"a heart rate of {chart.person.mrn}")
        if answer.is_refusal and answer.attempts == 1:
            stored.becomes(False, answer.span.start)
        answer.expect(200, 201)


def _read_one(day: Day, user: User, chart: Chart, item: str, id_: str) -> None:
    answer = user.api.get(f"/fhir/{item.split()[0]}/{id_}")
    day.tally.time("chart", answer.span, f"{item} by {user.reader.name}")
    found = [] if answer.is_refusal else [answer.expect(200).json()]
    check_records(
        day,
        user,
        chart,
        item,
        answer.span,
        lambda all_: (one for one in all_ if item_of(one) == item),
        found,
        answer.text,
    )


def _latest_weights(records: list[Record]) -> list[Record]:
    return [one for one in records if one.type == "Observation" and one.visit and not one.item][-5:]


def _is_early(item: str) -> bool:
    _, dot, place = item.rpartition(".")
    return bool(dot) and int(place) < 60 and (not item.startswith("Observation") or int(place) % 8 == 0)
