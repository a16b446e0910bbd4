"""A whole shift signs in from one address, while guessing from it is still paused."""

import pytest
from django.test import Client

from audit.models import Event
from policies import clock
from policies.accounts.users import add_account
from policies.actors import operator
from tests.hospital import PASSWORD, app_code
from tests.wardkey.portal.signin.door import enrol, is_signed_in, last_details, sign_in


def nurses(count):
    names = [f"nurse-{number}" for number in range(count)]
    return [add_account(by=operator(), username=name, role="nurse", password=PASSWORD).username for name in names]


def gets_in(name):
    return sign_in(Client(), name).status_code == 302


def test_a_shift_gets_in_with_its_second_factors_and_its_typing_mistakes(db, settings):
    settings.WARDKEY_REQUIRE_SECOND_FACTOR = True
    keys = {}
    for name in nurses(35):
        browser = Client()
        assert sign_in(browser, name).status_code == 302
        keys[name] = enrol(browser)[0]
    for name, key in keys.items():
        sign_in(browser := Client(), name, "a slip")
        sign_in(browser, name)
        browser.post("/sign-in/code/", {"code": "0000000"})
        browser.post("/sign-in/code/", {"code": app_code(key, ahead=1)})
        assert is_signed_in(browser)


def test_guessing_many_names_is_paused_and_locks_out_no_regular(db):
    regular, newcomer = nurses(2)
    assert gets_in(regular)
    for number in range(40):
        sign_in(Client(), f"guess-{number}")
    assert last_details()["refused"] == "too many attempts"
    assert Event.objects.filter(act="sign-in", outcome="deny").count() == 30 + 1
    assert (gets_in(regular), gets_in(newcomer)) == (True, False)


@pytest.mark.parametrize(("per_minute", "allowed"), [(None, 60), (3, 3)])
def test_one_account_cannot_sign_in_without_end(ada, settings, monkeypatch, per_minute, allowed):
    settings.WARDKEY_REQUESTS_PER_MINUTE, now = per_minute, clock.now()
    monkeypatch.setattr(clock, "now", lambda: now)
    assert [gets_in("ada") for _ in range(allowed + 1)] == [True] * allowed + [False]
