"""This Wardkey as the witness of another log."""

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from audit import signing, watching
from audit.models import WatchedLog
from audit.tlog import merkle
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.entry import leaf_hash
from audit.tlog.notes import Note, Signer, Use
from audit.tlog.witnessing import LONGEST_BODY, Submission

OTHER = Signer("example.org/log", Use.LOG, b"l" * 32)


def root(leaves):
    tree = merkle.Frontier()
    for leaf in leaves:
        tree.append(leaf_hash(leaf.encode()))
    return tree.root()


def submission(old, leaves, signer=OTHER):
    """Each letter of `leaves` is an entry."""
    path = merkle.consistency_path(min(old, len(leaves)), len(leaves))
    proof = [root(leaves[node.start : node.stop]) for node in path]
    return Submission(old, proof, Checkpoint.sign(signer, len(leaves), root(leaves)))


def post(body):
    return Client(enforce_csrf_checks=True).post("/witness/add-checkpoint", bytes(body), "text/plain")


@pytest.fixture(autouse=True)
def watched(db):
    call_command("witness", "watch", str(OTHER.key))
    assert post(submission(0, "abc")).status_code == 200


def test_a_checkpoint_that_extends_the_last_is_stored_and_cosigned():
    sent = submission(3, "abcdefg")
    answer = post(sent)
    assert signing.signer(Use.WITNESS).key.signature_on(Note.parse(str(sent.checkpoint) + answer.text))
    assert WatchedLog.objects.get().checkpoint == str(sent.checkpoint)
    assert post(submission(7, "abcdefg")).status_code == 200


@pytest.mark.parametrize("fork", ["abX", "abXde", "Xbcd"])
def test_a_fork_is_refused_and_kept_as_evidence(fork, capsys):
    assert post(sent := submission(3, fork)).status_code == 422
    log = WatchedLog.objects.get()
    assert (log.size, log.refused) == (3, str(sent.checkpoint))
    call_command("witness", "list")
    assert "REFUSED" in capsys.readouterr().out


@pytest.mark.parametrize("old", [0, 2, 4])
def test_a_wrong_old_size_is_told_the_right_one(old):
    answer = post(submission(old, "Xbcde"))
    assert (answer.status_code, answer["Content-Type"], answer.content) == (409, "text/x.tlog.size", b"3\n")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (submission(3, "ab"), 400),
        (submission(3, "abcd", Signer(OTHER.key.name, Use.LOG, b"x" * 32)), 403),
        (submission(3, "abcd", Signer("example.org/unknown", Use.LOG, b"l" * 32)), 404),
        (submission(3, "abcd")._replace(proof=[]), 422),
        (submission(3, "abcd")._replace(proof=[bytes(32)] * 64), 400),
        (bytes(submission(3, "abcd")).replace(b"old 3", b"old 03"), 400),
        (b"\xff", 400),
        (b"x" * (LONGEST_BODY + 1), 413),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_bad_request_gets_the_protocols_status_and_changes_nothing(body, status):
    assert post(body).status_code == status
    assert WatchedLog.objects.get().size == 3


def test_of_two_requests_that_race_only_one_is_cosigned(monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        assert post(submission(3, "abcX")).status_code == 200
        return watching._extends(*arguments)

    monkeypatch.setattr(watching, "_extends", overtaken)
    answer = post(submission(3, "abcde"))
    assert (answer.status_code, answer.content) == (409, b"4\n")


def test_unwatching_and_watching_again_does_not_make_the_witness_forget():
    call_command("witness", "unwatch", OTHER.key.name)
    assert post(submission(3, "abcd")).status_code == 404
    call_command("witness", "watch", str(OTHER.key))
    assert post(submission(0, "Xbcd")).status_code == 409


def test_a_witness_key_that_others_rely_on_is_not_made_anew(settings, tmp_path):
    settings.WARDKEY_KEYS = tmp_path
    with pytest.raises(CommandError, match="restore it"):
        call_command("witness", "key")
