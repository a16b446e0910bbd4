"""Fetches the keys that a partner or an app publishes, from the public internet only.

The host is resolved once, every address that it has is checked, and the connection goes to a checked address. No
redirect is followed and no proxy is used, since either would choose the address after the check.
"""

import http.client
import ipaddress
import socket
import ssl
import threading
import time
from contextlib import closing, suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.core.cache import cache

from policies import clock
from policies.accounts.users import AccountError
from policies.oauth.client_keys import LONGEST_TEXT, Jwk, usable_keys
from policies.oauth.tokens import digest_of
from wardkey.web import rates

LONGEST_URL, SECONDS = 500, 4.0
# Anyone who knows a client's id can ask for a fetch. So a failure is kept too, and fetches are counted.
USUAL_SECONDS, LONGEST_SECONDS, FETCHES_A_MINUTE = 15, 3600, 600

_UNICAST_6 = ipaddress.ip_network("2000::/3")  # outside it lie the forms that wrap an IPv4 address
# Global by name only: 6to4, Teredo and protocol assignments, and Azure's host agent.
_LOCAL_IN_EFFECT = [ipaddress.ip_network(one) for one in ("2002::/16", "2001::/23", "192.0.0.0/24", "168.63.129.16")]


class Unavailable(Exception):
    """The keys can't be fetched. The message says why, and quotes nothing that the other side sent."""


class JwksAddress(NamedTuple):
    host: str
    port: int
    path: str


class _Fetched(NamedTuple):
    keys: list[Jwk]
    seconds: int  # for which they may be kept
    cause: str = ""  # if there are none


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if (ip.version == 6 and ip not in _UNICAST_6) or any(ip in network for network in _LOCAL_IN_EFFECT):
        return False
    return ip.is_global and not ip.is_multicast


def address_of(url: str) -> JwksAddress:
    """Parses the URL without any DNS look-up. Raises `Unavailable`."""
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = len(url) <= LONGEST_URL and all(" " < letter <= "~" for letter in url)
        if plain and parts.scheme == "https" and parts.hostname and "@" not in parts.netloc:
            path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            return JwksAddress(parts.hostname, parts.port or 443, path)
    raise Unavailable(f"a JWKS URL starts with https://, has no password, and has up to {LONGEST_URL} ASCII characters")


def keys_at(url: str, kid: object = None) -> list[Jwk]:
    """Returns the keys, cached for as long as their `Cache-Control` allows. Raises `Unavailable`.

    An unknown `kid` may be a new key, so it causes a fetch once the cached keys are `USUAL_SECONDS` old.
    """
    name, now = f"jwks/{digest_of(url)}", clock.now()
    time, keys, seconds, cause = cache.get(name, (0, [], 0, ""))
    is_listed = kid is None or any(key["kid"] == kid for key in keys)
    if not 0 <= now - time < 1000 * (seconds if is_listed else min(seconds, USUAL_SECONDS)):
        if not rates.within(name, FETCHES_A_MINUTE, rates.MINUTE):
            raise Unavailable("the JWKS URL has been fetched too often; its Cache-Control should allow keeping it")
        try:
            keys, seconds, cause = _fetch(url)
        except Unavailable as error:
            keys, seconds, cause = [], USUAL_SECONDS, str(error)
        cache.set(name, (now, keys, seconds, cause), seconds)
    if cause:
        raise Unavailable(cause)
    return list(keys)


def fetch_keys(url: str) -> list[Jwk]:
    """Returns the keys without using the cache. Raises `Unavailable`."""
    return _fetch(url).keys


def _fetch(url: str) -> _Fetched:
    place = address_of(url)
    try:
        with _connected(_checked_addresses(place)) as plain:
            body, headers = _get(plain, place)
        keys = usable_keys(body.decode())
    except ssl.SSLCertVerificationError:
        raise Unavailable("the certificate of the JWKS URL is not trusted for that host") from None
    except (OSError, http.client.HTTPException):
        raise Unavailable(f"the JWKS URL gave no answer within {SECONDS:g} seconds") from None
    except (AccountError, UnicodeError):
        keys = []
    if not keys:
        raise Unavailable("the JWKS URL holds no public key for RS384 or ES384")
    return _Fetched(keys, _freshness(headers))


def _freshness(headers: http.client.HTTPMessage) -> int:
    """Returns for how many seconds the answer may be cached (RFC 9111). An unreadable lifetime counts as 0."""
    directives = (one.strip().partition("=") for one in ",".join(headers.get_all("Cache-Control", [])).split(","))
    said = [(name.strip().lower(), value.strip('" ')) for name, _, value in directives]
    if any(name in ("no-store", "no-cache") for name, _ in said):
        return 0
    lifetimes = [_seconds(value) for name, value in said if name == "max-age"] or [USUAL_SECONDS]
    return max(0, min(min(lifetimes) - _seconds(headers.get("Age", "")), LONGEST_SECONDS))


def _seconds(text: str) -> int:
    return int(text[:10]) if text.isascii() and text.isdigit() else 0


def _checked_addresses(place: JwksAddress) -> list[tuple[int, Any]]:
    try:
        found = socket.getaddrinfo(place.host, place.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        found = []
    # One answer for both, so that the URL is no way to learn which internal names exist.
    if not found or not all(is_public(str(address[0])) for *_, address in found):
        raise Unavailable("the host of the JWKS URL must have public addresses only")
    return [(family, address) for family, *_, address in found]


def _connected(addresses: list[tuple[int, Any]]) -> socket.socket:
    end = time.monotonic() + SECONDS
    for family, address in addresses:
        with suppress(OSError), socket.socket(family) as attempt:
            if (left := end - time.monotonic()) > 0:
                attempt.settimeout(min(left, SECONDS / 2))
                attempt.connect(address)
                return attempt.dup()
    raise TimeoutError


def _get(plain: socket.socket, place: JwksAddress) -> tuple[bytes, http.client.HTTPMessage]:
    plain.settimeout(SECONDS)
    # A timeout holds for each read, so a server that drips its answer has to be cut off from outside.
    with plain.dup() as handle, closing(http.client.HTTPConnection(place.host, place.port)) as connection:
        cutter = threading.Timer(SECONDS, _cut, [handle])
        cutter.start()
        try:
            connection.default_port, connection.auto_open = 443, 0
            connection.sock = ssl.create_default_context().wrap_socket(plain, server_hostname=place.host)
            connection.request("GET", place.path, headers={"Accept": "application/json"})
            with connection.getresponse() as answer:
                if answer.status != 200:
                    raise Unavailable(f"the JWKS URL answered {answer.status} instead of 200")
                body = answer.read(LONGEST_TEXT + 1)
        finally:
            cutter.cancel()
    if len(body) > LONGEST_TEXT:
        raise Unavailable(f"the JWKS URL gave more than {LONGEST_TEXT >> 10} KB")
    return body, answer.headers


def _cut(handle: socket.socket) -> None:
    with suppress(OSError):
        handle.shutdown(socket.SHUT_RDWR)
