"""A selector picks records by FHIR's meanings, and fails closed on dates."""

from types import SimpleNamespace

import pytest

from ehr.consents.selectors import Selector
from tests.ehr.consents.ward import CHART

RECORDED_IN_THE_VISIT = {"ex-encounter", "ex-weight", "ex-bloodPressure", "ex-alcoholUse", "visit-bill"}


def picked(**terms):
    selector = Selector("deny", **{name: frozenset({value}) for name, value in terms.items()})
    return {record.id for record in CHART if selector.matches(record)}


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
    assert not selector.needs_cited_by
    assert not selector.matches(SimpleNamespace(id="x", type="Condition", encounters=(), authors=(), cites=()))
    assert Selector("deny", related=frozenset("a")).needs_cited_by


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
    record = SimpleNamespace(type="Condition", dates=dates)
    assert Selector("permit", period=period).matches(record) == permitted
    assert Selector("deny", period=period).matches(record) == denied


def test_no_period_hides_who_the_patient_is():
    assert not Selector("deny", period=(10, 20)).matches(SimpleNamespace(type="Patient", dates=None))
