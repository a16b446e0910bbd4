"""An explanation agrees with the gate, and says nothing of what a chart holds."""

import pytest

from ehr import gate
from ehr.consent.drafting import Named
from ehr.oversight.explanations.explaining import Explain
from tests import ward
from tests.ward import HIV, SENSITIVE, admit, condition, consent, events, seen, user

pytestmark = pytest.mark.django_db


@pytest.fixture
def officer():
    return user("privacy-officer")


def decisions(explanation, kind="clinical"):
    return next(case.decisions for case in explanation.cases if case.kind == kind)


@pytest.mark.parametrize("role", ["doctor", "partner", "proxy", "insurer", "pharmacist", "billing", "patient"])
def test_the_verdict_on_each_record_is_what_the_gate_does(officer, role):
    labels = {category: category for category in SENSITIVE} | dict.fromkeys(["p", "a", "b", "bill", "old", "drug"], "N")
    chart = admit(
        *(condition(category, code) for category, code in SENSITIVE.items()),
        *(condition("a"), condition("b"), ward.claim("bill"), ward.claim("old", "Former Mutual", day="2020-01-01")),
        ward.prescription("drug"),
    )
    person = user(role, chart)
    consent(chart, "deny", person, categories=("PSY",))
    consent(chart, "permit", person, categories=("HIV",))
    consent(chart, "deny", person, records=(Named(f"Condition/{chart['b']}"),))
    explained = {key: gate.read(officer, Explain(chart.id, person.id, record=chart[key])).cases for key in labels}
    assert {key for key, [case] in explained.items() if case.decisions[labels[key]].permit} == seen(
        person, chart
    ) & labels.keys()


def test_it_names_the_rule_the_consent_or_the_default(officer):
    chart = admit()
    partner = user("partner", chart)
    opened, closed = (
        consent(chart, effect, partner, categories=(one,)) for effect, one in (("permit", "HIV"), ("deny", "PSY"))
    )
    explanation = gate.read(officer, Explain(chart.id, partner.id))
    assert {label: decisions(explanation)[label].rule for label in ("N", "HIV", "PSY", "SEX")} == {
        "N": "role:referred",
        "HIV": f"consent:{opened.partition('-')[2]}",
        "PSY": f"consent:{closed.partition('-')[2]}",
        "SEX": "default:sensitive",
    }
    assert decisions(explanation, "claim")["N"].rule == "default:no-rule"
    assert decisions(gate.read(officer, Explain(chart.id, partner.id, purpose="HPAYMT")))["N"].rule == "default:purpose"


def test_it_is_the_same_whether_or_not_a_record_is_sensitive(officer):
    chart = admit(condition("one"))
    partner = user("partner", chart)
    consent(chart, "deny", partner, categories=("HIV",))

    def ask():
        answers = [gate.read(officer, Explain(chart.id, partner.id, record=record)) for record in ("", chart["one"])]
        return answers, [event.decided for event in events(chart)[-2:]]

    before = ask()
    chart.add(condition("one", HIV), condition("two", HIV), ward.note("note"))
    assert ask() == before


def test_another_patients_record_is_no_record_and_the_question_is_logged(officer):
    chart, other = admit(), admit(condition("one"))
    assert gate.read(officer, Explain(chart.id, officer.id, record=other["one"])) is None
    last = events(chart)[-1]
    assert (last.act, last.actor, last.released) == ("explain", officer.id, None)


@pytest.mark.parametrize("role", ["doctor", "proxy", "patient", "admin"])
def test_nobody_but_an_officer_gets_one(role):
    chart = admit()
    asker = user(role, chart)
    with pytest.raises(gate.Refused):
        gate.read(asker, Explain(chart.id, asker.id))
    assert (events(chart)[-1].act, events(chart)[-1].outcome) == ("explain", "deny")
