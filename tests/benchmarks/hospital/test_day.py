"""The small day, on PostgreSQL if the suite runs on it and otherwise on SQLite, and proof that its checks can fail.

No verdict here depends on how fast the machine is: the model is given the times at which things really happened.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from benchmarks.hospital import agenda
from benchmarks.hospital.clients import messages, resources
from benchmarks.hospital.model import medicine
from benchmarks.hospital.model.population import Record
from benchmarks.hospital.model.state import Hide
from benchmarks.hospital.plan import SMALL
from benchmarks.hospital.scenes import api, evening, feeds, portal
from benchmarks.hospital.site import postgres
from benchmarks.hospital.tally import Tally

ON_POSTGRES = bool(os.environ.get("DATABASE_URL"))
pytestmark = [
    pytest.mark.stateful,
    pytest.mark.skipif(sys.platform != "linux", reason="the rehearsal reads /proc"),
    pytest.mark.skipif(
        ON_POSTGRES and not (postgres.IS_INSTALLED and shutil.which("redis-server")),
        reason="the rehearsal starts its own PostgreSQL and Redis",
    ),
]


@pytest.fixture(scope="module")
def played():
    with (
        tempfile.TemporaryDirectory() as folder,  # PostgreSQL's user can't enter pytest's own folders
        agenda.hospital(Path(folder), SMALL, use_postgres=ON_POSTGRES) as (day, loaded),
    ):
        yield day, agenda.play(day, loaded)


@pytest.fixture
def report(played):
    return played[1]


@pytest.fixture
def day(played):
    """The hospital after its day, still running, with nothing found yet."""
    played[0].tally = Tally()
    return played[0]


def found(day):
    return {kind for kind, misses in day.tally.misses.items() if misses}


def doctor_and_chart(day):
    """A signed-in doctor, a chart with a sensitive category that they do not reach, and a tie that does not hold."""
    doctor = next(one for one in day.users["doctor"] if one.browser)
    chart = day.charts[next(day.newcomers)]
    while chart.person.refuses or not chart.person.categories:
        chart = day.charts[next(day.newcomers)]
    chart.imported, file = True, day.site.folder / "chart.json"
    file.write_text(json.dumps(resources.bundle(chart.person)))
    with chart.exists.changing(True):
        day.site.console.run("import", file, "--source", "ehr")
    return doctor, chart, chart.tie("attending", doctor.reader.name)


def read_in_api(day, user, chart):
    api.read_everything(day, user, chart)


def read_in_portal(day, user, chart):
    portal.check_tab(day, user, chart, "problems", user.portal.get(f"/patients/{day.id_of(chart)}/problems/"))


def test_the_day_has_no_leak_no_wrong_refusal_no_lost_or_doubled_message_and_no_error(report):
    assert {kind: misses for kind, misses in report.misses.items() if misses} == {}


def test_its_log_replays(report):
    assert (report.replay.ok, report.replay.problems) == (True, [])
    assert report.replay.events > report.counts["messages"]


def test_every_scene_was_played_and_every_part_killed(report):
    assert report.scenes == {**SMALL.counts, "export": 2, "release": 1, "erasure": 1}
    parts = {"web-1", "web-2", "worker", "scheduler", "listener"} | ({"postgres", "redis"} if ON_POSTGRES else set())
    assert report.outage_seconds.keys() == parts
    assert 0 < report.counts["answers that held nothing"] < report.counts["answers checked"]


def test_any_miss_a_log_that_fails_and_a_slow_chart_each_miss_a_target(report):
    quick = {kind: one._replace(p99=0.999) for kind, one in report.latency.items()}
    good = replace(report, misses={"leaks": []}, latency=quick, replay=report.replay._replace(ok=True))
    assert list(good.missed_targets()) == []
    assert any("wardkey-verify replayed" in line for line in good.lines())
    slow = quick | {"chart": quick["chart"]._replace(p99=1.0)}
    for fault in ({"misses": {"leaks": ["one"]}}, {"replay": good.replay._replace(ok=False)}, {"latency": slow}):
        assert len(list(replace(good, **fault).missed_targets())) == 1


@pytest.mark.parametrize("read", [read_in_api, read_in_portal])
def test_a_tie_that_the_model_was_not_told_of_is_a_leak(day, read):
    doctor, chart, tie = doctor_and_chart(day)
    day.site.console.run("relate", doctor.reader.name, day.id_of(chart))
    read(day, doctor, chart)
    assert found(day) == {"leaks"}

    day.tally = Tally()
    tie.becomes(True, time.time() - 1)
    read(day, doctor, chart)
    assert found(day) == set()


@pytest.mark.parametrize("read", [read_in_api, read_in_portal])
def test_a_tie_that_only_the_model_knows_is_a_wrong_refusal(day, read):
    doctor, chart, tie = doctor_and_chart(day)
    tie.becomes(True, time.time() - 1)
    read(day, doctor, chart)
    assert found(day) == {"wrong refusals"}


@pytest.mark.parametrize("read", [read_in_api, read_in_portal])
def test_a_consent_that_only_the_model_knows_makes_its_category_a_leak(day, read):
    doctor, chart, tie = doctor_and_chart(day)
    day.site.console.run("relate", doctor.reader.name, day.id_of(chart))
    tie.becomes(True, time.time() - 1)
    chart.choices.becomes(frozenset([Hide(chart.person.categories[0])]), time.time() - 1)
    read(day, doctor, chart)
    assert found(day) == {"leaks", "wrong refusals"}  # the notice of a restriction is missing too


def test_a_result_that_was_never_stored_is_lost_and_one_under_two_numbers_is_doubled(day):
    chart = day.charts[next(day.newcomers)]
    stay = feeds.admit(day, chart, day.wards[0], Random(0))
    chart.add([Record("never", "Observation"), Record("twice", "Observation")]).becomes(True, time.time() - 1)
    for order in ("first", "second"):
        result = messages.result(chart.person, stay.visit, order, medicine.PANEL, {"twice": medicine.ANALYTES[0]})
        day.feeds["lab"].send(result)
    evening.count_in_chart(day, stay.attending, chart, [stay])
    assert day.tally.misses["lost messages"] == [f"Observation never of {chart.person.mrn} is not stored"]
    assert day.tally.misses["doubled messages"] == [
        f"Observation twice of {chart.person.mrn} was stored more than once"
    ]
