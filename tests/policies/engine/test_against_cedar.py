"""The engine and Cedar, given the same generated policies, consents and requests."""

from collections import Counter

from policies.engine import decide
from tests.policies.engine import cedar
from tests.policies.engine.worlds import TIMES, World


def test_the_engine_agrees_with_cedar():
    met = Counter()
    for seed in range(300):
        world = World(seed)
        policy, consents = world.policy(), world.consents()
        questions = [(world.choice(TIMES), world.request(), world.record()) for _ in range(40)]
        for (time, request, record), allowed in zip(questions, cedar.allowed(policy, consents, questions), strict=True):
            in_force = tuple((name, part) for name, root in consents if (part := root.at(time)))
            decision = decide(policy, request._replace(consents=in_force), record)
            assert decision.permit == allowed, (seed, time, request, record, consents, decision)
            by = decision.rule if decision.rule.startswith("default") else decision.rule.partition(":")[0]
            met[decision.permit, by, request.purpose == "BTG"] += 1

    # Agreement means little unless every way of deciding came up.
    reasons = ("default:unknown", "default:purpose", "default:no-rule", "default:research", "default:sensitive")
    ordinary = [(True, "role"), (True, "consent"), (False, "consent"), *((False, reason) for reason in reasons)]
    expected = [*((*way, False) for way in ordinary), (True, "role", True), (False, "consent", True)]
    assert min(met[way] for way in expected) >= 50, met
