"""Someone with several charts is one person in a cohort, and bears epsilon once."""

import json
from itertools import pairwise

import pytest

from ehr.gate.cohorts import reading
from ehr.gate.merges.merging import BY_AN_OFFICER, merge
from mlops.datasets import catalogue
from tests import desks
from tests.mlops.research import agree, exact, set_budget, swab
from tests.ward import admit, claim, condition, encounter, user, withdraw
from tests.wardkey.verifier.logs import check, exported


@pytest.fixture
def researcher(db):
    set_budget()
    return user("researcher")


@pytest.fixture
def link(db):
    clerk, officer = user("reception"), user("privacy-officer")
    return lambda *charts: [desks.link(clerk, officer, one.id, other.id) for one, other in pairwise(charts)]


def test_five_linked_charts_count_once(researcher, link, monkeypatch):
    monkeypatch.setattr(reading, "BATCH", 2)
    charts = [admit(swab("a"), swab("b", day=f"2022-01-0{day}")) for day in range(1, 6)]
    for chart in (*charts, admit(swab("a"))):
        agree(chart)
    assert exact(researcher) == {"": 6}  # which leaves a summary of each chart
    link(*charts)
    assert exact(researcher) == exact(researcher, "covid-surveillance") == {"": 2}
    assert exact(researcher, "covid-surveillance", max_rows=50) == {"": 6 + 1}
    assert check(exported()).ok


@pytest.mark.parametrize(("survivor_agrees", "people"), [(True, {"asthma": 1}), (False, {})])
def test_a_merged_chart_is_no_second_person(researcher, survivor_agrees, people):
    agree(retired := admit(condition("asthma")))
    survivor = admit()
    if survivor_agrees:
        agree(survivor)
    merge(user("privacy-officer"), retired.id, survivor.id, act=BY_AN_OFFICER, details={})
    assert exact(researcher, by=("comorbidities",)) == people
    assert sum(exact(researcher).values()) == survivor_agrees


def test_a_person_has_what_any_of_their_consenting_charts_has_and_has_it_once(researcher, link):
    counted = {"type": "integer", "constraints": {"minimum": 0, "maximum": 9}}
    fields = [
        {"name": "sex", "categories": ["female", "male"], "source": {"of": "patient", "trait": "sex"}},
        {"name": "attacks", "source": {"of": "record", "codes": ["195967001"]}} | counted,
    ]
    catalogue.define(by=researcher, name="asthma", document=json.dumps({"fields": fields}).encode())

    def attacks(*years):
        return (condition(f"c{year}", onsetDateTime=f"{year}-01-01T09:00:00Z") for year in years)

    first, middle, last = admit(*attacks(2001, 2002), gender=None), admit(*attacks(2003)), admit(*attacks(2002, 2004))
    agree(first), agree(last)
    link(first, middle, last)
    assert exact(researcher, "asthma", by=("sex,attacks",)) == {"female/3": 1}


def test_a_claim_a_visit_and_an_undated_diagnosis_that_were_copied_count_once(researcher, link):
    sources = {
        "claims": {"of": "claims", "measure": "count"},
        "visits": {"of": "record", "type": "Encounter", "codes": ["EMER"]},
        "attacks": {"of": "record", "codes": ["195967001"]},
    }
    counted = {"type": "integer", "constraints": {"minimum": 0, "maximum": 9}}
    fields = [{"name": name, "source": source} | counted for name, source in sources.items()]
    catalogue.define(by=researcher, name="use", document=json.dumps({"fields": fields}).encode())

    def stay(key, day):
        visit = encounter(key, period={"start": f"{day}T09:00:00Z"}, **{"class": {"code": "EMER"}})
        return visit, claim(f"{key}-bill", day=day, visit=key), claim(f"{key}-alike", day=day, visit=key)

    first = admit(*stay("a", "2023-05-17"), condition("c", onsetDateTime=None))
    second = admit(*stay("b", "2023-05-17"), *stay("later", "2023-06-01"), condition("d", onsetDateTime=None))
    agree(first), agree(second)
    link(first, second)
    assert exact(researcher, "use", by=("claims,visits,attacks",)) == {"4/2/1": 1}


@pytest.mark.parametrize("leaving", [0, 1])
def test_a_withdrawal_in_either_chart_during_the_read_takes_the_person_out(researcher, link, monkeypatch, leaving):
    charts = [admit(), admit()]
    given, real = [agree(chart) for chart in charts], reading._log
    link(*charts)
    monkeypatch.setattr(reading, "_log", lambda *arguments: (withdraw(given[leaving]), real(*arguments))[1])
    assert exact(researcher) == {}
