"""A notification commits with its act, and reaches its recipient alone."""

import pytest

from ehr import notifications
from ehr.models import Notification
from ehr.notifications import Link, in_role, notify, own_accounts, read_notifications, unread_count
from policies import ledger
from policies.accounts.users import change_account
from policies.actors import operator
from privacy.keys.cipher import Unreadable
from tests.ward import account_of, admit, user

pytestmark = pytest.mark.django_db


def tell(*actors, text="A claim was denied."):
    with ledger.organisation(operator()) as home:
        notify(home, [one.id for one in actors], text, Link("home"))


def test_it_is_new_until_its_recipient_has_read_it():
    one, other = user("billing"), user("billing")
    tell(one, other)
    assert [(notice.text, notice.link, notice.new) for notice in read_notifications(by=one)] == [
        ("A claim was denied.", Link("home"), True)
    ]
    assert (unread_count(one.id), unread_count(other.id)) == (0, 1)
    assert not read_notifications(by=one)[0].new


def test_a_refused_act_tells_nobody():
    clerk = user("billing")
    with pytest.raises(ledger.Refused), ledger.organisation(user("nurse")) as home:
        notify(home, [clerk.id], "An account was added.")
        home.record("administer")
    assert unread_count(clerk.id) == 0


def test_a_role_is_its_active_people_in_every_organisation():
    one, two, left = user("pharmacist", org="One"), user("pharmacist", org="Two"), user("pharmacist", org="One")
    change_account(by=operator(), account=account_of(left), active=False)
    assert set(in_role("pharmacist")) == {one.id, two.id}


def test_a_patients_own_accounts_leave_out_proxies():
    chart = admit()
    patient, _ = user("patient", chart), user("proxy", chart)
    assert own_accounts(ledger.unlocked(operator(), chart.id)[chart.id]) == [patient.id]


def test_a_row_cannot_be_handed_to_another_account():
    one, other = user("billing"), user("nurse")
    tell(one)
    Notification.objects.filter(account=one.id).update(account=other.id)
    with pytest.raises(Unreadable):
        read_notifications(by=other)


def test_only_the_page_that_was_shown_stops_being_new(monkeypatch):
    monkeypatch.setattr(notifications, "PAGE", 2)
    clerk = user("billing")
    for text in "abc":
        tell(clerk, text=text)
    first = read_notifications(by=clerk)
    assert ([one.text for one in first], unread_count(clerk.id)) == (["c", "b"], 1)
    assert [one.text for one in read_notifications(by=clerk, before=first[-1].id)] == ["a"]
