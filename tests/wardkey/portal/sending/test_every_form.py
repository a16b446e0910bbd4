"""Opens each page of the table of routes, fills in each form on it, and presses each button twice.

A page whose forms can't be made to act fails too, so a new form can't pass unseen. Tell `TYPED` what it needs.
"""

import copy
import json
import re
import time
from contextlib import contextmanager
from datetime import timedelta

import pytest
from allauth.mfa.totp.internal.auth import generate_totp_secret
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.utils.timezone import localdate
from msgspec.structs import replace

from audit.models import Event
from ehr.administration import staffing
from ehr.models import Review
from ehr.oversight.erasure.requests import ask_erasure
from ehr.workflows import emergency
from policies.accounts import second_factor
from policies.accounts.invitations import proxy_number
from policies.actors import operator
from policies.editing import versions
from tests import stays, ward
from tests.hospital import PASSWORD, USERS, app_code
from tests.partner import new_key, pem
from tests.wardkey.addresses import address, make_arguments, routes
from tests.wardkey.portal.sending.browsing import browser_of, forms_on
from tests.wardkey.who_may import WHO_MAY
from wardkey.portal.signin.guard import SECOND_FACTOR, SIGNED_IN_AT

TODAY, SOON = (str(localdate() + timedelta(days)) for days in (0, 10))
# What goes into a required field, by its name. Any other gets a word.
USUAL = {
    **dict.fromkeys(("day", "start", "first"), TODAY),
    **dict.fromkeys(("until", "last"), SOON),
    **dict.fromkeys(("value", "quantity", "days", "charge", "paid", "budget", "epsilon"), "1"),
    "born": "1980-03-14",
    "redirect_urls": "https://app.example.org/back",
    "email": "walked@example.org",
}
NEW_PASSWORD, HOURS = "another long synthetic passphrase", {"start": "22:00", "end": "23:00"}
KEYS, SCOPES = {"keys": pem(new_key())}, {"scopes": "system/*.rs"}
VALUE_SET = {
    "resourceType": "ValueSet",
    "url": "urn:walked",
    "compose": {"include": [{"system": "urn:a", "concept": [{"code": "1"}]}]},
}
# What a page's forms need besides.
TYPED = {
    "password/": {"oldpassword": PASSWORD, "password1": NEW_PASSWORD, "password2": NEW_PASSWORD},
    "patients/<patient>/add/vitals/": {"8867-4": "72"},
    "patients/<patient>/privacy/self-pay/": {"dated_from": TODAY, "dated_to": TODAY},
    "patients/<patient>/records/<name>/<record>/correct/": {"title": "Corrected"},
    "wards/cover/": HOURS,
    "wards/<ward>/rota/add/": HOURS | {"day": SOON},
    "research/upload/": {"table": b"ill\nyes\n", "schema": b'{"fields": [{"name": "ill", "type": "boolean"}]}'},
    "partners/new/": KEYS | SCOPES | {"purposes": "HPAYMT"},
    "wards/rota/": {"file": f"user,ward,start,end\nnurse,4W,{SOON} 07:00,{SOON} 19:00\n".encode()},
    "emergency/": {"name": "Hartley"},
    "patients/<patient>/desk/duplicate/": {"name": "Hartley"},
    "patients/<patient>/privacy/hide/": {"spared": [], "what": "HIV"},
    "policy/labels/": {"file": json.dumps(VALUE_SET).encode(), "category": "HIV"},
    "research/datasets/<dataset>/": dict.fromkeys(("column", "event", "by1", "by2", "where0", "where1", "where2"), "")
    | {"epsilon": "0.1"},
    "administration/users/invite/": {"role": "nurse", "organisation": ""},
    "administration/users/<account>/role/": {"role": "nurse", "organisation": ""},
    "partners/<client>/keys/": KEYS,
}
# Their forms search, preview or download, and store nothing.
ONLY_READ = {
    *("patients/", "work/", "administration/users/", "trace/", "log/", "patients/<patient>/privacy/trace/"),
    *("patients/<patient>/explain/", "patients/<patient>/explain/past/", "patients/<patient>/privacy/copies/"),
}

# Its "Run" is offered only for a chart with the model's inputs.
ONLY_READ.add("patients/<patient>/risk/<model>/")

_WRITE = re.compile(r'\s*(?:INSERT(?: OR \w+)? INTO|UPDATE|DELETE FROM) "?(\w+)')
# What any request may write: its events, its session, counts of attempts, and the gate's views.
_BOOKKEEPING = re.compile("audit_|django_session|wardkey_cache|sending_|ehr_part")
_MOST_STEPS = 3


@pytest.fixture(scope="module")
def arguments(seeded_hospital, django_db_blocker):
    with django_db_blocker.unblock():
        return make_arguments(seeded_hospital)


def prepared(route, hospital):
    """Brings about what the page needs to have a form. Returns arguments of its own, and more to type."""
    officer, showcase = ward.user("privacy-officer"), hospital.patients["showcase"]
    match route:
        case "security/":
            enrol(hospital.actor(USERS[0]))
        case "patients/<patient>/desk/invite/":
            return {"patient": ward.admit().id}, {}
        case "wards/rota/" | "patients/<patient>/desk/admit/":
            stays.change(hospital.actor("nurse"), wards=tuple(stays.add("4W")))
        case "wards/cover/":
            return {}, {"colleague": hospital.accounts["doctor"], "person": hospital.accounts["stranger"]}
        case "patients/<patient>/privacy/proxies/known/":
            return {}, {"username": "proxy", "number": proxy_number(ward.account_of(hospital.actor("proxy")))}
        case "approvals/" | "administration/approvals/":
            staffing.invite(by=hospital.actor("admin"), name="Noor Haddad", role="nurse")
        case "administration/users/<account>/invitation/":
            return {"account": staffing.invite(by=operator(), name="Noor Haddad", role="nurse").account}, {}
        case "reviews/<review>/":
            emergency.break_glass(by=hospital.actor("stranger"), patient=showcase, reason="Collapsed in the street")
            return {"review": Review.objects.get(kind="emergency").id}, {}
        case "policy/changes/":
            version, policy, _ = versions.current_policy(by=officer)
            versions.propose(by=officer, policy=replace(policy, emergency_minutes=90), base=version)
        case "patients/<patient>/erasure/approve/" | "patients/<patient>/erasure/decline/":
            ask_erasure(by=officer, patient=(patient := ward.admit().id))
            return {"patient": patient}, {}
    return {}, {}


def enrol(actor):
    secret = generate_totp_secret()
    second_factor.enrol(by=actor, secret=secret, code=app_code(secret))


@contextmanager
def watching():
    """Collects the tables that are written to."""
    written = set()

    def execute(run, sql, *more):
        if (found := _WRITE.match(sql)) and not _BOOKKEEPING.match(found[1]):
            written.add(found[1])
        return run(sql, *more)

    with connection.execute_wrapper(execute):
        yield written


def filled(form, typed):
    values = dict(form.values)
    for name, (kind, choices) in form.controls.items():
        if name in typed:
            values[name] = typed[name]
        elif choices and not any(values.get(name, ())):
            values[name] = [one for one in choices if one][:1]
        elif name in form.required and not any(values.get(name, ())):
            values[name] = USUAL.get(name, b"%PDF-1.4" if kind == "file" else "walked")
    return values


def send(client, url, values):
    def as_sent(value):
        return SimpleUploadedFile("walked", value) if isinstance(value, bytes) else value

    return client.post(url, {name: as_sent(value) for name, value in values.items()})


def gist(response):
    news = response.cookies.get("messages")
    return response.status_code, response.get("Location"), response.content, news and news.value


def press_twice(client, page, typed, steps=_MOST_STEPS):
    """Yields None for each button that acted, and for any other, the errors that it showed."""
    for form in forms_on(page):
        for url, button in (one for one in form.buttons if not _is_a_pickers(one[1])):
            values, cookies = filled(form, typed) | button, copy.deepcopy(client.cookies)
            undo = transaction.savepoint()
            with watching() as written:
                first = send(client, url, values)
            errors = re.findall(r'<li>(?:<a href="#id_(\w+?)(?:_group)?">)?([^<]+)', _alert(first))
            unpicked = [name for name, error in errors if "Search, then choose" in error]
            if (written and not errors) or first.has_header("Location"):
                events = Event.objects.count()
                with watching() as written_again:
                    again = send(client, url, values)
                assert (gist(again), written_again, Event.objects.count()) == (gist(first), set(), events), url
                yield None
            elif steps and unpicked:
                yield from press_twice(client, send(client, url, values | {"search": unpicked[0]}), typed, steps - 1)
            elif steps and not errors and not first.streaming and _is_new(first, form):
                yield from press_twice(client, first, typed, steps - 1)
            else:
                yield errors
            transaction.savepoint_rollback(undo)
            client.cookies = cookies


def _is_a_pickers(button):
    return any(name == "search" or name.endswith(".page") for name in button)


def _alert(response):
    return "" if response.streaming else response.text.partition("There is a problem")[2].partition("</ul>")[0]


def _is_new(response, form):
    """Whether the answer is a further step, such as "check your answers"."""
    return any((one.buttons, one.controls) != (form.buttons, form.controls) for one in forms_on(response))


@pytest.mark.parametrize("route", [one for one, view in routes() if view.access_rule == "session" and WHO_MAY[one]])
def test_a_form_acts_once_and_answers_a_repeat_as_it_answered_the_first(route, arguments, hospital, request):
    if route == "security/address/":
        request.getfixturevalue("post_office")
    user = next(one for one in USERS if one in WHO_MAY[route])
    own, typed = prepared(route, hospital)
    client = browser_of(hospital.accounts[user])
    session = client.session
    session.update({SIGNED_IN_AT: time.time(), SECOND_FACTOR: hospital.accounts[user]})
    session.save()
    page = client.get(address(route, arguments | own))
    typed |= {"code": app_code(page.context["key"])} if route == "security/second-factor/" else TYPED.get(route, {})
    outcomes = list(press_twice(client, page, typed))
    if forms_on(page) and route not in ONLY_READ:
        assert None in outcomes, f"no form acted: {outcomes}"
