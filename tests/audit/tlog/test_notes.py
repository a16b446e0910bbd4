from base64 import b64decode
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given
from hypothesis import strategies as st

from audit.tlog.checkpoints import Checkpoint
from audit.tlog.entry import leaf_hash
from audit.tlog.merkle import Frontier
from audit.tlog.notes import Key, Note, NoteError, Signer, Use
from audit.tlog.statements import Statement
from tests.corpus import CORPUS, needs_corpus

LOG = Signer("example.org/log", Use.LOG, b"l" * 32)
WITNESS = Signer("example.org/witness", Use.WITNESS, b"w" * 32)
CHECKPOINT = Checkpoint.sign(LOG, 7, b"r" * 32)


@needs_corpus
def test_the_specifications_note_opens():
    folder = CORPUS / "tlog/signed-note"
    key, text = Key.parse((folder / "example.vkey").read_text(), Use.LOG), (folder / "example.note").read_text()
    assert key.open(Note.parse(text)) == "This is an example message.\n"
    assert str(Note.parse(text)) == text


@needs_corpus
def test_every_checkpoint_of_a_tessera_log_matches_its_entries():
    folder = CORPUS / "tlog/tessera-log"
    key, bundle = Key.parse((folder / "vkey").read_text(), Use.LOG), (folder / "tile/entries/000.p/15").read_bytes()
    frontier = Frontier()
    for size in range(16):
        checkpoint = Checkpoint.open((folder / f"checkpoint.{size}").read_text(), key)
        assert (checkpoint.size, checkpoint.root) == (size, frontier.root())
        end = 2 + int.from_bytes(bundle[:2])
        frontier.append(leaf_hash(bundle[2:end]))
        bundle = bundle[end:]


def test_a_cosignature_is_laid_out_as_the_specification_says():
    dash, name, encoded = str(WITNESS.cosign(CHECKPOINT.note, 1679315147)).split()
    value = b64decode(encoded)
    assert (dash, name, value[:12]) == ("—", "example.org/witness", WITNESS.key.id + bytes.fromhex("00000000641850cb"))
    message = b"cosignature/v1\ntime 1679315147\n" + CHECKPOINT.note.text.encode()
    Ed25519PublicKey.from_public_bytes(WITNESS.key.public).verify(value[12:], message)


def test_unknown_signers_are_ignored_but_a_known_one_must_verify():
    cosignature = WITNESS.cosign(CHECKPOINT.note, 5)
    assert Checkpoint.open(str(CHECKPOINT.with_signatures(cosignature)), LOG.key).size == 7
    assert WITNESS.key.signature_on(CHECKPOINT.note) is None
    redated = cosignature._replace(value=(6).to_bytes(8) + cosignature.value[8:])
    with pytest.raises(NoteError, match="does not verify"):
        WITNESS.key.signature_on(CHECKPOINT.note.with_signatures(cosignature, redated))


def test_a_checkpoint_opens_only_unchanged_and_under_its_own_key():
    with pytest.raises(NoteError, match="does not verify"):
        Checkpoint.open(str(CHECKPOINT).replace("\n7\n", "\n8\n"), LOG.key)
    with pytest.raises(NoteError, match="not signed by"):
        Checkpoint.open(str(CHECKPOINT), Signer("example.org/log", Use.LOG, b"x" * 32).key)
    with pytest.raises(NoteError, match="another log"):
        Checkpoint.open(str(LOG.sign(CHECKPOINT.note.text.replace("/log", "/other"))), LOG.key)


def test_a_key_that_was_copied_wrongly_or_is_for_another_use_is_refused():
    assert Key.parse(f" {LOG.key}\r\n", Use.LOG) == LOG.key
    with pytest.raises(NoteError, match="copied wrongly"):
        Key.parse(str(LOG.key).replace("log", "Log"), Use.LOG)
    with pytest.raises(NoteError, match="key of a witness"):
        Key.parse(str(LOG.key), Use.WITNESS)


@pytest.mark.parametrize("body", ["Erased.\n", "two\n\nparagraphs\n", CHECKPOINT.note.text, str(CHECKPOINT)])
def test_a_statement_is_never_a_checkpoint_nor_a_checkpoint_a_statement(body):
    note = Statement("report", body).sign(LOG)
    assert Statement.open(note, LOG.key) == ("report", body)
    with pytest.raises(NoteError):
        Checkpoint.parse(note)
    with pytest.raises(NoteError):
        Statement.open(str(CHECKPOINT), LOG.key)


@pytest.mark.parametrize(("kind", "body"), [("report", "a\x1b[2Jb"), ("7", "text"), ("report\n\nforged", "text")])
def test_a_statement_with_a_control_character_or_a_strange_kind_is_not_signed(kind, body):
    with pytest.raises(NoteError):
        Statement(kind, body).sign(LOG)


@given(st.integers(0, len(str(CHECKPOINT))), st.integers(0, 3), st.text(max_size=3))
def test_no_change_to_a_note_crashes_or_yields_another_checkpoint(at, cut, insert):
    text = str(CHECKPOINT)
    opened = CHECKPOINT
    with suppress(NoteError):
        opened = Checkpoint.open(text[:at] + insert + text[at + cut :], LOG.key)
    assert opened.note.text == CHECKPOINT.note.text
