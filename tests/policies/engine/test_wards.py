"""The rules of wards, held to Cedar's reading of docs/reference/wards.md and to what the log may contain."""

import random
from collections import Counter

import cedarpy
import pytest
from msgspec.structs import replace

from policies.engine import VERSION, Provision, RecordClass, decide, default_policy
from policies.engine import events as e
from policies.engine.context import DecisionContext
from policies.engine.policy import ADMITTING_FEED, FEED
from policies.engine.replay import Patient, World
from policies.engine.rules.denial import LONGEST_FOLLOW_UP, denial_reason
from wardkey.verifier.precedents import Precedents

MINUTE = 60_000
WARDS = ("ward:a", "ward:b", "ward:c")
HOLDERS = (*WARDS, "number:7", "number:8", "user:colleague", "role:laboratory")
ROLES = ("nurse", "nurse", "nurse", "laboratory", "hospital-pharmacist")

# Cedar has no loops, so one request asks about one assignment or relationship, and one period of one duty.
CEDAR = """
permit(principal, action, resource) when {
  principal.home && resource.by != principal &&
  (if resource.assignment then context.time < resource.end + context.handover else context.time < resource.end) &&
  (if principal.role == "hospital-pharmacist" then resource.assignment && resource.holder like "ward:*"
   else (principal.role == "laboratory") == (resource.holder like "role:*") && (
     (principal.handles.contains(resource.holder) && !principal.rostered.contains(resource.holder)) ||
     (context.working && context.duty.holder == resource.holder)))
};
forbid(principal, action, resource) when {
  principal.handles.containsAny(context.barred) || principal.visiting.containsAny(context.barred)
};
"""
WORKING = """
permit(principal, action, resource) when {
  context.start - context.handover <= context.time && context.time < context.end + context.handover &&
  (context.guest || context.colleague != "" || context.handles.contains(context.holder))
};
"""


def situation(chance):
    def minutes():
        return chance.randrange(0, 130, 10) * MINUTE

    def duty():
        bounds, colleague = (
            sorted(chance.sample(range(0, 130, 10), chance.choice([0, 2, 4]))),
            chance.choice(["", "", "x"]),
        )
        periods = tuple((a * MINUTE, b * MINUTE) for a, b in zip(bounds[::2], bounds[1::2], strict=True))
        return e.Duty(chance.choice(HOLDERS[:-1] if colleague else WARDS), periods, chance.random() < 0.3, colleague)

    wards = tuple(one for one in "abc" if chance.random() < 0.4)
    account = e.AccountSet(
        "me", chance.choice(ROLES), chance.choice([e.HOME] * 9 + ["other"]), (), True, wards, chance.choice(["7", ""])
    )
    assignments = [
        e.AssignmentSet(
            str(n), chance.choice(HOLDERS), chance.choice(["feed"] * 4 + ["me"]), 0, chance.choice([None, minutes()])
        )
        for n in range(chance.randrange(4))
    ]
    care = [e.RelationshipSet("care", "user:colleague", end=minutes())] * (chance.random() < 0.4)
    duties = tuple(duty() for _ in range(chance.randrange(4)))
    bars = {"bar": Provision("deny", recipients=frozenset({chance.choice(WARDS)}))} if chance.random() < 0.3 else {}
    policy = POLICIES[chance.randrange(len(POLICIES))]
    time = minutes() + chance.choice([-1, 0])
    rotas = {"me": e.RotaSet("me", duties)} if duties else {}
    return DecisionContext(time, policy, 1, account, care, bars, assignments=assignments, rotas=rotas)


POLICIES = [replace(default_policy(), handover_minutes=minutes) for minutes in (0, 10, 30)]


def cedar(policies, questions, entities=()):
    asked = [{"principal": 'User::"me"', "action": 'Action::"read"', "resource": r, "context": c} for r, c in questions]
    results = cedarpy.is_authorized_batch(asked, policies, list(entities)) if asked else []
    assert not any(one.diagnostics.errors for one in results)
    return [one.allowed for one in results]


def cedar_permits(context):
    account, duties = context.actor, context.rota.duties if context.rota else ()
    clock = {"time": context.time, "handover": context.policy.handover_minutes * MINUTE}
    handles = [f"role:{account.role}", *(f"ward:{one}" for one in account.wards), f"number:{account.staff_number}"]
    periods = [
        {"holder": one.holder, "guest": one.guest, "colleague": one.colleague, "start": start, "end": end}
        for one in duties
        for start, end in one.periods
    ]
    working = cedar(WORKING, [('Duty::""', one | clock | {"handles": handles}) for one in periods])
    me = {
        "role": account.role, "home": account.organisation == e.HOME, "handles": handles,
        "rostered": [one.holder for one in duties if not one.colleague],
        "visiting": [one["holder"] for one, now in zip(periods, working, strict=True) if now],
    }  # fmt: skip
    held = [(one.holder, one.by, one.end, True) for one in context.assignments]
    held += [(one.holder, "", one.end, False) for one in context.relationships]
    entities = [{"uid": {"type": "User", "id": "me"}, "attrs": me, "parents": []}]
    for number, (holder, by, end, assignment) in enumerate(held):
        attributes = {"holder": holder, "end": 2**40 if end is None else end, "assignment": assignment}
        attributes["by"] = {"__entity": {"type": "User", "id": by}}
        entities.append({"uid": {"type": "Held", "id": str(number)}, "attrs": attributes, "parents": []})
    barred = [handle for root in context.consents.values() for handle in root.recipients]
    ways = [({"holder": ""}, False), *zip(periods, working, strict=True)]
    contexts = [clock | {"duty": duty, "working": now, "barred": barred} for duty, now in ways]
    return any(cedar(CEDAR, [(f'Held::"{n}"', one) for n in range(len(held)) for one in contexts], entities))


def test_the_engine_agrees_with_cedar_on_stays_shifts_and_cover():
    chance, met = random.Random(16), Counter()
    for _ in range(3000):
        context = situation(chance)
        decision = decide(context.policy, context.request("read", "TREAT"), RecordClass("identity"))
        assert decision.permit == cedar_permits(context), context
        involved = context.involvement
        met[decision.rule.partition(":")[0] if decision.restriction else (context.actor.role, decision.permit)] += 1
        met["visiting"] += decision.permit and bool(involved.visiting & {f"ward:{one}" for one in involved.wards})
    assert len(met) == 8 and min(met.values()) >= 30, met  # every way of deciding came up


def event(context, act, *changes, chain="chart", decided=None):
    return e.Event(
        v=context.engine, chain=chain, seq=1, prev="", time=context.time, act=act, outcome="permit",
        actor=context.actor.id, role=context.actor.role, purpose="TREAT", changes=changes, decided=decided,
    )  # fmt: skip


def test_the_verifiers_precedents_answer_as_the_rules_do():
    chance, world = random.Random(4), World(policy_version=1)
    precedents = Precedents(world)
    for _ in range(2000):
        context = situation(chance)
        chart = Patient({(one.tie, one.holder): one for one in context.relationships}, context.consents)
        chart.assignments = {(one.record, one.holder): one for one in context.assignments}
        world.policy, world.rotas, world.accounts["me"], world.patients["chart"] = (
            context.policy,
            context.rotas,
            context.actor,
            chart,
        )
        decided = context.decided(context.verdicts("read", "TREAT"), ())
        found, wards = precedents.find(event(context, "read", decided=decided))
        assert replace(found.decided, wards=wards) == decided


def acting(role, *ties, **more):
    held = [e.RelationshipSet(tie, "user:me") for tie in ties]
    return DecisionContext(1000, default_policy(), 1, e.AccountSet("me", role, e.HOME, wards=("a",)), held, **more)


STAY = e.AssignmentSet("visit", "ward:a", "me", 0)
OVER = e.AssignmentSet("visit", "ward:a", "feed", 0, 500)


@pytest.mark.parametrize(
    ("context", "allowed"),
    [
        (acting("reception"), True), (acting(ADMITTING_FEED), True), (acting("doctor", "care"), True),
        (acting(FEED), False), (acting("doctor"), False), (acting("doctor", "emergency"), False),
        (acting("admin"), False), (acting("billing"), False), (acting("privacy-officer"), False),
        (acting("reception", engine=VERSION - 1), False),
    ],
)  # fmt: skip
def test_who_may_begin_a_stay(context, allowed):
    assert (denial_reason(context, event(context, "assign", STAY)) is None) == allowed


@pytest.mark.parametrize(
    ("role", "act", "change", "reason"),
    [
        ("reception", "assign", replace(STAY, by="feed"), "names whoever makes it"),
        ("reception", "assign", replace(OVER, end=501), "names whoever makes it"),
        ("reception", "assign", replace(STAY, holder="org:home"), "a ward, a practitioner or a department"),
        (FEED, "unassign", replace(OVER, end=501), "only ends"),
        (FEED, "unassign", replace(OVER, by="me"), "only ends"),
        (FEED, "unassign", replace(OVER, end=499), None),
        ("researcher", "unassign", e.AssignmentEnded("visit", "ward:a"), "is ended by"),
    ],
)
def test_an_assignment_is_lengthened_only_in_ones_own_name(role, act, change, reason):
    context = acting(role, assignments=[OVER])
    found = denial_reason(context, event(context, act, change))
    assert reason in found if reason else found is None


@pytest.mark.parametrize(
    ("role", "account", "duty", "reason"),
    [
        ("admin", "you", e.Duty("ward:a", ((1, 2),)), "lacks the power"),
        ("reception", "me", e.Duty("ward:a", ((1, 2),)), "their own rota"),
        ("reception", "you", e.Duty("user:x", ((1, 2),)), "a shift is on a ward"),
        ("reception", "you", e.Duty("role:nurse", ((1, 2),), colleague="x"), "a shift is on a ward"),
        ("reception", "you", e.Duty("user:x", ((1, 2**50),), colleague="x"), "within 92 days"),
        ("reception", "you", e.Duty("ward:a", ((5, 9), (1, 2))), "in order"),
        ("reception", "you", e.Duty("ward:a", tuple((n, n + 1) for n in range(1001))), "at most 1,000"),
    ],
)
def test_what_a_rota_may_not_be(role, account, duty, reason):
    context = acting(role)
    assert reason in denial_reason(context, event(context, "set-rota", e.RotaSet(account, (duty,)), chain="org"))


def test_an_administrator_alone_puts_nobody_on_a_ward_and_opens_no_feed():
    nurse = e.AccountSet("you", "nurse", e.HOME)
    context = acting("admin", accounts={"you": nurse})
    for change in ({"wards": ("a",)}, {"staff_number": "7"}):
        assert "approval" in denial_reason(context, event(context, "administer", replace(nurse, **change), chain="org"))
    feed = e.AccountRequested(e.AccountSet("new", ADMITTING_FEED, e.HOME))
    assert "only the operator" in denial_reason(context, event(context, "request-account", feed, chain="org"))


def test_a_wards_doctor_refers_for_follow_up_and_no_longer():
    context = acting("doctor", assignments=[replace(STAY, by="feed")])
    referral = e.RelationshipSet("referral", "org:clinic", end=context.time + LONGEST_FOLLOW_UP)
    assert denial_reason(context, event(context, "refer", referral)) is None
    assert "outlast" in denial_reason(context, event(context, "refer", replace(referral, end=referral.end + 1)))
