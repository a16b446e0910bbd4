"""A request to the FHIR API skips the middleware for sessions, and keeps every protection of the others."""

import pytest
from django.test import Client

from policies.actors import operator
from policies.oauth.tokens import issue_token
from tests.ward import account_of, admit, user

pytestmark = pytest.mark.django_db
PROTECTIONS = [
    "Cache-Control", "Content-Security-Policy", "Cross-Origin-Opener-Policy", "Referrer-Policy",
    "Strict-Transport-Security", "X-Content-Type-Options", "X-Frame-Options",
]  # fmt: skip


@pytest.fixture
def read():
    patient = admit()
    token = issue_token(by=operator(), account=account_of(user("doctor", patient)))
    return lambda **more: Client(HTTP_AUTHORIZATION=f"Bearer {token}").get(f"/fhir/Patient/{patient.id}", **more)


@pytest.mark.parametrize(
    ("headers", "status"),
    [({}, 200), ({"Authorization": ""}, 401), ({"Host": "elsewhere.example"}, 400), ({"Accept": "text/xml"}, 406)],
)
def test_an_answer_has_the_headers_that_a_page_has(read, settings, headers, status):
    settings.SECURE_HSTS_SECONDS = 60
    answer, page = read(secure=True, headers=headers), Client().get("/sign-in/", secure=True)
    assert answer.status_code == status
    assert [answer[name] for name in PROTECTIONS] == [page[name] for name in PROTECTIONS]


def test_plain_http_is_redirected(read, settings):
    settings.SECURE_SSL_REDIRECT = True
    assert read().url.startswith("https://")


def test_no_session_is_read(read):
    answer = read()
    assert (hasattr(answer.wsgi_request, "session"), int(answer["Content-Length"])) == (False, len(answer.content))
