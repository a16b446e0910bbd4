"""HTTP clients that outlast an outage: a program with a token, and a person with a browser."""

import html
import re
import threading
import time
from base64 import b32decode
from collections.abc import Iterator, Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPMessage
from http.cookies import SimpleCookie
from itertools import count
from random import random
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from benchmarks.hospital.model.facts import Span, since
from benchmarks.hospital.site.processes import PATIENCE_SECONDS, wait_until
from benchmarks.hospital.site.site import ADDRESS, WEB_SERVERS, Site
from benchmarks.hospital.tally import Tally

ORIGIN = f"http://{ADDRESS}"  # what clients see in front of both web servers
PASSWORD = "only for a rehearsal"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
PAUSE_SECONDS = 0.25  # before a request is sent again
_REFUSALS = (401, 403, 404)


class Interrupted(Exception):
    """A request that must not simply be repeated got no answer, so it may or may not have acted."""


class Refused(Exception):
    pass


class Unexpected(Exception):
    pass


class Answer(NamedTuple):
    path: str
    status: int
    headers: HTTPMessage
    body: bytes
    span: Span  # from the first attempt
    attempts: int

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    @property
    def is_refusal(self) -> bool:
        return self.status in _REFUSALS or self.headers.get("Location", "").startswith("/sign-in/")

    def expect(self, *statuses: int) -> "Answer":
        if self.status in statuses:
            return self
        raise (Refused if self.is_refusal else Unexpected)(f"{self.path} gave {self.status}: {self._gist()}")

    def find(self, pattern: str) -> str:
        if not (found := re.search(pattern, self.text)):
            raise Unexpected(f"{self.path} has nothing like {pattern}: {self._gist()}")
        return html.unescape(found[1])

    def _gist(self) -> str:
        return " ".join(re.sub(r"<[^>]*>", " ", re.split("<main[^>]*>", self.text)[-1]).split())[:300]


class LoadBalancer:
    """Sends a request to the less busy web server, and to the other if that fails. If both fail, the request waits."""

    def __init__(self, site: Site, tally: Tally) -> None:
        self._site, self._tally = site, tally
        self._under_way: list[str] = []  # the server of each request
        self._probing, self._last_ready = threading.Lock(), 0.0

    def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b"", *, repeat: bool = True
    ) -> Answer:
        """A failure is an error unless that server or the database had been killed. All waiting counts in the span."""
        path, start, attempts = urlsplit(url)._replace(scheme="", netloc="").geturl(), time.time(), count(1)
        while time.time() < start + PATIENCE_SECONDS:
            for server in sorted(WEB_SERVERS, key=lambda one: (self._under_way.count(one), random())):
                sent, attempt, may_have_acted = time.time(), next(attempts), True
                try:
                    status, received, content = self._attempt(server, method, path, headers, body)
                    if status < 500:
                        return Answer(path, status, received, content, since(start), attempt)
                    failure = str(status)
                except (OSError, HTTPException) as error:
                    failure, may_have_acted = repr(error), not isinstance(error, ConnectionRefusedError)
                if not self._tally.was_down(since(sent), server, "postgres"):
                    raise Unexpected(f"{method} {path} gave {failure}")
                self._tally.count("attempts that failed in an outage")
                if may_have_acted and not repeat:
                    raise Interrupted(path)
            self._wait_until_ready()
        raise Unexpected(f"{method} {path} was never answered")

    def _attempt(
        self, server: str, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, HTTPMessage, bytes]:
        self._under_way.append(server)
        try:
            with closing(HTTPConnection(ADDRESS, self._site.ports[server], timeout=PATIENCE_SECONDS)) as connection:
                connection.request(method, path, body, {"Host": ADDRESS, **headers})
                response = connection.getresponse()
                return response.status, response.headers, response.read()
        finally:
            self._under_way.remove(server)

    def _wait_until_ready(self) -> None:
        """One request probes for all, so that those which wait do not keep the servers busy with refusing them."""
        asked = time.time()
        with self._probing:
            if self._last_ready < asked:
                wait_until(lambda: self._site.answers("/health/ready"), "Wardkey to be ready")
                self._last_ready = time.time()


class Program:
    def __init__(self, web: LoadBalancer, token: str) -> None:
        self._web, self._headers = web, {"Authorization": f"Bearer {token}"}

    def get(self, url: str, **headers: str) -> Answer:
        return self._web.send("GET", url, self._headers | headers)

    def send(self, method: str, path: str, body: object, headers: Mapping[str, str] | None = None) -> Answer:
        """It is repeated after a failure, so it must be safe to repeat."""
        sent = {**self._headers, "Content-Type": "application/json", **(headers or {})}
        return self._web.send(method, path, sent, msgspec.json.encode(body))

    def pages(self, url: str) -> Iterator[tuple[Answer, Any]]:
        """Each page of a search with its Bundle, which is empty for a refusal."""
        while url:
            answer = self.get(url)
            yield answer, (bundle := {} if answer.is_refusal else answer.expect(200).json())
            url = next((link["url"] for link in bundle.get("link", ()) if link["relation"] == "next"), "")


class Browser:
    def __init__(self, web: LoadBalancer) -> None:
        self._web, self._cookies = web, dict[str, str]()

    def get(self, url: str, *, repeat: bool = True) -> Answer:
        return self._send("GET", url, {}, b"", repeat)

    def submit(self, page: Answer, fields: Mapping[str, str], action: str = "") -> Answer:
        """Sends the page's hidden fields with these."""
        inputs = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.expect(200).text)
        form = {name: html.unescape(value) for name, value in inputs} | dict(fields)
        return self._send("POST", action or page.path, FORM, urlencode(form).encode(), repeat=False)

    def follow(self, answer: Answer) -> Answer:
        while answer.status in (302, 303) and not answer.is_refusal:
            answer = self.get(answer.headers["Location"])
        return answer

    def take_up_invitation(self, name: str, code: str) -> None:
        fields = {"code": code, "username": name, "password": PASSWORD, "again": PASSWORD}
        self.submit(self.get("/first-sign-in/"), fields).expect(302)

    def sign_in(self, name: str, *, second_factor: bool) -> None:
        """It must be the first time, since the second factor is set up on the way."""
        self.submit(self.get("/sign-in/"), {"login": name, "password": PASSWORD}).expect(302)
        if second_factor:
            page = self.get("/security/second-factor/")
            key = b32decode(page.find(r'id="key">([^<]+)').replace(" ", ""))
            app = TOTP(key, 6, SHA1(), 30, enforce_key_length=False)
            # A code can run out between being read and being checked, and a person then types the next.
            for _ in range(3):
                page = self.submit(page, {"code": app.generate(int(time.time())).decode()})
                if page.status != 200 or 'id="key"' not in page.text:
                    break

    def _send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, repeat: bool) -> Answer:
        cookies = "; ".join(f"{name}={value}" for name, value in list(self._cookies.items()))
        answer = self._web.send(method, url, {**headers, "Cookie": cookies}, body, repeat=repeat)
        for header in answer.headers.get_all("Set-Cookie", ()):
            self._cookies |= {name: one.coded_value for name, one in SimpleCookie(header).items()}
        return answer
