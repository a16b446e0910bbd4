"""What /health makes of the parts' presence and of the log's backlog."""

import pytest

from audit import sequencer
from policies import ledger
from policies.actors import operator
from wardkey.serving.health import LONGEST_LAG_MS
from wardkey.serving.ports import CannotServe
from wardkey.serving.presence import present
from wardkey.serving.supervisor import serve


def test_health_is_503_without_worker_and_sequencer(client, db):
    response = client.get("/health")
    assert response.status_code == 503
    assert response.json() == {"database": True, "keys": True, "worker": False, "sequencer": False}


def test_a_sequencer_that_runs_but_does_not_seal_is_not_ready(client, db, monkeypatch):
    with ledger.organisation(operator()) as home:
        logged = home.record("read-log").time
    monkeypatch.setattr("wardkey.serving.health.now", lambda: logged + LONGEST_LAG_MS + 1)
    with present("worker"), present("scheduler"):
        assert client.get("/health").json()["sequencer"] is False
        sequencer.sequence()
        assert client.get("/health").status_code == 200


@pytest.mark.parametrize(("port", "processes"), [(0, 1), (65536, 1), (8000, 0), (8000, 65)])
def test_numbers_out_of_range_start_nothing(port, processes):
    with pytest.raises(CannotServe, match="must be between"):
        serve(port, print, processes)


def test_ready_asks_only_for_what_charts_need(client, db):
    response = client.get("/health/ready")
    assert (response.status_code, response.json()) == (200, {"database": True, "keys": True})
