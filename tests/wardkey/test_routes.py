"""Every URL declares who may ask for it, and answers each role as the table below says."""

import re

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from ehr import gate
from tests.hospital import USERS

NOBODY = "nobody"
SIGNED_IN = set(USERS)
ANYONE = SIGNED_IN | {NOBODY}
TOKEN_ONLY = set()  # a session opens no route of the API
CLINICIANS = {"doctor", "nurse", "partner"}
KNOW_THE_PATIENT = CLINICIANS | {"reception", "billing", "pharmacist", "insurer", "patient", "privacy-officer"}

# Each route, and who gets past its door with a GET (or an empty POST, where it takes nothing else). The patient is the
# showcase of tests/hospital.py. The others are sent to sign in, or get 401, 403 or 404.
WHO_MAY = {
    "health": ANYONE,
    "witness/add-checkpoint": ANYONE,
    "sign-in/": ANYONE,
    "sign-out/": ANYONE,
    "inactive/": ANYONE,
    "password/": SIGNED_IN,
    "": SIGNED_IN,
    "my-record/": {"patient", "proxy"},
    "patients/": KNOW_THE_PATIENT | {"proxy", "stranger"},
    "patients/<patient>/": KNOW_THE_PATIENT,
    "patients/<patient>/<section:slug>/": CLINICIANS | {"pharmacist", "patient"},
    "patients/<patient>/records/<name>/<record>/": {"doctor", "nurse", "patient"},
    "patients/<patient>/records/<name>/<record>/attachments/<int:number>/": {"doctor", "nurse", "patient"},
}


@pytest.fixture
def arguments(hospital):
    """What stands for each `<argument>`: by its name, or by (route, name) where one route needs its own."""
    patient = hospital.patients["showcase"]
    notes = gate.read_chart(hospital.actor("doctor"), patient, ["DocumentReference"]).resources
    unlabelled = next(note for note in notes if "unlabelled" in str(note["meta"]))
    return {
        "patient": patient,
        "slug": "medicines",
        "name": "DocumentReference",
        "record": unlabelled["id"],
        "number": 0,
    }


def routes(resolver=None, prefix=""):
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + str(entry.pattern)
        yield from routes(entry, route) if isinstance(entry, URLResolver) else [(route, entry.callback)]


def address(route, arguments):
    def value(match):
        return str(arguments[route, match[1]] if (route, match[1]) in arguments else arguments[match[1]])

    return "/" + re.sub(r"<(?:\w+:)?(\w+)>", value, route)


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


@pytest.mark.parametrize("route", WHO_MAY)
def test_a_route_lets_in_those_in_the_table_and_no_others(route, arguments, client_of):
    url = address(route, arguments)
    assert {user for user in ANYONE if gets_in(Client() if user == NOBODY else client_of(user), url)} == WHO_MAY[route]
