from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from policies.engine import Provision, default_policy
from policies.engine.context import DecisionContext
from policies.engine.events import HOME, AccountSet, RelationshipSet
from wardkey.verifier.shortcut import usual_decision

NAMES = ["a", "b", "z", "#0", "#1", "000000001", "addressed", "unreleased", "asker", "others"]
TIES = [RelationshipSet(tie, "user:me") for tie in ("care", "member", "referral", "proxy", "emergency")]


def some(*values):
    return st.frozensets(st.sampled_from(values), max_size=2)


def provisions(exceptions):
    return st.builds(
        Provision,
        effect=st.sampled_from(["permit", "deny"]),
        end=st.sampled_from([None, None, 5, 20]),
        recipients=some("user:me", "user:you", "role:doctor", "org:home", "group:icu", "asker", "others"),
        purposes=some("TREAT", "BTG", "HRESCH"),
        labels=some("R", "N", "c0", "c1"),
        selector=st.none() | st.sampled_from(NAMES),
        exceptions=exceptions,
    )


CONSENTS = provisions(st.lists(provisions(st.just(())), max_size=2).map(tuple))
ASKERS = [
    ("doctor", "read", "TREAT"), ("doctor", "read", "BTG"), ("insurer", "read", "HPAYMT"), ("partner", "read", "TREAT"),
    ("proxy", "write", "PATRQT"), ("researcher", "aggregate", "STATISTICS"),
]  # fmt: skip


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(NAMES), CONSENTS, max_size=3), st.sampled_from(ASKERS))
def test_taking_the_names_out_of_a_request_changes_no_decision(consents, asker):
    role, action, purpose = asker
    context = DecisionContext(10, default_policy(), 1, AccountSet("me", role, HOME, ("icu",)), TIES, consents)
    plain = context.decided(context.verdicts(action, purpose), ["note"])
    assert usual_decision(context, plain, purpose) == plain


def test_versions_of_a_policy_share_a_decision_only_where_they_agree():
    first = default_policy()
    nameless = structs.replace(first.roles["researcher"], fields=frozenset({"money"}))
    changes = [{}, {"emergency_minutes": 30}, {"research": "opt-out"}, {"roles": {}}]
    changes.append({"research": "opt-out", "roles": first.roles | {"researcher": nameless}})
    for version, change in enumerate(changes):
        context = DecisionContext(10, structs.replace(first, **change), version, AccountSet("me", "researcher", HOME))
        plain = context.decided(context.verdicts("aggregate", "STATISTICS"), ["clinical"])
        assert usual_decision(context, plain, "STATISTICS") == plain
