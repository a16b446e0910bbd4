"""A form that would cost far more to parse than to send is refused first."""

import pytest
from django.test import Client

from tests.ward import account_of, admit, user
from wardkey.web.screening import SMALL_FORM, STAFF_FORM

pytestmark = pytest.mark.django_db
FORM = "application/x-www-form-urlencoded"


def send(client, path, size, content_type=FORM):
    return client.generic("POST", path, b"a=" + b"%" * (size - 2), content_type)


@pytest.mark.parametrize("path", ["/oauth/token", "/sign-in/", "/fhir/Patient/_search"])
@pytest.mark.parametrize("content_type", [FORM, "multipart/form-data; boundary=B"])
def test_a_route_that_needs_no_session_takes_only_a_small_form(path, content_type):
    answer = send(Client(), path, SMALL_FORM + 1, content_type)
    assert (answer.status_code, "At most 64 KB" in answer.text) == (413, True)


def test_a_long_form_is_not_parsed_for_someone_who_is_signed_out():
    assert send(Client(enforce_csrf_checks=True), "/patients/", STAFF_FORM).url.startswith("/sign-in/")


@pytest.mark.parametrize(("role", "limit"), [("patient", SMALL_FORM), ("doctor", STAFF_FORM)])
def test_staff_may_send_longer_forms_than_patients(client_of, role, limit):
    browser = client_of(account_of(user(role, admit())).username)
    assert (send(browser, "/", SMALL_FORM + 1).status_code == 413) == (limit == SMALL_FORM)
    assert send(browser, "/", limit + 1).status_code == 413


@pytest.mark.parametrize(("charset", "status"), [("punycode", 415), ("zlib", 415), ("ISO-8859-1", 400), ("UTF8", 400)])
def test_the_sender_does_not_choose_any_codec(charset, status):
    assert send(Client(), "/oauth/token", 10, f"{FORM}; charset={charset}").status_code == status
