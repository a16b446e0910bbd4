"""A selector picks records by FHIR's meanings, and fails closed on dates."""

import random
from types import SimpleNamespace

import pytest

from ehr.provisions.selectors import Selector, Selectors
from tests.ehr.provisions.ward import CHART

RECORDED_IN_THE_VISIT = {"ex-encounter", "ex-weight", "ex-bloodPressure", "ex-alcoholUse", "visit-bill"}


def subject(**facts):
    plain = {
        "id": "x",
        "type": "Condition",
        "dates": None,
        "encounters": (),
        "authors": (),
        "cites": (),
        "cited_by": (),
    }
    return SimpleNamespace(**plain | facts)


def matches(selector, record):
    return bool(Selectors({"only": selector}).matched(record))


def picked(**terms):
    selector = Selector("deny", **{name: frozenset({value}) for name, value in terms.items()})
    return {record.id for record in CHART if matches(selector, record)}


def test_an_instance_is_that_record_alone():
    assert picked(instances="ex-encounter") == {"ex-encounter"}


def test_related_adds_what_a_record_cites_but_never_the_patient():
    assert picked(related="ex-encounter") == RECORDED_IN_THE_VISIT | {"reason"}
    assert picked(related="stitches") == {"stitches"}


def test_dependents_adds_what_cites_a_record():
    assert picked(dependents="ex-encounter") == RECORDED_IN_THE_VISIT
    assert picked(dependents="stitches") == {"stitches", "stitches-bill"}


def test_only_related_asks_who_cites_a_record():
    selector = Selector("deny", instances=frozenset("a"), dependents=frozenset("b"), authored_by=frozenset("c"))
    assert not matches(selector, subject(cited_by="abc"))
    assert matches(Selector("deny", related=frozenset("a")), subject(cited_by="abc"))


@pytest.mark.parametrize(("period", "dates", "permitted", "denied"), [
    ((10, 20), (10, 20), True, True),
    ((10, 20), (0, 10), False, False),
    ((10, 20), (20, 30), False, False),
    ((10, 20), (9, 11), False, True),
    ((10, 20), (19, 21), False, True),
    ((10, 20), (15, None), False, True),
    ((10, 20), (None, 15), False, True),
    ((10, 20), None, False, True),
    ((10, None), (15, None), True, True),
    ((None, 20), (None, 15), True, True),
    ((None, 20), None, False, True),
])  # fmt: skip
def test_a_deny_takes_what_may_fall_in_the_period_and_a_permit_what_surely_does(period, dates, permitted, denied):
    record = subject(dates=dates)
    assert matches(Selector("permit", period=period), record) == permitted
    assert matches(Selector("deny", period=period), record) == denied


def test_no_period_hides_who_the_patient_is():
    assert not matches(Selector("deny", period=(10, 20)), subject(type="Patient"))


def test_selectors_match_together_as_each_does_alone():
    draw, found = random.Random(1), 0

    def some(chance):
        return frozenset(draw.sample("abcd", 2) if draw.random() < chance else ())

    def span():
        start = draw.randrange(6)
        return draw.choice([None, (start, None), (None, start), (start, start + draw.randint(1, 4))])

    for _ in range(100):
        selectors = {
            str(name): Selector(draw.choice(["permit", "deny"]), *(some(0.2) for _ in range(6)), period=span())
            for name in range(12)
        }
        links = {name: some(0.5) for name in ("encounters", "authors", "cites", "cited_by")}
        record = subject(id=draw.choice("abe"), type=draw.choice(["a", "b", "Patient"]), dates=span(), **links)
        alone = {name for name, selector in selectors.items() if matches(selector, record)}
        assert Selectors(selectors).matched(record) == alone
        found += len(alone)
    assert 200 < found < 1000
