"""Mixed load on a served Wardkey, which remembers all that was acknowledged, and the reckoning afterwards."""

import json
import threading
import time
from http.client import HTTPException
from itertools import count

from tests.installation import fetch, wait_for

PROBE = "urn:probe"
FAMILY = "Quennell"


def prepare():
    """Runs in a process of the installation."""
    from django.conf import settings

    from policies.actors import operator
    from policies.oauth.tokens import issue_token
    from tests.mlops.research import uploaded
    from tests.ward import account_of, admit, observation, user

    settings.WARDKEY_PRODUCTION = False  # where only service accounts get a token
    charts = [admit(observation("first")) for _ in range(4)]
    uploaded("1000")
    users = {"doctor": user("doctor", *charts), "stranger": user("doctor"), "researcher": user("researcher")}
    tokens = {name: issue_token(by=operator(), account=account_of(one), minutes=60) for name, one in users.items()}
    return {"patients": [chart.id for chart in charts], "tokens": tokens}


class Load:
    """Writes, searches, refusals and releases. Each write and search carries a number of its own."""

    def __init__(self, url, headers, patients, tokens):
        self.url, self.headers, self.tokens = url, headers, tokens
        self.spare, *self.patients = patients
        self.written, self.read, self.refused, self.released = set(), set(), set(), {}
        self.failures, self.surprises = 0, []
        self.may_crash = False  # the database, in the middle of a commit
        self._numbers, self._stop = count(1), threading.Event()
        work = {self._write: 0.05, self._read: 0.02, self._pry: 0.2, self._release: 0.7}
        self._threads = [threading.Thread(target=self._repeat, args=one) for one in work.items()]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def ask(self, who, path, body=None, json_type="application/fhir+json"):
        status, text = fetch(self.url + path, self.tokens[who], body, self.headers | {"Content-Type": json_type})
        if status == 500 and self.may_crash and b"may or may not" in text:
            return 503, text  # a failure like any other, since only what was acknowledged is reckoned
        return status, json.loads(text) if status < 500 else text

    def goes_on(self, jobs=True):
        """Waits until each kind of work has succeeded again."""
        kinds = [self.written, self.read, self.refused]
        before, newest = [len(kind) for kind in kinds], next(self._numbers)
        wait_for(lambda: all(len(kind) > had + 1 for kind, had in zip(kinds, before, strict=True)))
        if jobs:
            id_ = wait_for(lambda: next((id_ for id_, n in list(self.released.items()) if n > newest), None))
            wait_for(lambda: self.ask("researcher", f"/api/research/releases/{id_}")[1]["state"] == "released")

    def stumbles(self):
        before = self.failures
        wait_for(lambda: self.failures > before + 3)

    def _repeat(self, step, pause):
        while not self._stop.is_set():
            number = next(self._numbers)
            try:
                status, expected = step(number, self.patients[number % len(self.patients)])
            except (OSError, HTTPException):
                status, expected = 503, None
            self.failures += status == 503
            if status not in (503, expected):
                self.surprises.append((step.__name__, status))
            time.sleep(pause)

    def _write(self, number, patient):
        body = {"resourceType": "Observation", "status": "final", "code": {"text": "Probe"}, "valueInteger": number}
        status, _ = self.ask("doctor", "/fhir/Observation", body | {"subject": {"reference": f"Patient/{patient}"}})
        if status == 201:
            self.written.add(number)
        return status, 201

    def _read(self, number, patient):
        status, bundle = self.ask("doctor", f"/fhir/Observation?patient={patient}&code=29463-7,{PROBE}%7C{number}")
        if status == 200 and bundle["total"] == 1:
            self.read.add(number)
        elif status == 200:
            self.surprises.append(("total", bundle["total"]))
        return status, 200

    def _pry(self, number, patient):
        status, _ = self.ask("stranger", f"/fhir/Observation/{patient}-{number}")
        if status == 404:
            self.refused.add(number)
        return status, 404

    def _release(self, number, _):
        question = {"statistic": "count", "epsilon": number / 10**6}
        status, answer = self.ask("researcher", "/api/research/datasets/tests/releases", question, "application/json")
        if status == 202:
            self.released[answer["id"]] = number
        return status, 202 if status != 200 else 200  # 200 if a worker was done before the answer was made


def reckon(patients, token):
    """Runs in a process of the installation, once its jobs have ended. Returns what the database holds."""
    import re
    from collections import Counter

    import msgspec

    from audit.models import Event as Row
    from ehr import gate
    from ehr.jobs.models import Job
    from policies.engine.events import Event
    from policies.ledger import open_details
    from policies.models import Spending
    from policies.oauth.tokens import bearer_of
    from privacy.models import DataKey

    wait_for(lambda: not Job.objects.filter(state__in=["queued", "running"]).exists())
    found = {"written": [], "read": [], "refused": []}
    for patient in patients:
        keys = DataKey.objects.get(owner=patient).unwrap()
        for row in Row.objects.filter(chain=patient, act__in=["read", "search"]):
            details = json.dumps(open_details(msgspec.json.decode(row.data, type=Event), keys))
            kind, pattern = ("read", rf"{PROBE}\|(\d+)") if row.outcome == "permit" else ("refused", r'-(\d+)"')
            found[kind] += map(int, re.findall(pattern, details))
        records = gate.read(bearer_of(token), gate.Search(patient, ["Observation"])).resources
        found["written"] += [one["valueInteger"] for one in records if "valueInteger" in one]
    return found | {
        "stages": dict(Spending.objects.values_list("id", "stage")),
        "published": Row.objects.filter(act="publish-release", outcome="permit").count(),
        "causes": Counter(Job.objects.filter(state="failed").values_list("cause", flat=True)),
    }


def drop_views():
    """Runs in a process of the installation."""
    from ehr.gate.store.shredding import forget_derived

    forget_derived()


def flip_a_bit(patient):
    """Runs in a process of the installation. Damages the patient's Observation, or mends it again."""
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT record, sealed FROM ehr_body JOIN ehr_record ON id = record WHERE owner = %s AND type = %s",
            [patient, "Observation"],
        )
        record, sealed = cursor.fetchone()
        damaged = bytes(sealed[:-1]) + bytes([bytes(sealed)[-1] ^ 1])
        cursor.execute("UPDATE ehr_body SET sealed = %s WHERE record = %s", [damaged, record])
    return record
