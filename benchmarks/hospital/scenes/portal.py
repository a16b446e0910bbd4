"""Charts and lists in the portal, read in real sessions."""

import html
import re
from collections.abc import Iterator

from benchmarks.hospital.clients.web import Answer
from benchmarks.hospital.day import Day, Turn, User, persistently
from benchmarks.hospital.model import rules
from benchmarks.hospital.model.judging import RESTRICTION, phrases_of
from benchmarks.hospital.model.rules import ROLES, View
from benchmarks.hospital.model.state import Chart
from benchmarks.hospital.scenes import casting

# The types for which each tab is offered. The model knows the rows of those tabs that are plain tables.
_TABLES = {
    "problems": {"Condition", "AllergyIntolerance"},
    "medicines": {"MedicationRequest"},
    "encounters": {"Encounter"},
    "coverage": {"Coverage"},
}
_TABS = _TABLES | {
    "summary": {"AllergyIntolerance"},
    "results": {"Observation", "DocumentReference"},  # a report in words is a note, so readers of notes have it too
    "notes": {"DocumentReference"},
    "claims": {"Claim"},
    "details": {"Patient"},
}
_ROWS_ON_A_PAGE, _NOTES_ON_A_PAGE = 50, 15
_SIGNED_IN = [role for role in casting.OTHERS if role != "partner"]
_MRN = re.compile(r"\bM\d{7}\b")


def by_clinician(day: Day, turn: Turn) -> None:
    _open_a_tab(day, *casting.clinician_and_chart(day, turn.rng, signed_in=True), turn)


def by_others(day: Day, turn: Turn) -> None:
    _open_a_tab(day, *casting.other_and_chart(day, _SIGNED_IN[turn.number % len(_SIGNED_IN)], turn.rng), turn)


def _open_a_tab(day: Day, user: User, chart: Chart, turn: Turn) -> None:
    readable = ROLES[user.reader.role].types | {"Patient"}
    own = [tab for tab, types in _TABS.items() if types & readable]
    tab = turn.rng.choice(list(_TABS) if turn.rng.random() < 0.15 else own + own.count("summary") * ["summary"] * 2)
    page = user.portal.get(f"/patients/{day.id_of(chart)}/{tab}/")
    day.tally.time("chart", page.span, f"the tab {tab} of {chart.person.mrn} by {user.reader.name}")
    check_tab(day, user, chart, tab, page)


def check_tab(day: Day, user: User, chart: Chart, tab: str, page: Answer) -> None:
    def expected(view: View) -> Iterator[str]:
        listed = [one for one in view.records if one.type in _TABS[tab]]
        has_patient = any(one.type == "Patient" for one in view.records)
        is_offered = has_patient and _TABS[tab] & (ROLES[user.reader.role].types | {"Patient"})
        if not (is_offered or (tab == "claims" and view.reach == "former insurer")):
            return
        yield "the page"
        yield from [chart.person.family] if has_patient else []
        yield from [RESTRICTION] if view.is_told_of_restriction else []
        if tab == "notes":
            yield from (f"Progress note {one.key}" for one in listed[-_NOTES_ON_A_PAGE:])
            yield from phrases_of(chart.person, view, listed[-_NOTES_ON_A_PAGE:])
        elif tab == "results":
            yield from ["a result" for one in listed if one.type == "Observation"][:1]
        elif tab == "claims":
            yield from _rows(len(listed))
        elif tab in _TABLES:
            yield from _rows(min(len(listed), _ROWS_ON_A_PAGE))
            if len(listed) <= _ROWS_ON_A_PAGE:
                yield from phrases_of(chart.person, view, listed)

    text = html.unescape(page.text)
    items = set() if page.is_refusal else set(_items_on(tab, html.unescape(page.expect(200).text)))
    day.check(user, chart, f"the tab {tab}", page.span, expected, items, text)


def _items_on(tab: str, text: str) -> Iterator[str]:
    yield "the page"
    yield from [RESTRICTION] if "Some records may be withheld from you" in text else []
    yield from re.findall(r"Progress note \d+\.\d+", text)
    if tab in _TABLES:
        yield from _rows(text.count('<th scope="row">'))
    elif tab == "results" and "/records/Observation/" in text:
        yield "a result"
    elif tab == "claims" and (counted := re.search(r"<dt>Claims</dt>\s*<dd[^>]*>([\d,]+)", text)):
        yield from _rows(int(counted[1].replace(",", "")))


def _rows(count: int) -> Iterator[str]:
    return (f"row {number + 1}" for number in range(count))


def open_a_list(day: Day, turn: Turn) -> None:
    """Nobody may be listed whom the user does not reach. A ward's list and a search must also be complete."""
    if turn.number % 3 == 0:
        ward = turn.rng.choice(day.wards)
        user = casting.working_on(day, ward, turn.rng, signed_in=True)
        page = user.portal.get("/my-ward/")
        is_working = rules.on_duty(user.reader, ward, page.span) == {True}
        due = [
            stay.chart for stay in list(day.inpatients) if is_working and stay.chart.ward.during(page.span) == {ward}
        ]
    elif turn.number % 3 == 1:
        user, due = day.one("reception"), [day.anyone(turn.rng)]
        form = {"name": f"{due[0].person.given} {due[0].person.family}"}
        page = persistently(lambda: user.portal.follow(user.portal.submit(user.portal.get("/patients/"), form)))
    else:
        user, due = day.one(turn.rng.choice(("reception", "billing", "insurer", "pharmacist"))), []
        page = user.portal.get(turn.rng.choice(("/work/", "/patients/")))
    asked = f"the list {page.path.partition('?')[0]}"
    day.tally.time("list", page.span, f"{asked} by {user.reader.name}")
    listed = {day.charts.by_mrn(mrn) for mrn in _MRN.findall(page.expect(200).text)}
    for chart in listed.union(due):
        day.check(user, chart, asked, page.span, _is_listed, {"a row"} if chart in listed else set())


def _is_listed(view: View) -> list[str]:
    return ["a row" for one in view.records[:1] if one.type == "Patient"]
