"""The cost of an empty round between separate installations, over HTTP and Celery, as the sites grow in number.

Empty means that the arithmetic on rows is left out. All else is the product's: polling, signatures, jobs, masks, the
charge and the log. Each site is one process, and the coordinator is `wardkey serve`. Needs redis-server on the PATH.
"""

import argparse
import logging
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import threading
import time
import types
from contextlib import ExitStack
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import django

from benchmarks.harness import scratch
from benchmarks.harness.scratch import Environment

_DATASET = "medical-costs"
_WARM_UP = 2  # rounds


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _found(name: str) -> str:
    from mlops.federation import peers
    from wardkey import installation

    installation.create(name)
    return peers.identity().key


def _answer_emptily(by: Any, plan: Any, source: Any, memory: Any, turn: Any, approver: str) -> Any:
    import numpy as np

    from mlops.training import charges
    from mlops.training.protocol import layout, site

    charges.charge(plan, source, turn.stage, len, approver)
    length = layout.length(plan.recipe, turn.stage) // (2 if turn.stage == "evaluation" else 1)
    work = site.Work(np.full(length, 100.0 if turn.stage == "survey" else 0.0))
    worker: Any = types.SimpleNamespace(**{turn.stage: lambda *_: work})
    return site.answer(plan, memory, turn, lambda: worker)


def _site(environment: Environment, name: str, line: Connection) -> None:
    os.environ.clear()
    os.environ.update(environment)
    django.setup()
    logging.getLogger("wardkey.federation").disabled = True  # the coordinator comes late and goes first
    empty: Any = types.SimpleNamespace(answer=_answer_emptily, load=lambda *_: None, audit=lambda *_: None)
    sys.modules["mlops.training.local"] = empty

    from mlops.federation import peers
    from mlops.releases.spending import set_budget
    from mlops.training import participation, run_status
    from policies.actors import operator
    from wardkey import celery
    from wardkey.serving import scheduler

    def approve() -> None:
        while not participation.plans_waiting():
            time.sleep(0.2)
        participation.approve(by=operator(), run=run_status.runs(operator())[0].id)

    line.send(_found(name))
    for peer, key, url in line.recv():
        if peer != name:
            peers.introduce(by=operator(), name=peer, key=key, url=url)
    set_budget(by=operator(), name="records", epsilon=10**9, delta=10**9, share=None, unreviewed=None)
    threading.Thread(target=approve, daemon=True).start()
    scheduler.start(threading.Event())
    celery.run("short", "training")


def _coordinate(keys: dict[str, str], rounds: int) -> list[float]:
    """Seconds from the close of each round to the close of the next, by the coordinator's log."""
    from audit.models import Event
    from mlops.federation import peers
    from mlops.training import coordinating, run_status
    from policies.actors import operator
    from policies.ledger.history import decode

    for name, key in keys.items():
        peers.introduce(by=operator(), name=name, key=key)
    own = {"target": "charges", "rounds": _WARM_UP + rounds, "patience": 60}
    plan = coordinating.start(by=operator(), name="empty", dataset=_DATASET, sites=list(keys), settings=own)
    give_up = time.monotonic() + 900
    while (run := run_status.find(operator(), plan.id)).open and time.monotonic() < give_up:
        time.sleep(1)
    if run.state != "done" or [point.sites for point in run.curve] != [len(keys)] * (_WARM_UP + rounds):
        raise RuntimeError(f"the run is {run.state}: {run.cause or run.step}")
    closes = Event.objects.filter(act="close-round").order_by("seq").values_list("data", flat=True)
    times = [decode(data).time for data in closes][-rounds - 3 : -2]  # before calibration and evaluation
    return [(end - start) / 1000 for start, end in pairwise(times)]


def _measure(sites: int, rounds: int, redis: str) -> list[float]:
    spawn, port = multiprocessing.get_context("spawn"), _free_port()
    with ExitStack() as ending:
        homes = [ending.enter_context(scratch.installation(scratch.WARDKEY)) for _ in range(sites + 1)]
        centre, *others = (one | {"REDIS_URL": redis, "OMP_NUM_THREADS": "1"} for one in homes)
        lines = {}
        for number, environment in enumerate(others, 1):
            lines[f"Site {number}"], theirs = spawn.Pipe()
            (process := spawn.Process(target=_site, args=(environment, f"Site {number}", theirs))).start()
            theirs.close()
            ending.callback(process.join)
            ending.callback(process.kill)
        coordinator = "Coordinator", scratch.call(centre, _found, "Coordinator"), f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "wardkey", "serve", "--port", str(port)]
        server = ending.enter_context(subprocess.Popen(command, env=centre, stdout=subprocess.PIPE))
        ending.callback(server.terminate)
        if not (server.stdout and server.stdout.readline()):
            raise RuntimeError("the coordinator did not start")
        keys = {name: line.recv() for name, line in lines.items()}
        for line in lines.values():
            line.send([coordinator, *((name, key, "") for name, key in keys.items())])
        return scratch.call(centre, _coordinate, keys, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[3, 5, 10, 20])
    parser.add_argument("--rounds", type=int, default=20)
    asked, port = parser.parse_args(), _free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as redis:
        try:
            print(f"{scratch.database_name()} and Redis, {os.cpu_count()} cores for all hospitals. Seconds a round:")
            print(f"{'Sites':>5} {'Median':>7} {'Slowest':>8}")
            for sites in asked.sites:
                seconds = _measure(sites, asked.rounds, f"redis://127.0.0.1:{port}")
                print(f"{sites:5} {statistics.median(seconds):7.2f} {max(seconds):8.2f}", flush=True)
        finally:
            redis.terminate()


if __name__ == "__main__":
    main()
