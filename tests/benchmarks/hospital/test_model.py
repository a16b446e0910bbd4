"""The rehearsal's model is independent of Wardkey, and leaves an answer open only while a change is in flight."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.hospital.model import facts, rules
from benchmarks.hospital.model.facts import Fact, Span
from benchmarks.hospital.model.judging import item_of, judge
from benchmarks.hospital.model.population import Population
from benchmarks.hospital.model.state import Charts, Hide, Reader

_IMPORTED = """
import sys
import benchmarks.hospital.model.judging, benchmarks.hospital.model.rules
print(*{name.partition(".")[0] for name in sys.modules})
"""


@pytest.fixture
def clock(monkeypatch):
    """The model reads these times, one after another."""

    class Clock:
        times = []

        def time(self):
            return self.times.pop(0)

    monkeypatch.setattr(facts, "time", clock := Clock())
    return clock


def test_it_imports_nothing_of_wardkey():
    done = subprocess.run(
        [sys.executable, "-c", _IMPORTED], cwd=Path(__file__).parents[3], capture_output=True, text=True
    )
    assert "benchmarks" in done.stdout.split(), done.stderr
    assert not {"wardkey", "mlops", "ehr", "policies", "privacy", "audit", "django"} & set(done.stdout.split())


def test_either_value_is_right_only_between_a_request_and_its_acknowledgement(clock):
    fact, clock.times = Fact("old"), [10, 12]
    with fact.changing("new"):
        assert fact.during(Span(20, 21)) == {"old", "new"}
    seen = [fact.during(Span(*span)) for span in [(8, 9.9), (9, 10.1), (11.9, 13), (12.1, 13)]]
    assert seen == [{"old"}, {"old", "new"}, {"old", "new"}, {"new"}]


def test_a_handover_holds_until_its_end_unless_the_stay_is_cancelled(clock):
    tie, clock.times = Fact(True), [10, 11, 20, 21]
    with tie.changing(False, not_before=30):
        pass
    assert [tie.during(Span(25, 29)), tie.during(Span(31, 32))] == [{True}, {False}]
    with tie.changing(False):
        pass
    assert [tie.during(Span(15, 19)), tie.during(Span(25, 29))] == [{True}, {False}]


def test_a_consent_in_flight_excuses_only_the_records_that_it_bears_on(clock):
    charts, billing = Charts(Population(patients=100)), Reader("billing-1", "billing")
    chart = next(one for one in map(charts.__getitem__, range(100)) if one.person.categories and not one.person.refuses)
    category, clock.times = chart.person.categories[0], [10, 12]
    with chart.choices.changing(frozenset([Hide(category)])):
        pass

    def verdict(span, records):
        views = rules.views(billing, chart, span)
        return judge(chart.person, views, lambda view: map(item_of, view.records), set(map(item_of, records)), "")[:2]

    everything = rules.views(billing, chart, Span(1, 2))[0].records
    hidden = {item_of(one) for one in everything if one.category == category}
    rest = [one for one in everything if one.category != category]
    assert hidden
    assert verdict(Span(11, 13), everything) == verdict(Span(11, 13), rest) == (set(), set())
    assert verdict(Span(11, 13), rest[:-1]) == (set(), {item_of(rest[-1])})
    assert verdict(Span(13, 14), everything) == (hidden, set())
    assert verdict(Span(8, 9), rest) == (set(), hidden)


def test_a_national_id_in_the_text_is_a_leak_though_every_record_is_allowed():
    chart = Charts(Population(patients=1))[0]
    views = rules.views(Reader("reception-1", "reception"), chart, Span(1, 2))
    verdict = judge(chart.person, views, lambda view: [], set(), f"{chart.person.phone} {chart.person.ssn}")
    assert verdict.leaked == {chart.person.ssn}
