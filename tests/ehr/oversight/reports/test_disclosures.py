from dataclasses import replace
from datetime import date, timedelta

import pytest
from django.utils.timezone import localdate
from msgspec import structs

from audit.models import Event
from ehr import gate
from ehr.oversight.reports.disclosures import (
    DisclosureError,
    Outside,
    accountable,
    accounting,
    charts_left_out,
    record_disclosure,
    withdraw_disclosure,
)
from ehr.periods import Period
from policies.accounts.users import change_account
from policies.actors import operator
from policies.editing import versions
from tests import desks
from tests.ward import PARTNER, account_of, admit, claim, condition, seen, user


@pytest.fixture
def chart(db):
    return admit(condition("asthma"), claim("bill"))


@pytest.fixture
def officer(db):
    return user("privacy-officer", name="Ruth Adeyemi")


def subpoena(**changes):
    return structs.replace(Outside(localdate(), "County Court", "1 Court Sq", "Dates of visits", "Subpoena"), **changes)


def listed(by, chart, period=None):
    return accounting(by=by, patient=chart.id, period=period or accountable(localdate()))


def test_an_accounting_covers_the_linked_charts_whose_log_its_reader_may_see(chart, officer):
    other, patient = admit(), user("patient", chart)
    record_disclosure(by=officer, patient=other.id, disclosure=subpoena())
    desks.link(user("reception"), officer, chart.id, other.id)
    assert [(one.chart, one.disclosure) for one in listed(officer, chart)] == [(other.id, subpoena())]
    assert charts_left_out(by=officer, patient=chart.id) == []
    assert (listed(patient, chart), charts_left_out(by=patient, patient=chart.id)) == ([], [other.id])


def test_care_payment_operations_and_the_patients_own_looks_are_left_out(chart, officer):
    for role in ("doctor", "partner", "insurer", "billing", "reception", "patient", "proxy"):
        assert seen(user(role, chart), chart)
    assert listed(officer, chart) == []


def test_a_release_for_another_purpose_is_listed_under_whom_the_recipient_worked_for_then(chart, officer):
    version, policy, _ = versions.current_policy(by=officer)
    role = structs.replace(policy.roles["partner"], purposes=("TREAT", "PUBHLTH"))
    wider = structs.replace(policy, roles={**policy.roles, "partner": role})
    versions.propose(by=officer, policy=wider, base=version)
    versions.publish(by=operator(), policy=wider, base=version)
    partner = replace(user("partner", chart, name="Leila Mansour"), purpose="PUBHLTH")
    assert seen(partner, chart, ["Condition"]) and seen(partner, chart, ["Condition"])
    assert not seen(partner, chart, ["Claim"])
    change_account(by=operator(), account=account_of(partner), organisation="Another Clinic")
    [one] = listed(user("patient", chart), chart)
    assert (one.name, one.organisation, one.purpose, one.times) == ("Leila Mansour", PARTNER, "PUBHLTH", 2)
    assert one.kinds == {"clinical"}


def test_an_entry_is_sealed_listed_under_its_own_date_and_can_be_withdrawn_once(chart, officer):
    then = localdate() - timedelta(400)
    record_disclosure(by=officer, patient=chart.id, disclosure=subpoena(day=then))
    record_disclosure(by=officer, patient=chart.id, disclosure=subpoena())
    newer, older = listed(user("patient", chart), chart)
    assert (older.disclosure, older.by) == (subpoena(day=then), "Ruth Adeyemi")
    assert listed(officer, chart, Period(then, then)) == [older]
    assert not any(b"Court" in bytes(one.data) for one in Event.objects.all())
    withdraw_disclosure(by=officer, patient=chart.id, number=older.number)
    assert listed(officer, chart) == [newer]
    with pytest.raises(DisclosureError, match="withdrawn already"):
        withdraw_disclosure(by=officer, patient=chart.id, number=older.number)


@pytest.mark.parametrize(
    "fault", [{"day": date(2199, 1, 1)}, {"day": date(1990, 1, 1)}, {"purpose": " "}, {"address": "x" * 501}]
)
def test_a_faulty_entry_leaves_nothing(chart, officer, fault):
    with pytest.raises(DisclosureError):
        record_disclosure(by=officer, patient=chart.id, disclosure=subpoena(**fault))
    assert not Event.objects.filter(act="disclose").exists()


@pytest.mark.parametrize("role", ["proxy", "doctor", "verifier"])
def test_others_neither_read_nor_enter(chart, role):
    actor = user(role, chart)
    with pytest.raises(gate.Refused):
        listed(actor, chart)
    with pytest.raises(gate.Refused):
        record_disclosure(by=actor, patient=chart.id, disclosure=subpoena())


def test_six_years_back_from_a_leap_day():
    assert accountable(date(2028, 2, 29)).first == date(2022, 2, 28)
