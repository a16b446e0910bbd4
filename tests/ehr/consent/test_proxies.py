"""A proxy's access always ends, holds only what the patient opened, and begins with a code that works once."""

from datetime import date, timedelta

import pytest
from django.utils.timezone import localdate

from ehr import gate
from ehr.consent import proxies
from ehr.consent.proxies import ProxyError, Terms, end_proxy, invite_proxy, limit_for, name_proxy, renew_invitation
from ehr.consent.recording import active_consents
from ehr.notifications import read_notifications
from ehr.periods import midnight
from policies import clock
from policies.accounts import invitations
from policies.accounts.invitations import InvitationError, find_proxy, proxy_number, redeem
from policies.accounts.users import AccountError, reset_password
from policies.actors import Actor, operator
from policies.models import Account, Invitation
from tests import ward
from tests.ward import account_of, admit, condition, seen, user

TODAY, DAY, PASSWORD = localdate(), 86_400_000, "a long synthetic passphrase"
SOON = Terms(until=TODAY + timedelta(days=30))


@pytest.fixture
def chart(db):
    return admit(condition("asthma"), condition("baby", ward.PREGNANCY), condition("low", ward.DEPRESSION))


@pytest.fixture
def me(chart):
    return user("patient", chart)


@pytest.fixture
def invited(chart, me):
    return invite_proxy(by=me, patient=chart.id, name="Maud Quennell", terms=SOON)


def days_later(monkeypatch, days):
    then = clock.now() + days * DAY
    monkeypatch.setattr(clock, "now", lambda: then)


def test_a_proxy_gets_a_sensitive_category_only_while_it_is_opened(chart, me, invited):
    mum = Actor(invited.account.id, "test")
    assert seen(mum, chart) == {"p", "asthma"}
    name_proxy(by=me, patient=chart.id, account=invited.account, terms=Terms(until=SOON.until, opened=["PSY"]))
    assert seen(mum, chart) == {"p", "asthma", "low"}
    ward.consent(chart, "permit", categories=("SEX", "PSY"))  # for everyone: the proxy's own terms still hold
    assert seen(mum, chart) == {"p", "asthma", "low"}
    name_proxy(by=me, patient=chart.id, account=invited.account, terms=SOON)
    assert seen(mum, chart) == {"p", "asthma"}


def test_ending_a_proxy_ends_their_access_and_their_terms(chart, me, invited):
    end_proxy(by=me, patient=chart.id, account=invited.account)
    assert seen(Actor(invited.account.id, "test"), chart) == set()
    assert active_consents(me, chart.id) == []


@pytest.mark.parametrize(("days", "expected"), [(30, {"p", "asthma"}), (31, set())])
def test_access_lasts_through_its_last_day_and_no_longer(chart, invited, monkeypatch, days, expected):
    monkeypatch.setattr(clock, "now", lambda: midnight(TODAY + timedelta(days)) + DAY - 1)
    assert seen(Actor(invited.account.id, "test"), chart) == expected


@pytest.mark.parametrize(
    ("born", "last_day", "minor"),
    [
        ("2010-06-15", date(2028, 6, 14), True),
        ("2008-02-29", date(2026, 2, 27), True),
        ("2010", date(2027, 12, 31), True),
        ("2007-03-02", date(2025, 3, 1), True),
        ("2007-03-01", date(2035, 3, 1), False),
        ("", date(2035, 3, 1), False),
        ("9999-12-31", date(2035, 3, 1), False),
    ],
)
def test_a_childs_proxy_ends_before_they_come_of_age(monkeypatch, born, last_day, minor):
    monkeypatch.setattr(proxies, "localdate", lambda: date(2025, 3, 1))
    assert limit_for({"birthDate": born}) == (last_day, minor)


def test_not_even_the_officer_names_a_proxy_past_coming_of_age(db):
    child, officer = admit(birthDate=f"{TODAY.year - 16}-01-01"), user("privacy-officer")
    for until, cause in ((date(TODAY.year + 2, 1, 1), "comes of age"), (TODAY - timedelta(days=1), "has passed")):
        with pytest.raises(ProxyError, match=cause):
            invite_proxy(by=officer, patient=child.id, name="Maud", terms=Terms(until=until))
    assert not Account.objects.filter(role="proxy").exists()


def test_the_patient_is_told_when_the_hospital_names_a_proxy(chart, me):
    invite_proxy(by=user("privacy-officer"), patient=chart.id, name="Maud", terms=SOON)
    assert ["named a proxy" in notice.text for notice in read_notifications(by=me)] == [True]


@pytest.mark.parametrize("role", ["proxy", "doctor", "reception", "patient"])
def test_nobody_else_names_ends_or_invites_a_proxy(chart, invited, role):
    other, about = user(role, admit() if role == "patient" else chart), {"patient": chart.id}
    for attempt in (
        lambda: invite_proxy(by=other, **about, name="Accomplice", terms=SOON),
        lambda: name_proxy(by=other, **about, account=invited.account, terms=SOON),
        lambda: end_proxy(by=other, **about, account=invited.account),
        lambda: renew_invitation(by=other, **about, account=invited.account),
    ):
        with pytest.raises(gate.Refused):
            attempt()
        assert ward.events(chart)[-1].outcome == "deny"


def test_only_a_proxys_account_is_named_and_only_so_many(chart, me, invited, monkeypatch):
    with pytest.raises(ProxyError, match="Only an active proxy"):
        name_proxy(by=me, patient=chart.id, account=account_of(user("nurse")), terms=SOON)
    with pytest.raises(ProxyError, match="a proxy already"):
        invite_proxy(by=me, patient=chart.id, name="maud quennell", terms=SOON)
    monkeypatch.setattr(proxies, "MOST_PROXIES", 1)
    with pytest.raises(ProxyError, match="at a time"):
        name_proxy(by=me, patient=chart.id, account=account_of(user("proxy")), terms=SOON)
    assert len(active_consents(me, chart.id)) == 1
    name_proxy(by=me, patient=chart.id, account=invited.account, terms=Terms(until=TODAY + timedelta(days=2)))


def test_a_code_works_once_however_it_is_typed_and_is_not_stored(invited):
    assert not invited.account.has_usable_password()
    assert invited.code not in str(Invitation.objects.values())
    account = redeem(code=invited.code.lower().replace("-", " "), username="Maud", password=PASSWORD)
    assert (account.id, account.username, account.check_password(PASSWORD)) == (invited.account.id, "maud", True)
    with pytest.raises(InvitationError):
        redeem(code=invited.code, username="thief", password=PASSWORD)


def test_a_bad_user_name_leaves_the_code_good(invited):
    user("nurse", username="taken")
    for name in ("taken", "proxy-999999", "two words"):
        with pytest.raises(AccountError, match="user name"):
            redeem(code=invited.code, username=name, password=PASSWORD)
    assert redeem(code=invited.code, username="maud", password=PASSWORD)


def test_a_code_runs_out_and_a_new_one_replaces_it(chart, me, invited, monkeypatch):
    days_later(monkeypatch, invitations.DAYS + 1)
    with pytest.raises(InvitationError):
        redeem(code=invited.code, username="maud", password=PASSWORD)
    code = renew_invitation(by=me, patient=chart.id, account=invited.account)
    with pytest.raises(InvitationError):
        redeem(code=invited.code, username="maud", password=PASSWORD)
    assert redeem(code=code, username="maud", password=PASSWORD)


def test_no_patient_gets_a_code_for_an_account_in_use_or_for_anothers_proxy(chart, me, invited):
    sibling = admit()
    with pytest.raises(gate.Refused):
        renew_invitation(by=user("patient", sibling), patient=sibling.id, account=invited.account)
    reset_password(by=operator(), account=invited.account, password=PASSWORD)
    with pytest.raises(gate.Refused):
        renew_invitation(by=me, patient=chart.id, account=invited.account)
    with pytest.raises(InvitationError):
        redeem(code=invited.code, username="thief", password=PASSWORD)


def test_one_account_acts_for_several_children_each_on_their_own_terms(chart, invited):
    mum = redeem(code=invited.code, username="maud", password=PASSWORD)
    assert find_proxy("maud", "0000-0000-0000") is find_proxy("nobody", proxy_number(mum)) is None
    sibling = admit(condition("low", ward.DEPRESSION))
    terms = Terms(until=SOON.until, opened=["PSY"])
    name_proxy(
        by=user("patient", sibling), patient=sibling.id, account=find_proxy("Maud", proxy_number(mum)), terms=terms
    )
    assert (seen(Actor(mum.id, "test"), sibling), seen(Actor(mum.id, "test"), chart)) == ({"p", "low"}, {"p", "asthma"})
