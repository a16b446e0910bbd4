"""This Wardkey asking witnesses, all of them servers that the tests start on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.core.management import CommandError, call_command

from audit import sequencer, witnesses
from audit.export import export
from audit.models import Witness
from audit.receipts import receipt
from audit.tlog.notes import Signer, Use
from audit.tlog.witnessing import Submission
from tests.audit import ward
from tests.installation import Installation, wait_for
from tests.wardkey.verifier.logs import check, events_of, exported, forged, history, messages

SIGNER = Signer("example.org/witness", Use.WITNESS, b"w" * 32)


def cosigning(submission, signer=SIGNER):
    return 200, str(signer.cosign(submission.checkpoint.note, 1_800_000_000))


@pytest.fixture
def stand_in(db):
    """A registered witness, whose `answer` a test can replace."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            submission = Submission.parse(self.rfile.read(int(self.headers["Content-Length"])))
            server.asked.append((self.path, submission.old))
            status, text = server.answer(submission)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            for piece in [text] if isinstance(text, str) else text:
                self.wfile.write(piece.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.asked, server.handle_error = cosigning, [], lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        call_command("witness", "add", str(SIGNER.key), f"http://127.0.0.1:{server.server_port}/w/")
        yield server
        server.shutdown()


def test_an_export_and_a_receipt_carry_the_cosignature_that_an_auditor_requires(stand_in):
    _, patient = history()
    for lines in (export(sequencer.sequence_and_witness()), receipt(patient)):
        report = check(lines, witnesses=[SIGNER.key])
        assert (report.ok, report.witnesses[0].time) == (True, "2027-01-15 08:00:00 UTC")
        assert not any("No witness" in limit for limit in report.not_proved)
    assert stand_in.asked == [("/w/add-checkpoint", 0)]


def test_a_cosignature_vouches_for_no_later_event_and_no_rewritten_log(stand_in):
    history()
    witnessed = sequencer.sequence_and_witness()
    ward.admit()
    assert f"only {witnessed.size} of the log's {witnessed.size + 1}" in messages(
        check(exported(), witnesses=[SIGNER.key])
    )
    header, *lines = forged(events_of(exported())[:-2])
    assert "has not cosigned this log" in messages(check([header, *lines], witnesses=[SIGNER.key]))
    stolen = json.loads(header)
    stolen["checkpoints"][0] += str(witnessed.note.signatures[-1])
    assert "does not verify" in messages(check([json.dumps(stolen).encode() + b"\n", *lines], witnesses=[SIGNER.key]))


def test_a_witness_that_stands_at_another_size_is_asked_again_from_there(stand_in):
    history()
    stand_in.answer = lambda submission: cosigning(submission) if submission.old == 3 else (409, "3\n")
    assert SIGNER.key.signature_on(sequencer.sequence_and_witness().note)
    assert [old for _, old in stand_in.asked] == [0, 3]


def trickle(_):
    return 200, (threading.Event().wait(0.02) or "x" for _ in range(100_000))


@pytest.mark.parametrize(
    ("answer", "trouble"),
    [
        (lambda _: (422, ""), "refuses a fork"),
        (lambda _: (409, "999999\n"), "has cosigned a log of 999999 events"),
        (lambda _: (301, ""), "may need https"),
        (lambda _: (307, ""), "status 307"),
        (lambda _: (200, "nonsense"), "no valid cosignature"),
        (lambda one: cosigning(one, Signer(SIGNER.key.name, Use.WITNESS, b"x" * 32)), "no valid cosignature"),
        (trickle, "no valid cosignature"),
    ],
)
def test_a_witness_that_fails_is_named_and_the_checkpoint_is_still_given(
    stand_in, capsys, monkeypatch, answer, trouble
):
    stand_in.answer = answer
    if answer is trickle:
        monkeypatch.setattr(witnesses, "PATIENCE", 0.5)
    capsys.readouterr()
    call_command("audit", "checkpoint")
    out, err = capsys.readouterr()
    assert out == str(sequencer.sequence())
    assert trouble in err
    assert {path for path, _ in stand_in.asked} == {"/w/add-checkpoint"}


def test_a_slow_witness_holds_up_no_sequencing_and_is_asked_once_at_a_time(stand_in):
    released, collector = threading.Event(), witnesses.Collector()
    stand_in.answer = lambda submission: released.wait() and cosigning(submission)
    first = sequencer.sequence()
    collector.step(first)
    wait_for(lambda: stand_in.asked)
    ward.admit()
    assert sequencer._step(collector)
    assert (sequencer.latest().size, len(stand_in.asked), Witness.objects.get().size) == (first.size + 1, 1, 0)
    released.set()
    wait_for(lambda: sequencer._step(collector) and Witness.objects.get().size == first.size)


@pytest.mark.parametrize("url", ["witness.example", "ftp://witness.example", "https://me:secret@witness.example"])
def test_a_witness_needs_a_plain_web_address(db, url):
    with pytest.raises(CommandError, match="address is"):
        call_command("witness", "add", str(SIGNER.key), url)
    assert not Witness.objects.exists()


def test_one_wardkey_witnesses_another(installation, tmp_path):
    other = Installation(tmp_path / "other")
    try:
        other.run("init")
        key = installation.run("audit", "key").stdout.strip()
        (tmp_path / "log.key").write_text(f"{key}\n")
        witness = other.run("witness", "watch", tmp_path / "log.key").stdout.split()[-2]
        with other.serve("serve", "--web-processes", "1") as url:
            installation.run("witness", "add", witness, f"{url}/witness")
            installation.run("audit", "checkpoint")
            installation.run("audit", "export", tmp_path / "log")
    finally:
        other.remove()
    verify = "from wardkey.verifier.cli import main; main()"
    done = installation.python("-c", verify, tmp_path / "log", "--key", key, "--witness", witness)
    assert "cosigned the first 3 events" in done.stdout
