"""A real web process, with clients that send in chunks, send slowly, or don't read."""

import json
import socket
import zlib
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPResponse, IncompleteRead
from urllib.parse import urlsplit

import pytest

from ehr.importers.uploads import LARGEST_UPLOAD
from tests.installation import Installation, fetch, wait_for

CAP = 32 * 2**20
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def two_charts():
    from policies.actors import operator
    from policies.oauth.tokens import issue_token
    from tests.ward import account_of, admit, user

    charts = [admit(), admit()]
    return charts[0].id, issue_token(by=operator(), account=account_of(user("doctor", *charts)))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    wardkey = Installation(tmp_path_factory.mktemp("gateway") / "home")
    wardkey.env |= {"DJANGO_SETTINGS_MODULE": "tests.wardkey.serving.settings", "WARDKEY_STALL_SECONDS": "3"}
    wardkey.run("init")
    wardkey.patient, wardkey.token = wardkey.call(two_charts)
    with wardkey.serve("serve", "--web-processes", "1") as wardkey.url:
        wardkey.address = ("127.0.0.1", urlsplit(wardkey.url).port)
        yield wardkey
    wardkey.remove()


@pytest.fixture
def begin(site):
    """Opens a connection and sends these bytes, and no more."""
    with ExitStack() as connections:

        def send(data):
            connection = connections.enter_context(socket.create_connection(site.address, timeout=60))
            connection.sendall(data)
            return connection

        yield send


def post(site, path, body, headers=None):
    """A list is sent in chunks."""
    with closing(HTTPConnection(*site.address, timeout=60)) as connection:
        connection.request("POST", path, iter(body) if isinstance(body, list) else body, headers or {})
        answer = connection.getresponse()
        return answer.status, answer.read()


def head(path, length=None):
    line = f"GET {path} HTTP/1.1" if length is None else f"POST {path} HTTP/1.1\r\nContent-Length: {length}"
    return f"{line}\r\nHost: localhost\r\n\r\n".encode()


def answer_on(connection):
    answer = HTTPResponse(connection)
    answer.begin()
    return answer


def test_a_chunked_search_keeps_its_parameters(site):
    headers = FORM | {"Authorization": f"Bearer {site.token}"}
    status, body = post(site, "/fhir/Patient/_search", [b"_id=", site.patient.encode()], headers)
    assert (status, [one["resource"]["id"] for one in json.loads(body)["entry"]]) == (200, [site.patient])


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_is_read_whole_up_to_the_cap_and_refused_past_it(site, chunked):
    body = bytes(range(256)) * (CAP // 256)
    assert json.loads(post(site, "/echo/x", [body] if chunked else body)[1])["body"] == [CAP, zlib.crc32(body)]
    status, answer = post(site, "/fhir", [body, body] if chunked else body + b"!")
    assert (status, json.loads(answer)["issue"][0]["code"]) == (413, "too-long")


def test_an_upload_has_a_limit_of_its_own(site, begin):
    assert post(site, "/administration/imports/", bytes(LARGEST_UPLOAD))[0] == 302  # to the sign-in page
    answer = answer_on(begin(head("/administration/imports/", LARGEST_UPLOAD + 1)))
    assert (answer.status, b"At most 256 MB" in answer.read()) == (413, True)


@pytest.mark.parametrize("name", ["Content-Type", "Accept"])
def test_a_header_that_is_slow_to_split_is_refused_unsplit(site, name):
    assert fetch(f"{site.url}/fhir/metadata", headers={name: 'text/plain; a="' + ";" * 50_000})[0] == 431


@pytest.mark.parametrize(
    "start",
    [
        "GET /hold-the-thread HTTP/1.1\r\nAuthorization: Bearer one",
        "POST /first-sign-in/ HTTP/1.1\r\nCookie: sessionid={}",
    ],
    ids=["one client", "sign-ins"],
)
def test_a_backlog_does_not_go_before_another_client(site, begin, start):
    backlog = [begin(f"{start.format(number)}\r\nHost: localhost\r\n\r\n".encode()) for number in range(12)]
    other = int(fetch(f"{site.url}/hold-the-thread", "another")[1])
    assert sum(int(answer_on(one).read()) > other for one in backlog) >= 4


def test_a_body_that_breaks_off_reaches_no_view(begin):
    start = b"POST /echo/x HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"
    assert answer_on(begin(start + b"not a size\r\n")).status == 400


def test_django_sees_the_request_as_it_was_sent(begin):
    lines = ["GET /echo/%C3%A9%20%2525?q=%C3%A9%26 HTTP/1.1", "Host: localhost", "Cookie: a=1", "Cookie: b=2"]
    lines += ["X-Forwarded-For: 192.0.2.1", "X_Forwarded_For: 192.0.2.9", "X-Forwarded-For: 192.0.2.2", "X-Note: é"]
    seen = json.load(answer_on(begin("\r\n".join([*lines, "", ""]).encode())))
    assert (seen["rest"], seen["query"], seen["cookies"]) == ("é %25", {"q": "é&"}, {"a": "1", "b": "2"})
    assert seen["X-Forwarded-For"] == "192.0.2.1,192.0.2.2"


def test_slow_clients_hold_up_nobody_and_are_cut_off_in_the_end(site, begin):
    senders = [begin(head("/sign-in/", 100) + b"ab") for _ in range(200)]
    silent = [begin(start) for start in (b"", b"GET /health HT") for _ in range(200)]
    idle = begin(head("/health"))
    assert answer_on(idle).read()
    readers = [begin(head(path)) for path in ("/large/30", "/large/30?streamed")]

    assert fetch(f"{site.url}/fhir/Patient/{site.patient}", site.token)[0] == 200

    answers = [answer_on(one) for one in senders]
    assert {(one.status, b"arrived too slowly" in one.read()) for one in answers} == {(408, True)}
    assert {one.recv(12) for one in [*silent, idle]} <= {b"", b"HTTP/1.1 408"}
    answer_on(begin(head("/sign-in/", 100)))  # by whose end the readers' time is up too
    for reader in readers:
        with pytest.raises((IncompleteRead, ConnectionResetError)):
            answer_on(reader).read()


@pytest.mark.parametrize("path", ["/large/3", "/large/3?streamed"])
def test_a_long_answer_arrives_whole(site, path):
    assert fetch(site.url + path) == (200, bytes(3 * 2**20))


def test_an_answer_that_fails_midway_does_not_pass_for_whole(begin):
    with pytest.raises((IncompleteRead, ConnectionError)):
        answer_on(begin(head("/broken-stream"))).read()


def test_when_memory_runs_out_the_longest_stalled_upload_makes_room(site, begin):
    first, *_, last = [begin(head("/echo/x", CAP) + bytes(CAP - 1)) for _ in range(13)]
    last.sendall(b"!")
    assert answer_on(last).status == 200
    with suppress(ConnectionError):
        first.sendall(b"!")
    assert answer_on(first).status == 408
    assert wait_for(lambda: post(site, "/echo/x", b"small")[0] == 200)


def test_a_request_that_fails_outside_django_is_answered_and_stops_no_other(site, begin):
    assert answer_on(begin(head("/exit"))).status == 500
    assert answer_on(begin(head("/exit", 1) + b"!")).status == 500
    assert post(site, "/echo/x", b"small")[0] == 200
