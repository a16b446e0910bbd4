"""A site's own safeguards: its officer, its budget, its patients' consent and its log."""

import os
from datetime import date

import numpy as np
import pytest
from django.utils.timezone import localdate
from msgspec.structs import replace

from audit.models import Event
from ehr import gate
from ehr.importers.importer import import_records
from ehr.oversight import research_log
from ehr.oversight.access_log import LogQuery, read_log
from ehr.oversight.reports import disclosures
from mlops.datasets import catalogue
from mlops.datasets.schema import Column, DatasetError
from mlops.federation import peers
from mlops.federation.signing import Identity
from mlops.federation.terms import ProtocolError
from mlops.modelling.recipe import make_recipe, mismatch
from mlops.models import Participation
from mlops.registry import registered
from mlops.releases import spending
from mlops.training import coordinating, local, participation, run_status
from mlops.training.charges import SITE
from mlops.training.protocol import coordinator, site
from mlops.training.protocol.plan import Site, new_plan
from policies.actors import operator
from policies.ledger import Refused
from policies.models import Account, Spending
from privacy.dp.cost import DELTA, EPSILON
from tests.mlops import research, runs
from tests.ward import admit, user, withdraw
from wardkey.demo import synthetic


@pytest.fixture
def markers(db):
    runs.upload_markers()


def charges():
    return sorted(Spending.objects.values_list("epsilon", "stage"))


def acts(name):
    return Event.objects.filter(act=name).count()


def answered(run):
    return Participation.objects.get(id=run).answered


def test_nothing_moves_until_an_officer_approves_and_then_the_stages_cost_the_plans_epsilon(markers):
    researcher, officer = user("researcher"), user("privacy-officer")
    run = runs.proposed(by=researcher)
    with pytest.raises(Refused):
        participation.approve(by=researcher, run=run)
    runs.settle()
    assert (charges(), answered(run)) == ([], 0)
    participation.approve(by=officer, run=run)
    runs.settle()
    assert run_status.find(researcher, run).state == "done"
    assert (sum(epsilon for epsilon, _ in charges()), [stage for _, stage in charges()]) == (
        3 * EPSILON,
        ["released"] * 3,
    )
    assert sum(Spending.objects.values_list("delta", flat=True)) == DELTA // 10**5
    assert acts("answer-round") == 4  # the survey, two rounds and the evaluation
    model = registered.find(researcher, "screen")
    assert registered.findings(officer, model).membership
    with pytest.raises(Refused):
        registered.findings(researcher, model)
    with pytest.raises(DatasetError, match="uploaded table"):
        registered.review(by=officer, model=model, approve=True)


def test_a_job_that_is_repeated_answers_no_turn_twice(markers):
    participation.approve(by=operator(), run=(run := runs.proposed()))
    runs.settle(until=lambda: answered(run) == 2)
    before = Participation.objects.values().get()
    participation.answer_turn(SITE, None, run)
    assert Participation.objects.values().get() == before
    assert acts("answer-round") == 2


def test_a_budget_that_falls_short_stops_the_approval_or_the_first_turn(markers):
    with pytest.raises(DatasetError, match=r"costs epsilon 11 .* has 10 "):
        participation.approve(by=operator(), run=runs.proposed(epsilon=11))
    participation.approve(by=operator(), run=(run := runs.proposed()))
    research.set_budget("markers", "1")
    runs.settle()
    ended = run_status.find(operator(), run)
    assert (ended.state, charges(), acts("answer-round")) == ("failed", [], 0)
    assert "the budget of markers has 1 and" in ended.cause


def test_only_its_starter_or_an_officer_cancels_and_only_the_stages_reached_are_paid_for(markers):
    starter = user("researcher")
    participation.approve(by=operator(), run=(run := runs.proposed(by=starter)))
    runs.settle(until=lambda: answered(run) == 1)
    with pytest.raises(Refused):
        coordinating.cancel(by=user("researcher"), run=run)
    coordinating.cancel(by=starter, run=run)
    runs.settle()
    ended = run_status.find(starter, run)
    ((epsilon, stage),) = charges()
    assert (ended.state, ended.part, answered(run), stage) == ("cancelled", "ended", 1, "charged")
    assert 0.5 * EPSILON < epsilon < EPSILON


def test_a_run_is_booked_to_its_researcher_and_cannot_pass_their_share(markers):
    researcher, colleague = user("researcher"), user("researcher")
    spending.set_budget(by=operator(), name="markers", epsilon=None, delta=None, share=4 * EPSILON, unreviewed=None)
    runs.trained(by=researcher)
    name = Account.objects.get(id=researcher.id).display_name
    assert {one.by for one in spending.charges(operator(), "markers")} == {name}
    with pytest.raises(DatasetError, match="has 1 and"):
        participation.approve(by=operator(), run=runs.proposed(by=researcher))
    participation.approve(by=operator(), run=runs.proposed(by=colleague))


def test_another_hospitals_runs_are_held_to_one_share(markers):
    us, other = Site(peers.identity().key, "Us"), Site(Identity(os.urandom(32)).key, "What it calls itself")
    peers.introduce(by=operator(), name="North", key=other.key)
    spending.set_budget(by=operator(), name="markers", epsilon=None, delta=None, share=2 * EPSILON, unreviewed=None)
    recipe = make_recipe(catalogue.find(operator(), "markers").schema, {"target": "ill"})
    participation.receive_plan(other.key, plan := new_plan("m", "markers", recipe, other, [us], researcher="Ada Byron"))
    assert run_status.find(operator(), plan.id).asked_by == "Ada Byron, North"
    with pytest.raises(DatasetError, match="has 2 and"):
        participation.approve(by=operator(), run=plan.id)


def test_a_column_that_the_plan_leaves_out_need_not_be_the_same_at_each_hospital(markers):
    here = catalogue.find(operator(), "markers")
    wider = replace(here.schema, columns=(*here.schema.columns, Column("district", "category", categories=("a", "b"))))
    assert "no column 'district'" in mismatch(make_recipe(wider, {"target": "ill"}), here.schema)
    us, recipe = Site(peers.identity().key, "Us"), make_recipe(wider, {"target": "ill", "without": ["district"]})
    participation.receive_plan(us.key, plan := new_plan("m", "markers", recipe, us, [us]))
    participation.approve(by=operator(), run=plan.id)
    memory = site.join(plan, peers.identity())
    turn = coordinator.begin(plan, [memory.offer], 0).turn
    assert local.answer(operator(), plan, here, memory, turn, "")[1].size == pytest.approx(270, abs=80)


def test_a_patients_log_and_accounting_name_the_researcher(db):
    research.set_budget()
    research.agree(chart := admit(research.swab("swab")), training=True)
    researcher, officer = user("researcher"), user("privacy-officer")
    account = Account.objects.get(id=researcher.id)
    account.rename("Ada Byron")
    runs.trained("covid-blood-tests", by=researcher, target="covid")
    (entry,) = disclosures.accounting(by=officer, patient=chart.id, period=disclosures.accountable(localdate()))
    (use,) = (one for one in read_log(officer, chart.id, LogQuery("all")).entries if one.act == "read-cohort")
    assert {(one.name, one.organisation) for one in (entry, use)} == {("Ada Byron", peers.ourselves().name)}


def test_a_run_that_an_earlier_version_planned_ends_with_that_cause(markers, monkeypatch):
    run = runs.proposed()
    monkeypatch.setattr("mlops.training.protocol.plan._format_for", lambda recipe: 4)
    with pytest.raises(DatasetError, match="earlier version"):
        participation.approve(by=operator(), run=run)
    coordinating.wake(run)
    runs.settle()
    assert "earlier version" in run_status.find(operator(), run).cause


def test_a_plan_without_noise_or_with_unknown_sites_is_not_taken_up(markers):
    us = Site(peers.identity().key, "Us")
    other, puppet = (Site(Identity(os.urandom(32)).key, name) for name in ("Other", "Puppet"))
    peers.introduce(by=operator(), name=other.name, key=other.key)
    schema = catalogue.find(operator(), "markers").schema
    noisy, exact = (make_recipe(schema, {"target": "ill", "epsilon": epsilon}) for epsilon in (3, None))
    plan = new_plan("m", "markers", noisy, other, [us, other, puppet])
    for wrong in (
        new_plan("m", "markers", exact, other, [us]),
        replace(plan, coordinator=puppet),
        replace(plan, name="?"),
    ):
        with pytest.raises(ProtocolError):
            participation.receive_plan(other.key, wrong)
    participation.receive_plan(other.key, plan)
    with pytest.raises(DatasetError, match="not been introduced to Puppet"):
        participation.approve(by=operator(), run=plan.id)
    with pytest.raises(DatasetError, match="always adds noise"):
        runs.proposed(epsilon=None)


def test_fine_tuning_makes_the_next_version_and_adds_up_epsilon(markers):
    first = runs.trained(network="compact")
    second = runs.trained(parent="screen@1", epsilon=1, learning_rate=1e-6)
    assert (second.label, second.card.plan.as_parent.epsilon) == ("screen@2", 4)
    before, after = (local.load(one.card, one.package).named()["layer0.weight"] for one in (first, second))
    assert after == pytest.approx(before, abs=1e-3)
    with pytest.raises(DatasetError, match="must keep its network"):
        runs.proposed(parent="screen", network="linear")


def test_each_turn_reads_those_who_consent_to_training_then_and_a_patient_sees_one_use(db, monkeypatch):
    research.set_budget()
    staying, leaving, counted_only, unasked = (admit(research.swab("swab")) for _ in range(4))
    research.agree(staying, training=True), research.agree(counted_only)
    consent, sizes, read = research.agree(leaving, training=True), [], gate.Cohort.run
    monkeypatch.setattr(gate.Cohort, "run", lambda *a, **k: (rows := read(*a, **k), sizes.append(len(rows)))[0])
    participation.approve(by=operator(), run=(run := runs.proposed("covid-blood-tests", target="covid")))
    runs.settle(until=lambda: answered(run) == 2)
    withdraw(consent)
    runs.settle()
    assert sizes == [2, 2, 1, 1, 1]
    charts = (staying, leaving, counted_only, unasked)
    assert [len(list(research_log.uses(one.id, research_log.candidates(one.id)))) for one in charts] == [1, 1, 0, 0]


def test_a_run_on_the_demos_records_protects_and_audits_age_sex_and_ethnicity(db):
    def trimmed(bundle):
        patient, *rest = bundle["entry"]
        claims = [one for one in rest if one["resource"]["resourceType"] == "Claim"]
        weighings = [one for one in rest if "39156-5" in str(one["resource"].get("code"))]
        return bundle | {"entry": [patient, *claims[-1:], *weighings[-1:]]}

    research.set_budget()
    everyone = [chart.bundle for chart in synthetic.charts(320, today=date(2025, 1, 1))]
    hispanic_first = sorted(everyone, key=lambda bundle: "2135-2" not in str(bundle["entry"][0]))
    bundles = list(map(trimmed, hispanic_first[:120]))  # enough of each group to audit, in few charts
    for patient in import_records(operator(), [synthetic.directory(), *bundles]).patients:
        research.agree(patient, training=True)
    protected = ["age", "sex", "ethnicity"]
    model = runs.trained("medical-costs", target="charges", protect=protected)
    findings = registered.findings(operator(), model)
    assert [leak.column for leak in findings.leaks] == protected, findings.gaps
    assert all(len(leak.layers) == 2 and leak.margin < 0.25 for leak in findings.leaks)
    assert {one.name for one in model.card.plan.recipe.inputs}.isdisjoint(protected)
    assert np.linalg.matrix_rank(local.load(model.card, model.package).eraser, 1e-4) < model.card.plan.recipe.width
