"""Every URL declares who may ask for it, and answers each role as the table in who_may.py says."""

import pytest
from django.test import Client

from tests.hospital import USERS, signed_in
from tests.wardkey.addresses import address, make_arguments, routes
from tests.wardkey.who_may import ANYONE, NOBODY, WHO_MAY


@pytest.fixture(scope="module")
def arguments(seeded_hospital, django_db_blocker):
    with django_db_blocker.unblock():
        return make_arguments(seeded_hospital)


@pytest.fixture(scope="module")
def cookies(seeded_hospital, django_db_blocker):
    """Each user signs in once. What a test does to a session is undone with the rest of its changes."""
    with django_db_blocker.unblock():
        return {user: signed_in(user).cookies.output(attrs=(), header="") for user in USERS} | {NOBODY: ""}


def client_with(cookie):
    client = Client()
    client.cookies.load(cookie)
    return client


def gets_in(client, url):
    response = client.get(url)
    if response.status_code == 405:
        response = client.post(url)
    assert response.status_code != 500
    return response.status_code not in (401, 403, 404) and not response.get("Location", "").startswith("/sign-in/?")


def test_every_route_declares_its_rule():
    assert [route for route, view in routes() if not hasattr(view, "access_rule")] == []


def test_the_table_lists_every_route_and_no_other():
    assert {route for route, _ in routes()} == set(WHO_MAY)


def test_only_a_public_route_is_open_to_nobody():
    open_to_nobody = {route for route, users in WHO_MAY.items() if NOBODY in users}
    assert open_to_nobody <= {route for route, view in routes() if getattr(view, "access_rule", "") == "public"}


def test_without_a_second_factor_staff_reach_no_page_but_the_one_that_sets_it_up(arguments, client_of, settings):
    settings.WARDKEY_REQUIRE_SECOND_FACTOR = True
    client = client_of("privacy-officer")
    pages = [route for route, view in routes() if view.access_rule == "session"]
    led_to = {route: client.post(address(route, arguments)).get("Location", "") for route in pages}
    assert [route for route, url in led_to.items() if not url.startswith("/security/second-factor/?")] == [
        "security/second-factor/"
    ]


@pytest.mark.parametrize("route", WHO_MAY)
def test_a_route_lets_in_those_in_the_table_and_no_others(route, arguments, cookies, db):
    url = address(route, arguments)
    assert {user for user in ANYONE if gets_in(client_with(cookies[user]), url)} == WHO_MAY[route]
