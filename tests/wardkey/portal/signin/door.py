"""Signing in as a browser would, and seeing what the log made of it."""

import msgspec

from audit import models as audit
from policies import ledger
from policies.engine.events import Event
from privacy.models import organisation_keys
from tests.hospital import PASSWORD, app_code

SET_UP = "/security/second-factor/"


def sign_in(client, login="ada", password=PASSWORD, **more):
    return client.post("/sign-in/", {"login": login, "password": password, **more})


def is_signed_in(client):
    return client.get("/notifications/").status_code == 200


def enrol(client):
    """The app's key, and the recovery codes."""
    key = client.get(SET_UP).context["key"]
    return key, client.post(SET_UP, {"code": app_code(key)}).context["codes"]


def last_event():
    return audit.Event.objects.order_by("id").values_list("act", "outcome", "actor").last()


def last_details():
    event = msgspec.json.decode(audit.Event.objects.order_by("id").last().data, type=Event)
    return ledger.open_details(event, organisation_keys())
