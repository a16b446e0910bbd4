"""Logs for the verifier to check: an honest history, and a forger who holds the real key."""

import io
import json

from audit import sequencer, signing
from audit.export import export
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.entry import leaf_hash
from audit.tlog.merkle import Frontier
from policies.engine import Provision
from tests.audit import ward
from wardkey.verifier.anchors import Trust
from wardkey.verifier.verify import verify


def history():
    """A doctor, a nurse and two patients, with a consent and a refusal. Returns the doctor and the first patient."""
    doctor, nurse, first, second = ward.hire("doctor"), ward.hire("nurse"), ward.admit(), ward.admit()
    for patient in (first, second):
        ward.relate(doctor, patient)
        assert ward.read(doctor, patient)
    sequencer.sequence()
    ward.consent(first, Provision("deny", labels=frozenset({"c1"}), recipients=frozenset({f"user:{doctor}"})))
    assert ward.read(doctor, first)
    assert not ward.read(nurse, first)
    assert ward.read(doctor, second)
    return doctor, first


def exported():
    return list(export(sequencer.sequence()))


def check(lines, **trust):
    return verify(io.BytesIO(b"".join(lines)), Trust(signing.signer().key, **trust))


def messages(report):
    return "\n".join(map(str, report.problems.listed))


def signed(lines):
    """An export of these lines, whatever they are, under the log's real key."""
    tree = Frontier()
    for line in lines:
        tree.append(leaf_hash(line.rstrip(b"\n")))
    checkpoint = Checkpoint.sign(signing.signer(), tree.size, tree.root())
    return [json.dumps({"wardkey": "log", "format": 1, "checkpoints": [str(checkpoint)]}).encode() + b"\n", *lines]


def forged(events):
    """An export of these events, given as dicts, with every chain hashed afresh."""
    heads, lines = {}, []
    for event in events:
        seq, prev = heads.get(event["chain"], (0, ""))
        data = json.dumps(event | {"seq": seq, "prev": prev}, separators=(",", ":")).encode()
        heads[event["chain"]] = seq + 1, leaf_hash(data).hex()
        lines.append(data + b"\n")
    return signed(lines)


def events_of(lines):
    return [json.loads(line) for line in lines[1:]]
