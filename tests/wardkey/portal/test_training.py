"""From a researcher's plan to a doctor's assessment, by pages and by the API."""

import json
import re

from django.test import Client

from mlops.federation import peers
from mlops.training.protocol.turns import Point
from policies.actors import operator
from policies.models import Account
from policies.oauth.tokens import issue_token
from tests.mlops import research, runs
from wardkey.portal.training import wording


def test_a_plan_is_sent_approved_watched_and_its_model_approved(hospital, client_of):
    research.set_budget()
    researcher, officer = client_of("researcher"), client_of("privacy-officer")
    plan = {"name": "cost", "target": "charges", "epsilon": 2, "rounds": 2}
    plan[peers.identity().key] = "trains"
    start = "/models/train/?dataset=medical-costs"
    assert "also be protected" in researcher.post(start, plan | {"protect": "charges"}).text
    run = researcher.post(start, plan)["Location"]
    runs.settle()
    researcher.post(run, {"dataset": "medical-costs"})
    page = officer.get(run).text
    assert "aggregation hides nothing" in page
    assert "Approve the plan" in page
    assert f"asked for by {Account.objects.get(username='researcher').display_name}, " in page
    officer.post(run, {"dataset": "medical-costs"})
    runs.settle(until=lambda: "Round 2 of 2" in researcher.get(run).text)
    under_way = researcher.get(run)
    assert "Refresh" in under_way
    assert "Mean loss" in under_way.text
    runs.settle()
    card = re.search(r"/models/cards/\w+/", researcher.get(run).text)[0]
    assert "Too few rows" in officer.get(card).text
    assert "Too few rows" not in researcher.get(card).text
    assert researcher.post(card, {"approve": ""}).status_code == 404
    assert "What each input does" in researcher.get(card).text
    assert "Not for charts" in officer.post(card, {"approve": ""}, follow=True).text  # too few patients to score it
    risk = f"/patients/{hospital.patients['showcase']}/risk/"
    scored = runs.shelved("medical-costs", "charges", approve=False)
    assert ", version 1" not in client_of("doctor").get(risk).text
    officer.post(f"/models/cards/{scored.id}/", {"approve": ""})
    link = re.search(rf"{risk}\w+/", client_of("doctor").get(risk).text)[0]
    saved = client_of("doctor").post(link, {"key": "0" * 16, "run": ""}, follow=True)
    assert "Decision support, not a diagnosis. Missing inputs: " in saved.text


def test_the_loss_caption_claims_progress_only_beyond_the_noise():
    def caption(margin):
        return wording.loss_trend([Point(n + 1, 0.7 - n / 20, 3, margin) for n in range(9)])

    assert caption(0.5).endswith("noise of about ±0.5. The noise hides whether it fell.")
    assert "fell from 0.65 to 0.35, which is more than the noise" in caption(0.1)
    assert "shows no trend" in caption(None)


def test_figures_have_few_digits_and_a_year_has_no_comma():
    assert [wording.amount(one) for one in (13270.4222651, 0.1 + 0.2, -0.0, 100)] == ["13,300", "0.3", "0", "100"]
    assert [wording.value(one) for one in (2020.0, 7.38125, 25000.4)] == ["2020", "7.38", "25,000"]


def test_the_api_starts_approves_and_cancels_a_run_for_those_who_may(hospital):
    def api(user, method, route, body=None):
        token = issue_token(by=operator(), account=Account.objects.get(username=user))
        bearer = {"Authorization": f"Bearer {token}"}
        return Client().generic(method, f"/api/research/{route}", json.dumps(body), "application/json", headers=bearer)

    runs.upload_markers(count=4)
    order = {"name": "screen", "dataset": "markers", "settings": {"target": "ill"}}
    assert api("doctor", "POST", "runs", order).status_code == 403
    assert "rounds" in api("researcher", "POST", "runs", order | {"settings": {"target": "ill", "rounds": 0}}).text
    run = f"runs/{api('researcher', 'POST', 'runs', order).json()['id']}"
    runs.settle()
    assert api("researcher", "POST", run, {"approve": True}).status_code == 403
    assert api("privacy-officer", "POST", run, {"approve": True}).json()["part"] == "joined"
    assert api("researcher", "DELETE", run).json()["state"] == "cancelled"
    model = runs.shelved(approve=False)
    assert api("privacy-officer", "POST", "models/screen@1", {"approve": True}).json()["state"] == "approved"
    assert [one["weights"] for one in api("researcher", "GET", "models").json()["models"]] == [model.card.weights]
    assert [api("researcher", "GET", route).status_code for route in ("runs/%00", "models/none")] == [404, 404]
