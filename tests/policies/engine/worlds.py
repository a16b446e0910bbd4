"""Seeded policies, consents and requests, from vocabularies so small that they keep running into each other."""

import random

from policies.engine import Policy, Provision, RecordClass, Request, Role, Rule

ROLES = ["first", "second"]
ACTIONS = ["read", "write", "identify", "aggregate"]
KINDS = ["identity", "allergy", "clinical", "consent"]
TIES = ["care", "staff", "emergency", "self"]
FIELDS = ["name", "contact", "ssn", "money"]
PURPOSES = ["TREAT", "ETREAT", "HRESCH", "STATISTICS", "TRAINING", "FOO"]
LABELS = ["L", "N", "R", "V", "c0", "c1"]
RECIPIENTS = ["user:ann", "user:bob", "org:ours", "group:ward", "role:first"]
SELECTORS = ["s1", "s2"]
TIMES = range(4)


class World(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, choices, probability):
        return frozenset(one for one in choices if self.chance(probability))

    def few(self, choices, probability):
        """One or two of the choices with this probability, and otherwise none."""
        return frozenset(self.choices(choices, k=2) if self.chance(probability) else ())

    def rule(self, name):
        return Rule(name, self.some(ACTIONS, 0.8), self.some(KINDS, 0.8), self.some(TIES, 0.7), self.chance(0.2))

    def role(self):
        return Role(
            purposes=tuple(self.sample(PURPOSES, 5)),
            rules=tuple(self.rule(f"rule-{number}") for number in range(self.randint(1, 3))),
            fields=self.some(FIELDS, 0.7),
            powers=self.some(["break-glass"], 0.9),
            sensitive=self.choice(["open", "by-consent"]),
            clinical=self.chance(0.5),
            above_consent=self.chance(0.05),
        )

    def policy(self):
        return Policy({name: self.role() for name in ROLES}, self.choice(["opt-in", "opt-out"]), 60)

    def provision(self, depth=2):
        return Provision(
            effect=self.choice(["permit", "permit", "deny"]),
            start=self.choice(TIMES) if self.chance(0.1) else None,
            end=self.choice(TIMES) if self.chance(0.1) else None,
            recipients=self.few(RECIPIENTS, 0.5),
            purposes=self.few([*PURPOSES, *["BTG"] * 5], 0.5),
            actions=self.few(ACTIONS, 0.1),
            labels=self.few(LABELS, 0.5),
            selector=self.choice(SELECTORS) if self.chance(0.3) else None,
            exceptions=tuple(self.provision(depth - 1) for _ in range(self.randint(0, 2) if depth else 0)),
        )

    def consents(self):
        return tuple((f"consent-{number}", self.provision()) for number in range(self.randint(0, 3)))

    def request(self, consents=()):
        role = self.choice(ROLES) if self.chance(0.98) else "stranger"
        return Request(
            role=role,
            handles=self.some(["org:ours", "group:ward"], 0.5) | {self.choice(RECIPIENTS[:2]), f"role:{role}"},
            purpose="BTG" if self.chance(0.35) else self.choice(PURPOSES),
            action=self.choices(ACTIONS, [8, 2, 1, 2])[0],
            ties=self.some(TIES[:3], 0.8) | self.some(["self"], 0.05),
            consents=consents,
        )

    def record(self):
        kind = self.choices(KINDS, [2, 3, 8, 1])[0]
        return RecordClass(kind, self.choice(LABELS), self.some([*SELECTORS, "addressed"], 0.5))
