"""Emergency access, timed from the clinician's first request until the chart is in front of them."""

import time

from benchmarks.hospital.clients.web import Answer
from benchmarks.hospital.day import Day, Turn, User, persistently
from benchmarks.hospital.model.facts import Span, since
from benchmarks.hospital.model.state import Chart
from benchmarks.hospital.scenes import api, casting, portal

_REASON = "Found unconscious at home"


def break_glass(day: Day, turn: Turn) -> None:
    """Every third is for a patient who may be hiding something. The others' charts have not been read today."""
    chart = turn.rng.choice(day.users["patient"]).reader.own_chart if turn.number % 3 == 0 else day.anyone(turn.rng)
    if chart is None or chart is day.to_be_erased.reader.own_chart:
        chart = day.stays[0].chart
    start, ward = time.time(), turn.rng.choice(day.wards)
    if turn.number % 2:
        user = turn.rng.choice(day.ward_staff[ward][: day.plan.signed_in_on_a_ward])
        page = persistently(lambda: _in_portal(day, user, chart))
        day.tally.time("emergency", Span(start, page.span.end), f"{chart.person.mrn} in the portal")
        portal.check_tab(day, user, chart, "summary", page)
    else:
        user = turn.rng.choice([one for one in day.ward_staff[ward] if one.reader.role == "doctor"])
        through_api(day, user, chart)
        user.api.get(f"/fhir/Patient/{day.id_of(chart)}/$summary").expect(200)
        day.tally.time("emergency", since(start), f"{chart.person.mrn} in the API")
    api.read_everything(day, user, chart)
    api.read_everything(day, casting.working_on(day, ward, turn.rng), chart)  # it opens nothing for a colleague


def through_api(day: Day, user: User, chart: Chart) -> None:
    parameters = {"resourceType": "Parameters", "parameter": [{"name": "reason", "valueString": _REASON}]}
    with chart.tie("emergency", user.reader.name).changing(True):
        user.api.send("POST", f"/fhir/Patient/{day.id_of(chart)}/$break-glass", parameters).expect(200)


def _in_portal(day: Day, user: User, chart: Chart) -> Answer:
    browser = user.portal
    matches = browser.follow(browser.submit(browser.get("/emergency/"), {"identifier": chart.person.mrn}))
    choice = {"patient": matches.find(r'name="patient" value="(\w+)"'), "words": _REASON}
    with chart.tie("emergency", user.reader.name).changing(True):
        opened = browser.submit(matches, choice).expect(302)
    return browser.follow(opened)
