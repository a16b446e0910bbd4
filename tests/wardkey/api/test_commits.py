import pytest

from tests.faults import database_lost
from tests.mlops.research import uploaded
from tests.ward import admit, observation
from tests.wardkey.api import test_research
from tests.wardkey.api.calling import api, issue
from tests.wardkey.api.write.test_writing import post, transaction, weight

pytestmark = pytest.mark.django_db
REASON = {"resourceType": "Parameters", "parameter": [{"name": "reason", "valueString": "Collapse"}]}
WRITES = {
    "create": ("write", 201, lambda doctor, chart, copy: doctor.post("Observation", weight(chart.id))),
    "update": ("write", 200, lambda doctor, chart, copy: doctor.put(copy | {"status": "amended"})),
    "transaction": ("write", 200, lambda doctor, chart, copy: doctor.post("", transaction(post(weight(chart.id))))),
    "break-glass": (
        "break-glass", 200, lambda doctor, chart, copy: doctor.post(f"Patient/{chart.id}/$break-glass", REASON)
    ),
    "export": ("export", 202, lambda doctor, chart, copy: doctor.get("$export", Prefer="respond-async")),
}  # fmt: skip


def sent(name, **fault):
    chart = admit(observation("weight"))
    doctor, (act, _, send) = api("doctor", chart), WRITES[name]
    copy = doctor.read("Observation", chart["weight"])
    with database_lost(act, **fault):
        return doctor, send(doctor, chart, copy)


@pytest.mark.parametrize("name", WRITES)
def test_a_committed_write_is_answered_as_one(name):
    doctor, answer = sent(name)
    assert answer.status_code == WRITES[name][1]
    if WRITES[name][0] == "write":
        place = answer.get("Location") or answer.body["entry"][0]["response"]["location"]
        assert doctor.get(place).body["status"] == ("amended" if name == "update" else "final")


@pytest.mark.parametrize("name", WRITES)
def test_a_commit_of_unknown_outcome_invites_no_retry(name):
    _, answer = sent(name, acknowledged=False)
    assert "may or may not" in issue(answer, 500)["diagnostics"] and "Retry-After" not in answer


def test_a_search_may_be_tried_again_whatever_became_of_its_commit():
    chart = admit()
    doctor = api("doctor", chart)
    with database_lost("search", acknowledged=False):
        answer = doctor.ask("POST", "Condition/_search", f"patient={chart.id}", "application/x-www-form-urlencoded")
    issue(answer, 503)


@pytest.mark.parametrize(("acknowledged", "status"), [(True, 202), (False, 500)])
def test_a_charged_research_request_is_never_answered_with_try_again(acknowledged, status):
    uploaded()
    researcher = test_research.Api("researcher")
    with database_lost("request-release", acknowledged=acknowledged):
        answer = researcher("post", "datasets/tests/releases", {"statistic": "count", "epsilon": 0.5})
    assert (answer.status_code, "Retry-After" in answer) == (status, False)
    assert not acknowledged or researcher.client.get(answer["Location"]).status_code == 200
