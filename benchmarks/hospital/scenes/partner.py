"""The partner hospital fetches its patients by Bulk Data, with a token that it gets for its own key."""

import re
import secrets
import time
from collections import defaultdict
from urllib.parse import urlencode

import msgspec
from joserfc import jwt
from joserfc.jwk import ECKey

from benchmarks.hospital.clients.resources import KEY_SYSTEM, MRN_SYSTEM, Json
from benchmarks.hospital.clients.web import FORM, ORIGIN, Answer, Program, Unexpected
from benchmarks.hospital.day import Day, Turn, persistently
from benchmarks.hospital.model.facts import since
from benchmarks.hospital.model.state import Chart
from benchmarks.hospital.scenes import api
from benchmarks.hospital.site.processes import wait_until

_DIRECTORY = ("Organization", "Practitioner", "Location")


def export(day: Day, turn: Turn) -> None:
    """Each chart in it is checked, and so is each referred chart that it leaves out."""
    start, client = time.time(), _client(day)
    status = client.get("/fhir/Patient/$export", Prefer="respond-async").expect(202).headers["Content-Location"]
    wait_until(lambda: client.get(status).status != 202, "the export", pause=1)
    client = _client(day)
    files = [one["url"] for one in client.get(status).expect(200).json()["output"] if one["type"] not in _DIRECTORY]
    lines = [line for url in files for line in _download(day, client, url).body.splitlines()]
    day.tally.time("export", span := since(start), f"{len(lines):,} records")

    by_patient: dict[str, list[bytes]] = defaultdict(list)
    for line in lines:
        by_patient[_patient_of(msgspec.json.decode(line))].append(line)
    due = set(day.referred)
    for own in by_patient.values():
        found = list(map(msgspec.json.decode, own))
        chart = _chart_of(day, found)
        api.check_records(day, day.one("partner"), chart, "an export", span, list, found, b"".join(own).decode())
        due.discard(chart)
    for chart in due:
        api.check_records(day, day.one("partner"), chart, "an export", span, list, [], "")


def _download(day: Day, client: Program, url: str) -> Answer:
    """A file that an outage cuts short ends in a line that is not JSON, and is fetched again."""
    while True:
        answer = client.get(url).expect(200)
        if not day.tally.was_down(answer.span, "postgres"):
            return answer
        time.sleep(1)


def _chart_of(day: Day, found: list[Json]) -> Chart:
    """The Patient is missing if the chart was erased between two downloads, so any imported record will do."""
    for identifier in (identifier for one in found for identifier in one.get("identifier", ())):
        if identifier.get("system") == MRN_SYSTEM:
            return day.charts.by_mrn(identifier["value"])
        if identifier.get("system") == KEY_SYSTEM and (key := re.fullmatch(r"(\d+)\.\d+", identifier["value"])):
            return day.charts[int(key[1])]
    raise Unexpected("an export has records of an unknown patient")


def _patient_of(resource: Json) -> str:
    subject = resource.get("subject") or resource.get("patient") or {"reference": resource["id"]}
    return str(subject["reference"]).rpartition("/")[2]


def _client(day: Day) -> Program:
    def fetch_token() -> Answer:
        id_, url = day.one("partner").id, f"{ORIGIN}/oauth/token"
        claims = {"iss": id_, "sub": id_, "aud": url, "exp": int(time.time()) + 240, "jti": secrets.token_hex(16)}
        form = {
            "grant_type": "client_credentials",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": jwt.encode({"alg": "ES384"}, claims, ECKey.import_key(day.partner_key), ["ES384"]),
        }
        return day.web.send("POST", url, FORM, urlencode(form).encode(), repeat=False)

    return Program(day.web, persistently(fetch_token).expect(200).json()["access_token"])
