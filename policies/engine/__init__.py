"""The decision engine: pure functions over JSON rules, shared by the gate and the offline verifier.

A change that alters any verdict needs a new version: see `policies.engine.versions`.
"""

from policies.engine.consent import Provision
from policies.engine.decide import Decision, RecordClass, Request, decide
from policies.engine.policy import Policy, PolicyError, Role, Rule, default_policy, read_policy, widenings
from policies.engine.verdicts import Verdicts
from policies.engine.versions import VERSION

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
