"""An old event is replayed under the rules of its time, so an old version's answers never change."""

import hashlib

import msgspec

from policies.engine import RecordClass, Request, Verdicts, decide, default_policy
from policies.engine.terms import UNRELEASED
from tests.policies.engine.worlds import World

# Of `answers`, as the code of 0.1.0 gave them. It is never computed again.
ENGINE_1 = "53651110b53e992d9762bdb446bcd40867f3e5e6561b7468de77267bf34da917"


def answers(seeds, **version):
    for seed in seeds:
        world = World(seed)
        policy, request, record = world.policy(), world.request(world.consents())._replace(**version), world.record()
        verdicts = Verdicts(policy, request)
        verdicts.permitted(record.kind, record.matched)
        summary = verdicts.fields, verdicts.kinds, verdicts.rules, verdicts.restricted
        yield decide(policy, request, record), verdicts.table(), summary


def test_version_1_decides_as_it_did_when_it_was_released():
    given = msgspec.json.encode(list(answers(range(2000), engine=1)), order="deterministic")
    assert hashlib.sha256(given).hexdigest() == ENGINE_1


def test_only_from_version_2_does_a_patient_wait_for_an_unreleased_record():
    request = Request("patient", frozenset(), "PATRQT", "read", frozenset({"self"}))
    record = RecordClass("clinical", matched=frozenset({UNRELEASED}))
    assert decide(default_policy(), request._replace(engine=1), record).permit
    assert decide(default_policy(), request, record).rule == "default:unreleased"
    assert decide(default_policy(), request, record._replace(kind="identity")).permit
