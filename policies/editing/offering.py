"""Offering an upgraded installation the roles that the default policy has gained. Its own policy stays in force."""

from contextlib import suppress

from msgspec.structs import replace

from policies import ledger
from policies.actors import Actor
from policies.editing.versions import propose
from policies.engine import PolicyError, default_policy, read_policy
from policies.models import PolicyVersion, Proposal


def new_default_roles() -> list[str]:
    """Lists the default roles that this hospital has never had. One that it once had was removed on purpose."""
    known = {name for text in PolicyVersion.objects.values_list("text", flat=True) for name in read_policy(text).roles}
    return sorted(default_policy().roles.keys() - known)


def offer_new_roles(*, by: Actor) -> str:
    """Proposes the policy in force with those roles added, for an officer to approve. Returns the proposal's code."""
    current = ledger.permissions(by).context
    if not (new := {name: default_policy().roles[name] for name in new_default_roles()}):
        raise PolicyError("the policy has, or once had, every role of the default policy")
    return propose(by=by, policy=replace(current.policy, roles=current.policy.roles | new), base=current.policy_version)


def offer_after_upgrade(*, by: Actor) -> None:
    """Proposes the new roles, unless that would replace a proposal that the actor has waiting."""
    waiting = Proposal.objects.filter(by=by.id).exclude(text=ledger.permissions(by).context.policy.text())
    if not waiting.exists():
        with suppress(PolicyError):  # there is nothing to offer, or no room for more roles
            offer_new_roles(by=by)
