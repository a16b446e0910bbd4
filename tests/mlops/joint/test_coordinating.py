"""A joint statistic that this hospital asks for, and takes part in."""

import re

import pytest
from django.test import Client
from msgspec.structs import replace

from mlops.federation.peers import FederationError
from mlops.joint import coordinating, participation, status
from mlops.joint.messages import Leaving
from mlops.models import Participation, Study, StudySite
from mlops.releases import spending
from mlops.releases.statistics import sums
from policies.actors import operator
from policies.ledger import Refused
from policies.models import Spending
from tests.mlops.neighbours import Neighbour, agreed, asked, settle
from tests.mlops.research import agree, set_budget, uploaded
from tests.ward import account_of, admit, consent, user, withdraw
from tests.wardkey.api.test_research import Api
from tests.wardkey.verifier.logs import check, exported


@pytest.fixture
def researcher(db):
    uploaded("5000")
    return user("researcher")


@pytest.fixture
def others(db):
    return [Neighbour("North"), Neighbour("South")]


def cells(id_):
    return status.outcome(operator(), status.find(operator(), id_)).answer.cells


def answer(id_, others, *own):
    for one in others:
        one.call(one.share(id_, own))
    settle()


def test_the_total_is_released_and_the_researcher_pays_once_all_have_agreed(researcher, others):
    id_ = asked(researcher, "tests", by=("sex",))
    agreed(id_, others[0], officer=user("privacy-officer"))
    assert not Spending.objects.exists()
    others[1].call(others[1].offer(id_))
    settle()
    answer(id_, others, 100, -4)
    assert [(cell.key["sex"], cell.value) for cell in cells(id_)] == [("female", 202), ("male", -7)]
    assert list(Spending.objects.values_list("by", "epsilon", "stage")) == [(researcher.id, 10**9, "released")]
    assert spending.charges(researcher, "tests")[0].what == "Number of people by sex (across hospitals)"
    assert Participation.objects.values_list("state", "sealed_approval").get() == ("done", b"")
    assert not StudySite.objects.exclude(sealed_share=b"").exists()
    assert asked(user("researcher"), "tests", by=("sex",)) == id_
    statement = status.outcome(researcher, status.find(researcher, id_)).statement
    assert "North; South" in statement and check([statement.encode()]).ok and check(exported()).ok


def test_the_interval_covers_the_noise_of_every_site(researcher, others):
    agreed(id_ := asked(researcher, "tests", epsilon="0.1"), *others)
    answer(id_, others, 0)
    assert cells(id_)[0].high - cells(id_)[0].value == 53  # one site's is 30


def test_consent_is_decided_at_the_round_and_for_the_researcher(researcher, others):
    set_budget()
    agree(admit()), agree(barring := admit())
    consent(barring, "deny", researcher)
    given = agree(admit())
    participation.approve(by=operator(), id_=(id_ := asked(researcher, "medical-costs")))
    withdraw(given)
    for one in others:
        one.call(one.offer(id_))
    settle()
    answer(id_, others, 0)
    assert cells(id_)[0].value == 1


@pytest.mark.parametrize("how", ["leaves", "is late", "sends nonsense"])
def test_without_one_site_the_rest_send_the_same_draw_again_for_nothing(researcher, others, how, monkeypatch):
    draws, real = [], sums.noisy_sums
    monkeypatch.setattr(sums, "noisy_sums", lambda *given: draws.append(real(*given)) or draws[-1])
    west = Neighbour("West")
    agreed(id_ := asked(researcher, "tests", epsilon="0.001"), west, *others)
    answer(id_, others, 50)
    late = west.share(id_, [7])
    if how == "is late":
        coordinating.proceed(by=researcher, id_=id_)
    else:
        west.call(Leaving(id_, "withdrew") if how == "leaves" else replace(late, masked=b"short"))
    west.call(late)
    settle()
    answer(id_, others, 50)
    assert [[cells(id_)[0].value - 100]] == draws
    assert Spending.objects.get().epsilon == 1000
    assert west.call(open={id_: 1}).cause == "it went on without us"


def test_two_hospitals_get_no_answer_and_pay_nothing(researcher):
    north = Neighbour("North")
    with pytest.raises(FederationError, match="needs 3 hospitals"):
        asked(researcher, "tests")
    south = Neighbour("South")
    agreed(id_ := asked(researcher, "tests"), north)
    with pytest.raises(FederationError, match="fewer than 3"):
        coordinating.proceed(by=researcher, id_=id_)
    south.call(Leaving(id_, "declined"))
    settle()
    found = status.find(researcher, id_)
    assert (found.state, found.part, found.cause) == (
        "failed",
        "ended",
        "South did not take part, and it needs 3 hospitals",
    )
    assert not Spending.objects.exists() and asked(researcher, "tests") != id_


def test_a_deadline_ends_the_wait_for_officers(researcher, others):
    Neighbour("West")
    agreed(id_ := asked(researcher, "tests"), *others)
    Study.objects.update(due=0)
    coordinating.schedule()
    settle()
    answer(id_, others, 1)
    assert cells(id_)[0].value == 5 and ("West", "absent") in status.find(researcher, id_).sites


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"statistic": "median", "column": "age"}, "and not median"), ({"epsilon": "5001"}, "costs more than")],
)
def test_what_cannot_be_answered_is_refused_at_once(researcher, others, options, cause):
    with pytest.raises(FederationError, match=cause):
        asked(researcher, "tests", **options)
    assert not Study.objects.exists()


def test_only_an_officer_approves_and_only_they_or_the_asker_cancel(researcher, others):
    id_ = asked(researcher, "tests")
    for refused in (participation.approve, participation.decline):
        with pytest.raises(Refused):
            refused(by=researcher, id_=id_)
    with pytest.raises(Refused, match="someone else's"):
        coordinating.cancel(by=user("researcher"), id_=id_)
    coordinating.cancel(by=researcher, id_=id_)
    assert others[0].call(open={id_: 0}).cause == "it was cancelled"


def test_the_api_asks_approves_and_answers(researcher, others):
    asker, officer = Api("researcher"), Api("privacy-officer")
    question = {"statistic": "proportion", "column": "sex=male", "epsilon": 1000, "sites": ["north", "South"]}
    route = asker("post", "datasets/tests/joint", question)["Location"].removeprefix("/api/research/")
    settle()
    assert [one["part"] for one in officer("get", "joint").json()["joint"]] == ["invited"]
    assert [asker("get", f"{route}/csv").status_code, asker("post", route, {"approve": True}).status_code] == [409, 403]
    assert officer("post", route, {"approve": True}).status_code == 204
    for one in others:
        one.call(one.offer(id_ := route.removeprefix("joint/")))
    settle()
    answer(id_, others, 4, 0)
    assert asker("get", route).json()["cells"][0]["value"] == pytest.approx(1 / 11, abs=0.001)
    assert "cells" not in officer("get", route).json()
    assert asker("get", f"{route}/plot").status_code == 200


def test_a_preview_passes_on_only_the_hospitals_that_were_ticked(researcher, others):
    (asker := Client()).force_login(account_of(researcher))
    for keys, button in (([], "Spend ε"), ([one.key for one in others], "Ask these hospitals")):
        page = asker.post("/research/datasets/tests/", {"statistic": "count", "epsilon": "1", "sites": keys}).text
        assert re.findall(r'type="hidden" name="sites" value="(.*?)"', page) == keys and button in page


def test_the_portal_asks_approves_and_answers(researcher, others):
    (asker := Client()).force_login(account_of(researcher))
    (officer := Client()).force_login(account_of(user("privacy-officer")))
    sent = {"statistic": "count", "epsilon": "1000", "sites": [one.key for one in others], "reason": "<b>Audit"}
    assert "Ask these hospitals" in asker.post("/research/datasets/tests/", sent).text
    url = asker.post("/research/datasets/tests/", sent | {"spend": ""}).url
    settle()
    assert url in officer.get("/budgets/").text and "&lt;b&gt;Audit" in officer.get(url).text
    assert officer.post(url, {"step": "approve", "dataset": "tests"}).url == url
    for one in others:
        one.call(one.offer(id_ := Study.objects.get().id))
    settle()
    answer(id_, others, 2000)
    assert ">4003<" in asker.get(url).text and ">4003<" not in officer.get(url).text
