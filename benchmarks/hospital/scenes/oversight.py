"""A researcher's release, and an erasure."""

import time

from benchmarks.hospital.day import Day, Turn, persistently
from benchmarks.hospital.model.facts import since
from benchmarks.hospital.scenes import api
from benchmarks.hospital.site.processes import wait_until

# No hospital would allow so much. The noise is then zero but for a chance of 4e-22, so the count can be checked.
EPSILON = 50


def release(day: Day, turn: Turn) -> None:
    """It must count those who have agreed to research, but may leave out one who changes a consent meanwhile."""
    start, researcher = time.time(), day.one("researcher").api
    question = {"statistic": "count", "epsilon": EPSILON}
    asked = researcher.send("POST", "/api/research/datasets/medical-costs/releases", question).expect(200, 202)
    path = f"/api/research/releases/{asked.json()['id']}"
    wait_until(lambda: researcher.get(path).expect(200).json()["state"] != "running", "the release", pause=1)
    [cell] = researcher.get(path).json()["cells"]
    day.tally.time("release", span := since(start), "a count")

    population = day.plan.population
    agreed = [day.charts[number] for number in range(population.patients) if population.person(number).in_research]
    most = sum(True in chart.exists.during(span) for chart in agreed)
    fewest = sum(chart.exists.during(span) == {True} and not chart.choices.is_changed_during(span) for chart in agreed)
    if not fewest <= cell["value"] <= most:
        what = f"a release counted {cell['value']} patients, where {most} have agreed to research"
        day.tally.miss("leaks" if cell["value"] > most else "wrong refusals", what)


def erase(day: Day, turn: Turn) -> None:
    """The patient asks, and the privacy officer approves. Nobody gets anything of the chart afterwards."""
    patient, officer = day.to_be_erased, day.one("privacy-officer")
    chart = patient.reader.own_chart
    assert chart
    path = f"/patients/{day.id_of(chart)}/erasure/"
    api.read_everything(day, patient, chart)
    persistently(
        lambda: patient.portal.submit(patient.portal.get(path), {"reason": "I am moving away"}).expect(200, 302)
    )

    def approve() -> None:
        if (page := officer.portal.get(f"{path}approve/")).status == 200:  # or an attempt that was cut off has done it
            officer.portal.submit(page, {"verified": "on", "free": "on"}).expect(302)

    start = time.time()
    with api.watching(day, day.one("partner"), chart), chart.exists.changing(False):
        persistently(approve)
    day.tally.time("erasure", since(start), chart.person.mrn)
    for user in (patient, officer, day.one("reception"), day.one("billing")):
        api.read_everything(day, user, chart)
