"""A whole hospital takes up its invitations from one address, while guessing codes from it is still paused."""

from django.test import Client

from policies.accounts.invitations import invite_anew
from policies.accounts.users import add_account
from policies.actors import operator
from tests.hospital import PASSWORD


def invited(name):
    return invite_anew(by=operator(), account=add_account(by=operator(), username=name, role="nurse"))


def take_up(name, code):
    form = {"code": code, "username": name, "password": PASSWORD, "again": PASSWORD}
    return Client().post("/first-sign-in/", form).status_code


def test_right_codes_are_not_limited_by_address(db):
    names = [f"nurse-{number}" for number in range(25)]
    assert {take_up(name, invited(name)) for name in names} == {302}


def test_wrong_codes_are(db, settings):
    settings.ACCOUNT_RATE_LIMITS = settings.ACCOUNT_RATE_LIMITS | {"enter_code": "3/d/ip"}
    assert [take_up("ada", f"guess-{number}") for number in range(4)] == [200, 200, 200, 429]
