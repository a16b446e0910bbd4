import json
import os
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command

from audit import sequencer, signing
from audit.tlog.notes import Signer, Use
from tests.installation import ROOT
from tests.wardkey.verifier.logs import events_of, history
from wardkey.verifier.cli import main

ALONE = (
    "import sys; sys.modules.update(django=None, celery=None, torch=None); import wardkey.verifier.cli as c; c.main()"
)


@pytest.fixture
def log(db, tmp_path, capsys):
    history()
    call_command("audit", "export", tmp_path / "log")
    capsys.readouterr()
    return tmp_path / "log"


@pytest.fixture
def run(capsys):
    def run(file, *arguments, key=None):
        with pytest.raises(SystemExit) as ended:
            main([str(file), "--key", str(key or signing.signer().key), *map(str, arguments)])
        return ended.value.code, capsys.readouterr().out

    return run


def test_an_auditor_verifies_an_export_with_no_django_and_no_home(installation, tmp_path):
    (tmp_path / "kept").write_text(installation.run("audit", "checkpoint").stdout)
    installation.run("audit", "export", tmp_path / "log")
    key = installation.run("audit", "key").stdout.strip()
    command = [sys.executable, "-c", ALONE, tmp_path / "log", "--key", key, "--since", tmp_path / "kept", "--json"]
    done = subprocess.run(command, env={"PYTHONPATH": str(ROOT)}, capture_output=True, check=True)
    report = json.loads(done.stdout)
    assert [report[name] for name in ("ok", "events", "replayed", "problems", "since")] == [True, 2, 2, [], 1]


def test_a_narrow_terminal_or_a_closed_pipe_changes_no_verdict(db, tmp_path):
    (tmp_path / "note").write_text(signing.sign_statement("certificate", "Szpital w Łodzi\n"), encoding="utf-8")
    command = [sys.executable, "-c", ALONE, tmp_path / "note", "--key", str(signing.signer().key)]
    env = {"PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "cp1252"}
    assert rb"w \u0141odzi" in subprocess.run(command, env=env, capture_output=True, check=True).stdout
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run([*command, "--html", tmp_path / "page"], env=env, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr, (tmp_path / "page").exists()) == (0, b"", True)


def test_an_export_holds_the_event_of_its_own_making(log):
    last = events_of(log.read_bytes().splitlines())[-1]
    assert (last["act"], last["actor"]) == ("read-log", "operator")


def test_an_export_replaces_an_earlier_one_and_no_other_file(log):
    before = log.read_bytes()
    call_command("audit", "export", log)
    assert log.read_bytes().count(b"\n") == before.count(b"\n") + 1
    log.write_text("my thesis")
    for path, reason in ((log, "not an earlier export"), (log.parent, "not an earlier"), (log / "a", "no folder")):
        with pytest.raises(CommandError, match=reason):
            call_command("audit", "export", path)
    assert [(one.name, one.read_text()) for one in log.parent.iterdir()] == [("log", "my thesis")]


def test_every_report_says_what_is_not_proved(log, run, tmp_path):
    status, text = run(log, "--html", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert (status, text[:3]) == (0, "OK:")
    for report in (text, html, run(log, "--json")[1]):
        assert "No witness was required" in report
        assert "That every access was logged" in report
    assert not any(outside in html for outside in ("src=", "href=", "url(", "@import"))


def test_a_problem_gives_status_1_and_its_line(log, run):
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[:2] + lines[3:]))
    status, text = run(log, "--json")
    assert (status, json.loads(text)["ok"], json.loads(text)["problems"][0]["line"]) == (1, False, 3)


def test_a_key_and_a_checkpoint_may_be_files_saved_on_windows(log, run, tmp_path):
    (tmp_path / "key").write_text(f"{signing.signer().key}\n", encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "kept").write_text(
        f"\n{sequencer.sequence()}\n".replace("\n", " \n"), encoding="utf-8-sig", newline="\r\n"
    )
    assert run(log, "--since", tmp_path / "kept", key=tmp_path / "key")[0] == 0


def test_a_bad_argument_is_a_problem_that_names_its_cause(log, run, tmp_path):
    other = Signer("other", Use.LOG, bytes(32))
    (tmp_path / "kept").write_text(str(other.sign(sequencer.sequence().note.text)))
    for (status, text), cause in [
        (run(tmp_path / "absent", "--json"), "absent can't be read"),
        (run(log, "--json", key="nonsense"), "--key is neither a key nor a file"),
        (run(log, "--json", key=other.key), "not signed by the key other"),
        (run(log, "--json", "--since", tmp_path / "kept"), "kept: it is not signed by"),
        (run(log, "--json", "--witness", other.key), "not the Ed25519 key of a witness"),
    ]:
        assert status == 1
        assert cause in json.loads(text)["problems"][0]["message"]


def test_the_page_never_overwrites_the_evidence(log, run):
    before = log.read_bytes()
    assert "would overwrite" in run(log, "--html", log)[0]
    assert log.read_bytes() == before


def test_an_earlier_page_that_said_ok_does_not_outlive_a_missing_export(log, run, tmp_path):
    run(log, "--html", page := tmp_path / "page")
    assert run(tmp_path / "absent", "--html", page)[0] == 1
    assert "FAILED" in page.read_text()


def test_a_statement_verifies_until_a_word_changes(db, run, tmp_path):
    note = signing.sign_statement("erasure-certificate", "Chart 12 was erased.")
    (file := tmp_path / "certificate").write_text(note, newline="\r\n")
    status, text = run(file, "--json")
    assert (status, json.loads(text)["statement"]) == (
        0,
        {"kind": "erasure-certificate", "body": "Chart 12 was erased.\n"},
    )
    file.write_text(note.replace("Chart 12", "Chart 13"))
    status, text = run(file)
    assert (status, "Chart 13" in text) == (1, False)
