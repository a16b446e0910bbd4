"""A synthetic hospital's log, made in memory by the real engine at many times the speed of the ledger.

One patient for every 20 events, a quarter of them with consents, and one member of staff for every 500. Patients come
and go, and each look at a chart is a few events by someone who mostly, but not always, has a tie to them.
"""

import random
from collections.abc import Iterator

import msgspec
from msgspec import structs

from audit.tlog.entry import ORGANISATION, Head, leaf_hash
from policies.engine import VERSION, Provision
from policies.engine import events as e
from policies.engine.acts import ACTS
from policies.engine.policy import OPERATOR
from policies.engine.replay import World
from policies.engine.rules.denial import denial_reason
from policies.engine.terms import CATEGORY_TOKENS, KINDS, Kind

Logged = tuple[e.Event, bytes]

_ROLES = {"doctor": 35, "nurse": 45, "reception": 6, "billing": 6, "insurer": 5, "privacy-officer": 1}
_PAGES: list[tuple[Kind, ...]] = [KINDS, ("identity", "clinical"), ("identity", "note"), ("identity", "claim")]
_MILLISECONDS_APART = 2000
_encode = msgspec.json.Encoder(order="deterministic").encode


class Hospital:
    def __init__(self, founding: bytes, events: int) -> None:
        first = msgspec.json.decode(founding, type=e.Event)
        self._world, self._time, self._events = World(), first.time, events
        self._world.apply(first)
        self._heads = {ORGANISATION: Head(1, leaf_hash(founding).hex())}
        self._chance = random.Random(1)
        self._staff: dict[str, list[str]] = {role: [] for role in _ROLES}
        self._teams: list[tuple[str, list[str]]] = []
        self._insurers = [self._id() for _ in range(10)]

    @staticmethod
    def span(events: int) -> int:
        """The most milliseconds that such a log covers."""
        return events * _MILLISECONDS_APART * 2

    def history(self) -> Iterator[Logged]:
        """Endless."""
        chance = self._chance
        yield self._log(
            OPERATOR, ORGANISATION, "administer", *(e.OrganisationSet(i, "insurer", b"") for i in self._insurers)
        )
        for role in [*_ROLES, *chance.choices(list(_ROLES), list(_ROLES.values()), k=self._events // 500)]:
            employer = chance.choice(self._insurers) if role == "insurer" else e.HOME
            self._staff[role].append(account := self._id())
            yield self._log(OPERATOR, ORGANISATION, "administer", e.AccountSet(account, role, employer))
        while True:
            draw = chance.random()
            if draw < 0.18 or not self._teams:
                yield from self._admit()
            elif draw < 0.36:
                yield self._log(self._anyone(), ORGANISATION, chance.choice(["sign-in", "find-patients", "open-page"]))
            elif draw < 0.36004:
                policy = structs.replace(self._world.policy, emergency_minutes=self._world.policy.emergency_minutes - 1)
                change = e.PolicySet(self._world.policy_version + 1, policy.text())
                yield self._log(OPERATOR, ORGANISATION, "publish-policy", change)
            else:
                yield from self._visit()

    def _admit(self) -> Iterator[Logged]:
        chance, patient = self._chance, self._id() + self._id()
        member = e.RelationshipSet("member", f"org:{chance.choice(self._insurers)}", self._time)
        yield self._log(OPERATOR, patient, "write", self._records(3), member, kinds=("identity", "coverage"))
        team = [chance.choice(self._staff[role]) for role in ("doctor", "nurse", "nurse")]
        ties = (e.RelationshipSet("care", f"user:{one}", end=self._time + 10**9) for one in team)
        yield self._log(chance.choice(self._staff["reception"]), patient, "relate", *ties)
        self._teams.append((patient, team))
        if chance.random() < 0.25:
            for _ in range(chance.choice([1, 1, 1, 2])):
                yield self._log(OPERATOR, patient, "write", self._consent(team), self._records(1), kinds=("consent",))

    def _consent(self, team: list[str]) -> e.ConsentSet:
        chance, id_ = self._chance, self._id()
        category = frozenset({chance.choice(CATEGORY_TOKENS)})
        provisions = [
            Provision("permit", purposes=frozenset({"HRESCH"})),
            Provision("deny", recipients=frozenset({f"user:{chance.choice([*team, self._anyone()])}"})),
            Provision("deny", recipients=frozenset({"role:insurer"}), selector=f"{id_}.0"),
            Provision("permit", end=self._time + 10**9, exceptions=(Provision("deny", labels=category),)),
        ]
        return e.ConsentSet(id_, chance.choice(provisions), chance.randbytes(93))

    def _visit(self) -> Iterator[Logged]:
        chance = self._chance
        patient, team = chance.choice(self._teams[-500:] if chance.random() < 0.7 else self._teams)
        actor = chance.choice(team) if chance.random() < 0.85 else self._anyone()
        for _ in range(chance.randint(1, 7)):
            if actor in team and chance.random() < 0.1:
                logged = self._log(actor, patient, "write", self._records(chance.randint(1, 3)), kinds=("clinical",))
            else:
                logged = self._log(actor, patient, chance.choice(["read", "search"]), kinds=chance.choice(_PAGES))
            yield logged
            if logged[0].outcome == "deny":
                return

    def _log(self, actor: str, chain: str, act: str, *changes: e.Change, kinds: tuple[Kind, ...] = ()) -> Logged:
        self._time += self._chance.randrange(_MILLISECONDS_APART * 2)
        context, action = self._world.context(actor, chain, self._time), ACTS[act].action
        head, purpose = self._heads.get(chain, Head()), context.default_purpose(action)
        event = e.Event(
            v=VERSION, chain=chain, seq=head.seq, prev=head.prev, time=self._time, act=act, outcome="permit",
            actor=actor, role=self._world.accounts[actor].role, purpose=purpose, changes=changes,
            decided=context.decided(context.verdicts(action, purpose), kinds) if action else None,
            released=self._chance.randbytes(32).hex() if action == "read" else None, sealed=self._chance.randbytes(93),
        )  # fmt: skip
        if denial_reason(context, event):
            event = structs.replace(event, outcome="deny", changes=(), released=None)
        self._world.apply(event)
        self._heads[chain] = Head(head.seq + 1, leaf_hash(data := _encode(event)).hex())
        return event, data

    def _records(self, count: int) -> e.RecordsWritten:
        return e.RecordsWritten(tuple((self._id() * 2, 1, self._chance.randbytes(32).hex()) for _ in range(count)))

    def _anyone(self) -> str:
        return self._chance.choice(self._staff[self._chance.choices(list(_ROLES), list(_ROLES.values()))[0]])

    def _id(self) -> str:
        return self._chance.randbytes(8).hex()
