"""What holds of every policy, consent and request."""

import pytest
from msgspec import structs

from policies.engine import Provision, RecordClass, Verdicts, decide, widenings
from policies.engine.grid import mask
from policies.engine.terms import KINDS, LABELS
from tests.policies.engine.worlds import ROLES, World


def cases(count=1500):
    for seed in range(count):
        world = World(seed)
        yield world, world.policy(), world.request(world.consents()), world.record()


def shuffled(world, items):
    return tuple(world.sample(items, len(items)))


def reordered(world, provision):
    return structs.replace(provision, exceptions=shuffled(world, [reordered(world, e) for e in provision.exceptions]))


def test_the_order_of_rules_consents_and_exceptions_changes_nothing():
    for world, policy, request, record in cases():
        roles = {name: structs.replace(role, rules=shuffled(world, role.rules)) for name, role in policy.roles.items()}
        consents = shuffled(world, [(name, reordered(world, root)) for name, root in request.consents])
        again = decide(structs.replace(policy, roles=roles), request._replace(consents=consents), record)
        assert again == decide(policy, request, record)


def test_what_one_consent_refuses_no_other_permits():
    refusals = 0
    for world, policy, request, record in cases():
        refused = world.provision()
        alone = decide(policy, request._replace(consents=(("refused", refused),)), record)
        # Emergencies and allergies each have a second way to a permit, with examples of their own.
        ordinary = request.purpose != "BTG" and record.kind != "allergy"
        if ordinary and not alone.permit and alone.rule == "consent:refused":
            together = request._replace(consents=(*request.consents, ("refused", refused)))
            assert not decide(policy, together, record).permit
            refusals += 1
    assert refusals > 30


def test_a_plain_deny_never_adds_a_permit():
    for world, policy, request, record in cases():
        refusal = structs.replace(world.provision(depth=0), effect="deny")
        more = request._replace(consents=(*request.consents, ("further", refusal)))
        assert decide(policy, more, record).permit <= decide(policy, request, record).permit


def test_no_consent_permits_what_no_rule_of_the_role_does():
    for _, policy, request, record in cases():
        without = decide(policy, request._replace(consents=()), record)
        assert without.permit or without.restriction or decide(policy, request, record) == without


def test_a_permit_carries_only_the_roles_fields_and_a_refusal_none():
    for _, policy, request, record in cases():
        decision = decide(policy, request, record)
        assert decision.fields <= (policy.roles[request.role].fields if decision.permit else set())


def test_anything_unknown_is_refused():
    for _, policy, request, record in cases(300):
        for unknown in ({"role": "?"}, {"purpose": "?"}, {"action": "?"}, {"ties": frozenset("?")}):
            assert not decide(policy, request._replace(**unknown), record).permit
        for unknown in ({"kind": "?"}, {"label": "?"}):
            assert not decide(policy, request, record._replace(**unknown)).permit
    with pytest.raises(ValueError, match="unknown label"):
        Provision("deny", labels=frozenset({"HIV"}))


def test_a_change_with_no_widenings_permits_nothing_new():
    narrowed = 0
    for world, old, request, _ in cases():
        name, other = world.choice(ROLES), world.role()
        member = world.choice(other.__struct_fields__)
        value = world.choice([other.rules, old.roles[name].rules[1:]]) if member == "rules" else getattr(other, member)
        new = structs.replace(old, roles=old.roles | {name: structs.replace(old.roles[name], **{member: value})})
        if world.chance(0.2):
            new = structs.replace(new, research=world.policy().research)
        if not widenings(old, new):
            for _ in range(20):
                question = world.request(request.consents), world.record()
                before, after = decide(old, *question), decide(new, *question)
                assert after.permit <= before.permit and after.fields <= before.fields, (member, question)
                narrowed += after.permit < before.permit
    assert narrowed > 100


def test_the_table_of_verdicts_says_what_single_decisions_do():
    for _, policy, request, record in cases(40):
        verdicts = Verdicts(policy, request)
        for kind in KINDS:
            labels = [one for one in LABELS if decide(policy, request, RecordClass(kind, one, record.matched)).permit]
            assert verdicts.permitted(kind, record.matched) == mask(labels)
            assert verdicts.table()[" ".join(sorted(record.matched))].get(kind, 0) == mask(labels)
