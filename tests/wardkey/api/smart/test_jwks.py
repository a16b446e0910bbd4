"""A JWKS URL reaches public addresses only.

No name is looked up and no address is dialled: the resolver is a table, and every connection goes to this module's own
server on loopback, whatever address was asked for. So nothing leaves the machine even if the guard is broken.
"""

import json
import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from django.core.cache import cache

from policies import clock
from policies.oauth.client_keys import read_keys
from tests.partner import Partner, new_key, pem
from wardkey.api.smart import jwks

HOST, PUBLIC = "keys.partner.invalid", "93.184.216.34"
KEY = new_key()
KEYS = read_keys(pem(KEY))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.headers["Host"], self.path))
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("Location", "/jwks")
        for name, value in self.server.said.items():
            self.send_header(name, value)
        self.end_headers()
        bodies = {"/jwks": json.dumps({"keys": [{"kty": "oct", "k": "AA"}, *self.server.keys]}), "/large": " " * 70_000}
        with suppress(OSError):
            self.wfile.write(bodies.get(self.path, "<p>Welcome").encode())
            while self.path == "/drip" and not self.server.ended.wait(0.02):
                self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    key, name, now = new_key(), x509.Name.from_rfc4514_string(f"CN={HOST}"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
        .sign(key, SHA256())
    )
    file = tmp_path_factory.mktemp("tls") / "server.pem"
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    file.write_bytes(certificate.public_bytes(Encoding.PEM) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as own:
        own.socket, own.file, own.ended = context.wrap_socket(own.socket, server_side=True), file, threading.Event()
        threading.Thread(target=own.serve_forever, daemon=True).start()
        yield own
        own.ended.set()
        own.shutdown()


@pytest.fixture(autouse=True)
def network(server, monkeypatch):
    state, dial = SimpleNamespace(addresses=[PUBLIC], looked_up=[], dialled=[]), socket.socket.connect

    def resolve(host, port, *_, **__):
        state.looked_up.append(host)
        families = [socket.AF_INET6 if ":" in one else socket.AF_INET for one in state.addresses]
        return [(f, socket.SOCK_STREAM, 6, "", (one, port)) for f, one in zip(families, state.addresses, strict=True)]

    def connect(self, address):
        state.dialled.append(address[0])
        if self.family != socket.AF_INET:
            raise ConnectionRefusedError
        dial(self, server.server_address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket.socket, "connect_ex", connect)
    monkeypatch.setenv("SSL_CERT_FILE", str(server.file))
    server.asked, server.keys, server.said = [], KEYS, {}
    return state


def test_the_name_is_resolved_once_and_the_checked_address_is_dialled(network, server, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://proxy.invalid:3128")
    assert jwks.fetch_keys(f"https://{HOST}/jwks") == KEYS
    assert (network.looked_up, network.dialled, server.asked) == ([HOST], [PUBLIC], [(HOST, "/jwks")])


def test_a_host_with_an_internal_address_is_not_dialled(network):
    internal = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.0.7 100.64.0.1 192.0.0.8 198.18.0.1
        224.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff02::1 ::ffff:10.1.2.3 ::10.1.2.3 64:ff9b::a01:203
        2002:a01:203::1 2001::a01:203"""
    for address in internal.split():
        for network.addresses in ([address], [PUBLIC, address]):
            with pytest.raises(jwks.Unavailable, match="public addresses only"):
                jwks.fetch_keys(f"https://{HOST}/jwks")
    assert network.dialled == []


def test_the_next_checked_address_is_tried(network):
    network.addresses = ["2606:2800:220:1::1", PUBLIC]
    assert jwks.fetch_keys(f"https://{HOST}/jwks") == KEYS


@pytest.mark.parametrize(
    "url",
    [f"http://{HOST}/", f"https://me@{HOST}/", f"https://{HOST}:x/", f"https://{HOST}/\r\nA: b", "https://", HOST],
)
def test_only_a_plain_https_url_is_looked_up(url, network):
    with pytest.raises(jwks.Unavailable, match="starts with https"):
        jwks.fetch_keys(url)
    assert network.looked_up == []


@pytest.mark.parametrize(("path", "why"), [("/moved", "answered 302"), ("/large", "64 KB"), ("/", "no public key")])
def test_an_answer_that_is_no_key_set_is_the_end(path, why, server):
    with pytest.raises(jwks.Unavailable, match=why):
        jwks.fetch_keys(f"https://{HOST}{path}")
    assert server.asked == [(HOST, path)]


def test_an_answer_that_never_ends_is_cut_off(monkeypatch):
    monkeypatch.setattr(jwks, "SECONDS", 0.5)
    with pytest.raises(jwks.Unavailable):
        jwks.fetch_keys(f"https://{HOST}/drip")


def test_the_certificate_must_be_the_hosts(server):
    with pytest.raises(jwks.Unavailable, match="certificate"):
        jwks.fetch_keys("https://other.invalid/jwks")
    assert server.asked == []


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        ({}, 15),
        ({"Cache-Control": "max-age=5"}, 5),
        ({"Cache-Control": 'public, Max-Age="600"', "Age": "100"}, 500),
        ({"Cache-Control": "max-age=31536000"}, 3600),
        *(({"Cache-Control": one}, 0) for one in ("no-store", "max-age=60, no-cache", "max-age=0", "max-age=soon")),
    ],
)
def test_keys_are_kept_as_long_as_their_cache_control_allows(db, server, monkeypatch, said, seconds):
    server.said, start, fetches = said, clock.now(), []
    monkeypatch.setattr(jwks, "cache", _Lasting())
    for passed in (0, max(seconds * 1000 - 1, 0), seconds * 1000):
        monkeypatch.setattr(clock, "now", lambda passed=passed: start + passed)
        assert jwks.keys_at(f"https://{HOST}/jwks") == KEYS
        fetches.append(len(server.asked))
    assert fetches == ([1, 1, 2] if seconds else [1, 2, 3])


class _Lasting(dict):
    """A cache in which nothing runs out, so that the test does not depend on the real clock."""

    def set(self, name, value, seconds):
        self[name] = value


def test_a_new_kid_is_fetched_though_the_old_keys_may_still_be_kept(db, server, monkeypatch):
    server.said, new = {"Cache-Control": "max-age=3600"}, new_key()
    partner, [added] = Partner(key=KEY, url=f"https://{HOST}/jwks"), read_keys(pem(new))
    assert partner.ask().status_code == 200
    server.keys, later = [*KEYS, added], clock.now() + 15_000
    monkeypatch.setattr(clock, "now", lambda: later)
    assert partner.ask(partner.sign(key=new, headers={"kid": added["kid"]})).status_code == 200
    assert partner.ask(partner.sign(headers={"kid": "unknown"})).status_code == 400 and len(server.asked) == 2


def test_a_kid_that_two_keys_have_names_neither(db, server):
    server.keys = [one | {"kid": "same"} for one in (*KEYS, *read_keys(pem(new_key())))]
    partner = Partner(key=KEY, url=f"https://{HOST}/jwks")
    assert "More than one key" in partner.ask(partner.sign(headers={"kid": "same"})).json()["error_description"]


def test_a_partner_rotates_at_its_url_and_each_fetch_is_checked(db, server, network):
    partner, new = Partner(key=KEY, url=f"https://{HOST}/jwks"), new_key()
    assert [partner.ask().status_code for _ in range(2)] == [200, 200]
    assert len(server.asked) == 1
    server.keys = read_keys(pem(new))
    cache.clear()
    assert [partner.ask(partner.sign(key=key)).status_code for key in (KEY, new)] == [400, 200]
    network.addresses, network.dialled = ["10.1.2.3"], []
    cache.clear()
    assert "public addresses only" in partner.ask(partner.sign(key=new)).json()["error_description"]
    assert network.dialled == []
