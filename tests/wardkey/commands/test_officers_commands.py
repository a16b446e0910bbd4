"""`wardkey policy`, `labels`, `audit compare` and `audit rebuild`."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from msgspec.structs import replace

from ehr.gate.store.comparing import compare_with_log
from ehr.models.value_sets import vocabulary
from ehr.oversight.erasure import requests as erasure
from policies.actors import operator
from policies.editing import versions
from policies.engine import default_policy
from policies.ledger import reconciling
from policies.models import Relationship
from policies.wards import relationships
from tests import ward
from tests.ehr.oversight.test_relabelling import DOCUMENT, coded_chart


@pytest.fixture
def run(db):
    def command(*arguments):
        call_command(*map(str, arguments), stdout=(printed := io.StringIO()))
        return printed.getvalue()

    return command


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ('"emergency_minutes": 60, "emergency_minutes": 240', "'emergency_minutes' is given twice"),
        ('"emergency_minutes": NaN', r"at `\$.emergency_minutes`"),
    ],
)
def test_a_slip_in_a_policy_file_is_named(run, tmp_path, written, cause):
    (file := tmp_path / "policy.json").write_text(run("policy", "show").replace('"emergency_minutes": 240', written))
    with pytest.raises(CommandError, match=cause):
        run("policy", "check", file)


def test_the_operator_edits_the_policy_as_a_file(run, tmp_path):
    document, file = json.loads(run("policy", "show")), tmp_path / "policy.json"
    file.write_text(json.dumps(document | {"emergency_minutes": 60}), "utf-16")
    assert "lasts 60 minutes, not 240" in run("policy", "check", file)
    assert run("policy", "proposals") == "No proposal is waiting.\n"
    assert run("policy", "approve", run("policy", "propose", file).split()[-1]) == "Version 2 is in force.\n"
    assert [json.loads(run("policy", "show", *one))["emergency_minutes"] for one in ([], [1])] == [60, 240]

    file.write_text(json.dumps(document))
    assert "needs a second approver" in run("policy", "propose", file)
    with pytest.raises(CommandError, match="needs a second approver"):
        run("policy", "approve", run("policy", "proposals").split()[1].rstrip(","))
    run("policy", "withdraw")
    code = versions.propose(by=ward.user("privacy-officer", username="pat"), policy=default_policy(), base=2)
    assert f"Proposal {code}, by pat" in run("policy", "proposals")
    run("policy", "approve", code)
    assert "proposed by pat, published by operator\n  Everyone: Emergency access lasts 240" in run("policy", "history")


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "line 1 column 2"), ('{"roles": {"a": {"purposes": [1]}}}', r"\$.roles\[...\].purposes")]
)
def test_a_bad_policy_file_is_refused_with_the_place(run, tmp_path, text, cause):
    (tmp_path / "policy.json").write_text(text)
    with pytest.raises(CommandError, match=cause):
        run("policy", "propose", tmp_path / "policy.json")


def test_a_value_set_is_added_and_applied_with_no_worker(run, tmp_path, request):
    request.addfinalizer(vocabulary.cache_clear)
    chart = coded_chart()
    (tmp_path / "set.json").write_bytes(DOCUMENT)
    assert "up to date" in run("labels", "add", tmp_path / "set.json", "--category", "hiv")
    assert ward.seen(ward.user("partner", chart), chart) == {"p"}
    assert "Local HIV codes\nEvery chart's labels are up to date" in run("labels", "list")
    assert json.loads(run("audit", "compare", "--json")) == {"ok": True, "count": 0, "differences": []}


def test_compare_fails_on_a_difference_until_it_is_rebuilt(run):
    Relationship(ward.admit().id, "user:\x1b[2J", "care").save()
    with pytest.raises(CommandError, match="differences from the log: 1"):
        run("audit", "compare")
    assert r"relationship care user:\x1b[2J: it is in the table, and not in the log" in run("audit", "rebuild")
    assert "agree with the log" in run("audit", "compare")


def _compare_among_writers():
    charts, doctor, officer = [ward.admit() for _ in range(2)], ward.user("doctor"), ward.user("privacy-officer")

    def write(chart, turn):
        care = {"by": operator(), "account": ward.account_of(doctor), "patients": [chart.id]}
        chart.add(ward.observation("weight", turn))
        relationships.relate(**care)
        ward.withdraw(ward.consent(chart, "deny", doctor))
        relationships.unrelate(**care)

    def administer(_, turn):
        leaving = ward.admit(ward.note("note"))
        erasure.ask_erasure(by=ward.user("patient", leaving), patient=leaving.id, reason="Moving away")
        erasure.erase(by=officer, patient=leaving.id)
        versions.publish(by=officer, policy=replace(default_policy(), emergency_minutes=200 - turn), base=turn + 1)

    def repeat(step, chart):
        for turn in range(12):
            step(chart, turn)
        connection.close()

    found = []
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(repeat, *one) for one in [(write, charts[0]), (write, charts[1]), (administer, None)]]
        while not all(writer.done() for writer in writers):
            found += compare_with_log(operator(), lambda *_: None)
            found += reconciling.rebuild(by=operator(), progress=lambda *_: None)
    for writer in writers:
        writer.result()
    return found


def test_writers_raise_no_false_alarm_and_the_log_still_verifies(installation, tmp_path):
    assert installation.call(_compare_among_writers) == []
    installation.run("audit", "export", tmp_path / "log")
    key = installation.run("audit", "key").stdout.strip()
    verify = "import sys; from wardkey.verifier.cli import main; sys.exit(main())"
    assert json.loads(installation.python("-c", verify, tmp_path / "log", "--key", key, "--json").stdout)["ok"]
