"""One of the demo's other hospitals: a Wardkey with its own keys and database, in one process and with no portal.

It prints its key, reads its peers from a line of standard input, and ends when that closes. Its rows are uploaded
tables of synthetic patients, and its synthetic officer approves every study that fits one of them.
"""

import io
import json
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.utils.timezone import localdate

from audit import sequencer
from ehr.spreadsheets import csv_lines
from mlops.datasets import catalogue, rows
from mlops.datasets.derivation import Deriver
from mlops.datasets.schema import Column, DatasetError, Schema
from mlops.federation import peers
from mlops.joint import participation as joint_participation
from mlops.joint import status as joint_status
from mlops.modelling.recipe import mismatch
from mlops.training import participation, run_status
from policies.actors import operator
from privacy.dp.cost import EPSILON
from wardkey import celery, installation
from wardkey.demo import synthetic
from wardkey.demo.federation import COSTS, define_costs
from wardkey.serving import scheduler

PATIENTS = 1000
_DATASETS = ("covid-blood-tests", COSTS)


def live(name: str, seed: int) -> None:
    installation.create(name)
    print(peers.identity().key, flush=True)
    for peer, key, url in json.loads(sys.stdin.readline()):
        peers.introduce(by=operator(), name=peer, key=key, url=url)
    threading.Thread(target=_end_with_the_demo, daemon=True).start()
    define_costs()
    _stock(seed)
    scheduler.start(never := threading.Event())
    threading.Thread(target=sequencer.run, args=[never], daemon=True).start()
    threading.Thread(target=_act_as_officer, daemon=True).start()
    celery.run("short", "training")


def _end_with_the_demo() -> None:
    sys.stdin.read()
    os._exit(0)


def _stock(seed: int) -> None:
    held, today = {one.name: one for one in catalogue.datasets(operator())}, localdate()
    lacking = {name: one for name in _DATASETS if f"our-{name}" not in held and (one := held[name].definition)}
    derivers = {name: Deriver(definition, today.year) for name, definition in lacking.items()}
    tables: dict[str, list[Any]] = {name: [] for name in lacking}
    for chart in synthetic.charts(PATIENTS if lacking else 0, seed=seed, today=today):
        patient, *records = (entry["resource"] for entry in chart.bundle["entry"])
        for name, deriver in derivers.items():
            tables[name].extend(deriver.rows(patient | {"birthDate": patient["birthDate"][:4]}, records))
    for name, table in tables.items():
        schema = Schema(lacking[name].schema.columns)
        lines = (list(_cells(schema.columns, row)) for row in table)
        file = io.BytesIO("".join(csv_lines([[one.name for one in schema.columns], *lines])).encode())
        rows.upload(by=operator(), name=f"our-{name}", schema=schema, file=file, basis="Synthetic", budget=50 * EPSILON)


def _cells(columns: tuple[Column, ...], row: Any) -> Iterator[str | float]:
    for column, cell in zip(columns, row, strict=True):
        if column.type == "list":
            yield ",".join(name for name, held in zip(column.categories, cell, strict=True) if held)
        elif column.numeric:
            yield "" if math.isnan(cell) else float(f"{cell:g}")
        else:
            yield "" if cell < 0 else column.categories[cell]


def _act_as_officer() -> None:
    while True:
        time.sleep(0.5)
        _decide_plans()
        decide_joint_statistics()


def _decide_plans() -> None:
    for run in run_status.runs(operator()) if participation.plans_waiting() else ():
        own = (one for one in catalogue.datasets(operator()) if one.definition is None)
        fitting = next((one.name for one in own if not mismatch(run.plan.recipe, one.schema)), "none")
        try:
            if run.part == "invited":
                participation.approve(by=operator(), run=run.id, dataset=fitting)
        except DatasetError:
            with suppress(DatasetError):  # it has been cancelled since
                participation.decline(by=operator(), run=run.id)


def decide_joint_statistics() -> None:
    """Approves each question about a dataset of which this hospital has a table, and declines the others."""
    for joint in joint_status.recent(operator()) if joint_status.invitations_waiting() else ():
        try:
            if joint.part == "invited":
                joint_participation.approve(by=operator(), id_=joint.id, dataset=f"our-{joint.proposal.dataset}")
        except DatasetError:
            with suppress(DatasetError):  # it has been cancelled since
                joint_participation.decline(by=operator(), id_=joint.id)
