"""The decision engine: pure functions over JSON rules, shared by the gate and the offline verifier.

Logged decisions name `VERSION`. A change that alters any verdict needs a new version, with the old one kept for replay.
"""

from policies.engine.consent import Provision
from policies.engine.decide import Decision, RecordClass, Request, decide
from policies.engine.policy import Policy, PolicyError, Role, Rule, default_policy, read_policy, widenings
from policies.engine.verdicts import Verdicts

VERSION = 1

__all__ = [
    "VERSION",
    "Decision",
    "Policy",
    "PolicyError",
    "Provision",
    "RecordClass",
    "Request",
    "Role",
    "Rule",
    "Verdicts",
    "decide",
    "default_policy",
    "read_policy",
    "widenings",
]
