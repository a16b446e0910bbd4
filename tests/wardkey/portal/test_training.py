"""From a researcher's plan to a doctor's assessment, by pages and by the API."""

import json
import re

from django.test import Client

from mlops.federation import peers
from policies.actors import operator
from policies.models import Account
from policies.oauth.tokens import issue_token
from tests.mlops import research, runs


def test_a_plan_is_sent_approved_watched_and_its_model_approved(hospital, client_of):
    research.set_budget()
    researcher, officer = client_of("researcher"), client_of("privacy-officer")
    plan = {"name": "cost", "target": "charges", "network": "linear", "epsilon": 2, "rounds": 2}
    plan[peers.identity().key] = "trains"
    start = "/models/train/?dataset=medical-costs"
    assert "also be protected" in researcher.post(start, plan | {"protect": "charges"}).text
    run = researcher.post(start, plan)["Location"]
    runs.settle()
    researcher.post(run, {"dataset": "medical-costs"})
    page = officer.get(run).text
    assert "aggregation hides nothing" in page
    assert "Approve the plan" in page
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
    risk = f"/patients/{hospital.patients['showcase']}/risk/"
    assert "cost, version 1" not in client_of("doctor").get(risk).text
    officer.post(card, {"approve": ""})
    link = re.search(rf"{risk}\w+/", client_of("doctor").get(risk).text)[0]
    saved = client_of("doctor").post(link, {"key": "0" * 16, "run": ""}, follow=True)
    assert "Decision support, not a diagnosis. Missing inputs: " in saved.text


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
