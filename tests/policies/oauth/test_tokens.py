"""Bearer tokens."""

import pytest

from policies import clock, ledger
from policies.accounts.users import AccountError, change_account, find_account
from policies.actors import Actor, operator
from policies.models import Token
from policies.oauth.tokens import LONGEST_MINUTES, bearer_of, issue_token


def test_a_token_names_its_bearer_and_its_issuer_and_is_not_stored(user, last_event):
    account = user("doctor")
    token = issue_token(by=operator(), account=account)
    assert last_event() == ("issue-token", "permit", "operator")
    assert bearer_of(token) == Actor(account.id, f"API, token issued by operator ({operator().via})")
    assert token not in str(Token.objects.values_list().get())
    assert [bearer_of(other) for other in (token[:-1], "", Token.objects.get().digest)] == [None] * 3


def test_a_token_ends_on_time_and_is_then_cleared_away(user, monkeypatch):
    account = user("doctor")
    token = issue_token(by=operator(), account=account, minutes=5)
    end = Token.objects.get().expires
    assert 0 <= clock.now() + 5 * 60_000 - end < 60_000
    monkeypatch.setattr(clock, "now", lambda: end - 1)
    assert bearer_of(token)
    monkeypatch.setattr(clock, "now", lambda: end)
    assert bearer_of(token) is None
    issue_token(by=operator(), account=account)
    assert Token.objects.count() == 1


def test_deactivation_ends_a_token_for_good(user):
    account = user("doctor")
    token = issue_token(by=operator(), account=account)
    change_account(by=operator(), account=account, active=False)
    with pytest.raises(AccountError, match="deactivated"):
        issue_token(by=operator(), account=account)
    change_account(by=operator(), account=account, active=True)
    assert bearer_of(token) is None


def test_only_an_administrator_issues_tokens(user):
    doctor = user("doctor")
    with pytest.raises(ledger.Refused):
        issue_token(by=Actor(doctor.id, "test"), account=doctor)
    assert not Token.objects.exists()


def test_the_operator_gets_no_token(db):
    with pytest.raises(AccountError, match="operator"):
        issue_token(by=operator(), account=find_account("operator"))


def test_in_production_only_a_service_gets_a_token(user, settings):
    settings.WARDKEY_PRODUCTION = True
    assert bearer_of(issue_token(by=operator(), account=user("billing", service=True)))
    with pytest.raises(AccountError, match="service account"):
        issue_token(by=operator(), account=user("billing"))


@pytest.mark.parametrize("minutes", [0, LONGEST_MINUTES + 1])
def test_a_token_is_short_lived(user, minutes):
    with pytest.raises(AccountError, match="between 1 and 720"):
        issue_token(by=operator(), account=user("doctor"), minutes=minutes)
