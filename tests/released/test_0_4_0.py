"""The feed, rota, app, model and joint statistic that 0.4.0 left go on working after the upgrade."""

import io
import json

import pytest
from django.test import override_settings

from ehr import gate
from ehr.feeds import failures
from ehr.feeds.models import Failure
from mlops.datasets.reader import read_table
from mlops.datasets.schema import read_schema
from mlops.joint import status
from mlops.modelling.model import Model
from mlops.registry import registered
from policies import clock
from policies.actors import Actor
from tests import stays
from tests.apps import Browser, api_of
from tests.ehr.importers.hl7v2.feeding import Interface, chart_of, values
from tests.ehr.importers.hl7v2.messages import adt, message, obr, obx, pid
from tests.mlops.runs import FIELDS
from tests.released.frozen import V0_4_0
from tests.released.opening import actor
from tests.wardkey.backup.operating import wardkey

LEFT = V0_4_0.manifest
ROWS = b"marker,ill\n-2,no\n0.5,yes\n3,yes\n"  # of which the manifest has the predictions


def upgrade_and_go_on():
    clock.now = lambda: LEFT["ended"] + 60_000
    wardkey("init")
    return {"feed": _feed(), "app": _app(), "research": _research(), "problems": stays.replay_problems()}


def _feed():
    nurse, feed = Actor(LEFT["feed"]["nurse"], "test"), Interface(admits=True)
    found = {"waiting": [failures.content_of(one).decode() for one in Failure.objects.all()]}
    found["on the ward"] = gate.permissions(nurse, chart_of()).can("search", "clinical")
    feed.send(LEFT["feed"]["sent"][1], message("ORU^R01", 11, pid("1002"), obr("F2"), obx("4.1"), _10="today"))
    found["results"] = values()
    feed.send(adt("A11", 12).replace("|M", "|today-", 1))
    found["after a cancellation"] = gate.permissions(nurse, chart_of()).can("search", "clinical")
    return found | {"patient": chart_of()}


@override_settings(ALLOWED_HOSTS=["testserver"])
def _app():
    tokens = Browser().post("/oauth/token", {"grant_type": "refresh_token", **LEFT["app"]}).json()
    return [one["id"] for one in api_of(tokens).found("Patient")] == [tokens["patient"]]


def _research():
    researcher, trained = actor(V0_4_0, "researcher"), registered.by_id(LEFT["model"]["run"])
    table, _ = read_table(io.BytesIO(ROWS), read_schema(json.dumps({"fields": FIELDS}).encode()))
    predictions = Model.load(trained.card.plan.recipe, trained.package.weights).predict(table.rows).tolist()
    return status.outcome(researcher, status.find(researcher, LEFT["joint"]["id"])).answer.cells[0].value, predictions


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return V0_4_0.home(tmp_path_factory.mktemp("0.4.0") / "home").call(upgrade_and_go_on)


def test_the_feed_remembers_its_stay_its_merge_its_results_and_its_failed_message(found):
    assert found["feed"] == {
        "waiting": [LEFT["feed"]["failed"]],
        "on the ward": True,
        "results": [["4.1", "final"], ["6.9", "final"]],
        "after a cancellation": False,
        "patient": LEFT["feed"]["patient"],
    }


def test_the_app_refreshes_its_token_and_reads(found):
    assert found["app"]


def test_the_joint_statistic_and_the_model_give_what_they_did(found):
    assert found["research"] == [LEFT["joint"]["counted"], pytest.approx(LEFT["model"]["predictions"], abs=1e-5)]


def test_the_log_replays(found):
    assert found["problems"] == ""
