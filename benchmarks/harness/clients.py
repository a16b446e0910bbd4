"""HTTP clients: one that times single requests to the API or the portal, and `wrk` for throughput."""

import json
import re
import subprocess
import tempfile
import time
from base64 import b32decode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from http.client import HTTPConnection
from http.cookies import SimpleCookie
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from ehr.fhir.codec import Resource

ADDRESS = "127.0.0.1"
_TIMEOUT_SECONDS = 300


class Request(NamedTuple):
    path: str
    token: str = ""  # the Authorization header
    method: str = "GET"
    body: str = ""


class Answer(NamedTuple):
    body: bytes
    milliseconds: float

    def json(self) -> Any:
        return json.loads(self.body)

    def matches(self) -> list[Resource]:
        return [one["resource"] for one in self.json().get("entry", ()) if one["search"]["mode"] == "match"]


class Client:
    """Keeps cookies, as a browser does. An answer with an unexpected status ends the benchmark."""

    def __init__(self, port: int, token: str = "") -> None:
        self.port, self.token = port, token
        self._cookies = SimpleCookie()

    def get(self, path: str) -> Answer:
        return self.send(Request(path, self.token))

    def save(self, resource: Resource) -> Answer:
        """Updates a resource that has an id, and creates any other."""
        path = f"/fhir/{resource['resourceType']}"
        method, path = ("PUT", f"{path}/{resource['id']}") if "id" in resource else ("POST", path)
        return self.send(Request(path, self.token, method, json.dumps(resource)))

    def pages(self, path: str) -> Iterator[Answer]:
        while path:
            yield (answer := self.get(path))
            links = {one["relation"]: one["url"] for one in answer.json().get("link", ())}
            path = urlsplit(links.get("next", ""))._replace(scheme="", netloc="").geturl()

    def sign_in(self, name: str, password: str) -> "Client":
        """Starts a portal session. Staff set up their second factor on the way, so this must be their first."""
        self._submit("/sign-in/", self.get("/sign-in/"), {"login": name, "password": password})
        page = self.get("/security/second-factor/")
        key = b32decode(_find(r'id="key">([^<]+)', page).replace(" ", ""))
        code = TOTP(key, 6, SHA1(), 30, enforce_key_length=False).generate(int(time.time()))
        self._submit("/security/second-factor/", page, {"code": code.decode()})
        return self

    def _submit(self, path: str, page: Answer, fields: Mapping[str, str]) -> None:
        form = {**fields, "csrfmiddlewaretoken": _find(r'name="csrfmiddlewaretoken" value="(\w+)', page)}
        self.send(Request(path, "", "POST", urlencode(form)), "application/x-www-form-urlencoded", (200, 302))

    def send(self, request: Request, media: str = "application/json", expected: Iterable[int] = (200, 201)) -> Answer:
        cookies = "; ".join(f"{name}={one.coded_value}" for name, one in self._cookies.items())
        headers = {"Authorization": request.token, "Cookie": cookies, "Content-Type": request.body and media}
        with closing(HTTPConnection(ADDRESS, self.port, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.connect()
            start = time.perf_counter()
            connection.request(request.method, request.path, request.body, {k: v for k, v in headers.items() if v})
            response = connection.getresponse()
            answer = Answer(response.read(), 1000 * (time.perf_counter() - start))
        if response.status not in expected:
            raise SystemExit(f"{request.method} {request.path} was answered with status {response.status}")
        for cookie in response.headers.get_all("Set-Cookie", ()):
            self._cookies.load(cookie)
        return answer


def _find(pattern: str, page: Answer) -> str:
    if not (found := re.search(pattern, page.body.decode())):
        raise SystemExit("a page of the sign-in is not the expected one")
    return found[1]


def throughput(port: int, requests: Iterable[Request], connections: int, seconds: int) -> float:
    """Requests a second, as `wrk` goes round the list."""
    with tempfile.NamedTemporaryFile("w", prefix="wardkey-benchmark-") as file:
        file.writelines(f"{one.method}\t{one.path}\t{one.token}\t{one.body}\n" for one in requests)
        file.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}", f"--timeout={_TIMEOUT_SECONDS}"]
        script = Path(__file__).with_name("requests.lua")
        command = ["wrk", *options, f"--script={script}", f"http://{ADDRESS}:{port}", "--", file.name]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"wrk stopped: {done.stderr.strip()}")
    return float(done.stdout.split()[-1])
