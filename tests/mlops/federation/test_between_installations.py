"""Three installations, each one process with its own database and keys, finish a run over HTTP through two crashes."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack
from wsgiref.simple_server import make_server

import pytest

from tests.installation import Installation, free_port

ROUNDS = 6
_LIVE = "import django, runpy, sys; django.setup(); runpy.run_path(sys.argv[1])['live'](*sys.argv[2:])"


def live(name, port):
    """Web server, scheduler and worker, as `wardkey serve` has them. Each line of input is a call of `Desk`."""
    from ehr.jobs import broker
    from wardkey import celery, installation
    from wardkey.serving import scheduler
    from wardkey.wsgi import application

    installation.create(name)
    broker.tidy()
    broker.app.conf.broker_transport_options = {"polling_interval": 0.1}
    threading.Thread(target=make_server("127.0.0.1", int(port), application).serve_forever, daemon=True).start()
    threading.Thread(target=_obey, args=[os.fdopen(os.dup(1), "w")], daemon=True).start()
    os.dup2(2, 1)
    scheduler.start(threading.Event())
    celery.run("short", "training")


def _obey(answers):
    try:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            print(json.dumps(getattr(Desk, name)(*arguments)), file=answers, flush=True)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(1)


class Desk:
    def wardkey(*arguments):
        import io

        from django.core.management import call_command

        call_command(*arguments, stdout=(printed := io.StringIO()))
        return printed.getvalue().strip()

    def run():
        from mlops.training import reports, run_status
        from policies.actors import operator

        return next(map(reports.of_run, run_status.runs(operator())), {})

    def stock(seed):
        from tests.mlops.runs import upload_markers

        upload_markers(seed)

    def stall():
        """The next training step never returns, so that a kill finds the worker in the middle of a round."""
        from mlops.learning.learner import Learner

        stalled = threading.Event()
        Learner.train = lambda *_: (stalled.set(), time.sleep(600))
        return stalled.wait(120)

    def budget_ledger():
        from audit.models import Event
        from policies.ledger import open_details
        from policies.ledger.history import decode
        from policies.models import Spending
        from privacy.models import organisation_keys

        events = Event.objects.filter(act="answer-round").order_by("seq").values_list("data", flat=True)
        answers = [open_details(decode(data), organisation_keys()) for data in events]
        return list(Spending.objects.values_list("epsilon", "stage")), [(one["turn"], one["stage"]) for one in answers]

    def verifies(file):
        from audit.tlog.notes import Key, Use
        from wardkey.verifier.anchors import Trust
        from wardkey.verifier.verify import verify

        Desk.wardkey("audit", "export", file)
        with open(file, "rb") as log:  # noqa: PTH123
            return list(map(str, verify(log, Trust(Key.parse(Desk.wardkey("audit", "key"), Use.LOG))).problems.listed))


class Hospital:
    def __init__(self, home):
        self.name, self.port, self.installation = home.name, free_port(), Installation(home)
        self.installation.env |= {"WARDKEY_JOB_LEASE_SECONDS": "5", "OMP_NUM_THREADS": "1"}
        self.start()

    def start(self):
        with self.installation.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _LIVE, __file__, self.name, str(self.port)], env=self.installation.env,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True,
            )  # fmt: skip

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def ask(self, *call):
        print(json.dumps(call), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.installation.log.read_text()
        return json.loads(line)

    def json(self, *arguments):
        return json.loads(self.ask("wardkey", *arguments, "--json"))

    def run(self):
        return self.ask("run")

    def until(self, condition):
        deadline = time.monotonic() + 240
        while not ((run := self.run()) and condition(run)):
            assert time.monotonic() < deadline and run.get("state") != "failed", run
            time.sleep(0.3)
        return run


@pytest.fixture
def hospitals(tmp_path):
    with ExitStack() as ending:
        three = [Hospital(tmp_path / name) for name in ("north", "south", "east")]
        for one in three:
            ending.callback(one.installation.remove)
            ending.callback(one.kill)
        yield three


def test_a_run_survives_the_death_of_a_site_and_of_its_coordinator_and_spends_nothing_twice(hospitals, tmp_path):
    north, south, east = hospitals
    keys = {one: one.ask("wardkey", "peer", "key") for one in hospitals}
    for seed, one in enumerate(hospitals):
        one.ask("stock", seed)
        for other in set(hospitals) - {one}:
            address = ["--url", f"http://127.0.0.1:{north.port}"] * (other is north)
            one.ask("wardkey", "peer", "add", other.name, keys[other], *address)
    run = north.json("federate", "start", "screen", "--dataset=markers", "--target=ill", f"--rounds={ROUNDS}")["id"]
    for one in (north, east, south):
        one.until(lambda run: run["part"] == "invited")
        one.json("federate", "approve", run[:8])

    assert south.ask("stall")
    south.kill()
    stuck = north.until(lambda run: sorted(site["status"] for site in run["sites"]).count("ready") == 2)
    assert stuck["step"].startswith("round")
    north.kill()  # with two of the round's three shares in hand
    south.start(), north.start()

    for one in hospitals:
        one.until(lambda run: run["part"] == "done")
    cards = [json.loads(one.ask("wardkey", "model", "card", "screen@1")) for one in hospitals]
    assert len({card["weights"] for card in cards}) == 1
    assert [(point["round"], point["sites"]) for point in cards[0]["curve"]] == [(n + 1, 3) for n in range(ROUNDS)]
    assert cards[0]["score"]["metrics"]["auc"] > 0.75
    for one in hospitals:
        spending, answers = one.ask("budget_ledger")
        assert (sum(epsilon for epsilon, _ in spending), [stage for _, stage in spending]) == (
            3 * 10**6,
            ["released"] * 3,
        )
        assert [turn for turn, _ in answers] == list(range(1, ROUNDS + 3))
        assert Counter(stage for _, stage in answers) == {"survey": 1, "train": ROUNDS, "evaluation": 1}
        assert one.ask("verifies", str(tmp_path / f"{one.name}.jsonl")) == []
        assert "Traceback" not in one.installation.log.read_text()
