"""The demo's two other hospitals, and the first two models that the three train together."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection

from mlops.datasets import catalogue
from mlops.datasets.definitions import ready_documents
from mlops.federation import peers
from mlops.training import coordinating, participation, run_status
from policies.accounts.users import find_account
from policies.actors import Actor, operator
from wardkey.demo import home
from wardkey.demo.synthetic import HOSPITAL

NEIGHBOURS = ("Otterwick Community Hospital", "Saltmarsh Teaching Hospital")
COSTS = "everyday-costs"
_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "covid-screening": ("covid-blood-tests", {"target": "covid", "protect": ["age", "sex", "ethnicity"]}),
    "yearly-cost": (COSTS, {"target": "charges"}),
}
_SETTINGS = {"rounds": 15, "reserve": 0.2}
_MOST_CHARGED = 3000
_LIVE = (
    "import django, sys; django.setup(); from wardkey.demo.neighbour import live; live(sys.argv[1], int(sys.argv[2]))"
)


def federate(url: str) -> None:
    """Runs in a thread of the demo. It returns when the other hospitals exit, which they do when the demo does."""
    processes = {name: _spawn(name, seed) for seed, name in enumerate(NEIGHBOURS, 1)}
    keys = {name: process.stdout.readline().strip() for name, process in processes.items() if process.stdout}
    for name, process in processes.items():
        peers.introduce(by=operator(), name=name, key=keys[name])
        others = [(HOSPITAL, peers.identity().key, url), *((one, keys[one], "") for one in keys if one != name)]
        print(json.dumps(others), file=process.stdin, flush=True)
    define_costs()
    if _MODELS.keys().isdisjoint(run.plan.name for run in run_status.runs(operator())):
        _start_runs()
    connection.close()
    for process in processes.values():
        process.wait()


def define_costs() -> None:
    """Noise grows with a column's bounds, and the synthetic charges are far below those of `medical-costs`."""
    if COSTS not in {one.name for one in catalogue.datasets(operator())}:
        document = json.loads(ready_documents()["medical-costs"])
        fields = {one["name"]: one for one in document["fields"] if one["name"] != "claims"}  # which no doctor sees
        fields["charges"]["constraints"]["maximum"] = _MOST_CHARGED
        about = f"Each patient's charges in a year, counted up to {_MOST_CHARGED:,} dollars."
        document |= {"title": "Everyday costs", "description": about, "fields": list(fields.values())}
        catalogue.define(by=operator(), name=COSTS, document=json.dumps(document).encode())


def _spawn(name: str, seed: int) -> "subprocess.Popen[str]":
    folder = Path(settings.WARDKEY_HOME) / f"neighbour-{seed}"
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / home.marker().name).touch(mode=0o600)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _LIVE, name, str(seed)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
        env=os.environ | {"WARDKEY_HOME": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)}, start_new_session=True,
    )  # fmt: skip


def _start_runs() -> None:
    researcher, officer = (Actor(find_account(user).id, "demo") for user in ("researcher", "officer"))
    plans = [
        coordinating.start(by=researcher, name=name, dataset=dataset, settings=own | _SETTINGS)
        for name, (dataset, own) in _MODELS.items()
    ]
    for plan in plans:
        while not (run := run_status.find(officer, plan.id)).part and run.open:
            time.sleep(0.2)
        if run.part == "invited":
            participation.approve(by=officer, run=plan.id)
