"""What a recipient must heed travels on each record, by every way out."""

import pytest
from django.test import Client

from ehr.redaction.obligations import NOTICE
from tests.ward import ALCOHOLISM, HIV, SENSITIVE, account_of, admit, allergy, condition, consent, note, read, user
from tests.wardkey.api.calling import api
from tests.wardkey.api.exporting import download, exported

pytestmark = pytest.mark.django_db

RESTRICTED = {"R", "NORDSCLCD", "NOREUSE", "TREAT", "REDACTED"}
PART_2 = RESTRICTED | {"42CFRPart2", NOTICE["code"]}


def codes(resource):
    listed = [label["code"] for label in resource["meta"]["security"]]
    assert len(listed) == len(set(listed))
    return set(listed)


@pytest.fixture
def chart():
    came_with = {"security": [{"code": "NOREUSE"}]}
    return admit(condition("asthma"), condition("hiv", HIV), condition("drink", ALCOHOLISM, meta=came_with), note("n"))


def test_a_consented_disclosure_carries_its_terms_in_a_search_and_in_an_export(chart):
    partner = api("partner", chart)
    consent(chart, "permit", partner.actor, categories=tuple(SENSITIVE))
    expected = [{"N", "REDACTED"}, RESTRICTED | {"HIV"}, PART_2 | {"ETH"}, PART_2 | {"unlabelled"}]
    searched = partner.found("Condition") + partner.found("DocumentReference")
    for records in searched, download(partner, exported(partner, "$export?_type=Condition,DocumentReference")):
        assert sorted(map(codes, records), key=sorted) == sorted(expected, key=sorted)


@pytest.mark.parametrize("role", ["doctor", "patient"])
def test_nothing_is_disclosed_to_the_hospitals_own_staff_or_to_the_patient(role, chart):
    assert NOTICE["code"] not in codes(read(user(role, chart), chart, "Condition", "drink"))


def test_the_notice_gives_no_hidden_label_away():
    chart = admit(allergy("a", code=ALCOHOLISM))
    assert "ETH" in codes(read(user("doctor", chart), chart, "AllergyIntolerance", "a"))
    assert codes(read(user("partner", chart), chart, "AllergyIntolerance", "a")) == {"N", "REDACTED"}


def test_a_page_that_shows_such_a_record_has_the_notice(chart):
    partner, browser = user("partner", chart), Client()
    browser.force_login(account_of(partner))
    assert NOTICE["display"] not in browser.get(f"/patients/{chart.id}/problems/").text
    consent(chart, "permit", partner, categories=("ETH",))
    assert NOTICE["display"] in browser.get(f"/patients/{chart.id}/problems/").text
