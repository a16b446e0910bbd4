"""Changing the policy: proposing, approving and publishing a version, and reading those before it."""

import hashlib
from typing import NamedTuple

from audit.tlog.entry import ORGANISATION
from policies import ledger
from policies.actors import Actor
from policies.editing.differences import Difference, differences
from policies.engine import Policy, PolicyError, read_policy, widenings
from policies.engine.events import PolicyProposed, PolicyRejected, PolicySet
from policies.ledger import Chain
from policies.ledger.history import logged
from policies.models import Account, PolicyVersion, Proposal

LARGEST_POLICY = 2**20  # bytes; 100 roles of 50 rules each fit


class Pending(NamedTuple):
    """A proposal that waits for approval. `code` is a hash of its text, so what is approved is what was read."""

    code: str
    by: Account
    policy: Policy


class CurrentPolicy(NamedTuple):
    version: int
    policy: Policy
    pending: list[Pending]


class Published(NamedTuple):
    version: int
    time: int
    by: str
    proposers: list[str]  # the other accounts that had proposed this text
    policy: Policy
    differences: list[Difference]  # from the version before it


def current_policy(*, by: Actor) -> CurrentPolicy:
    """The policy in force, and the proposals to replace it."""
    with ledger.organisation(by) as home:
        home.record("read-policy")
        return CurrentPolicy(home.context.policy_version, home.context.policy, _pending(home))


def awaiting(account: str) -> int:
    """Counts the proposals that this account could approve. It is shown in a menu, so it is not logged."""
    in_force = PolicyVersion.objects.order_by("-version").values("text")[:1]
    authors = Account.objects.filter(is_active=True).exclude(id=account).values("id")
    return Proposal.objects.filter(by__in=authors).exclude(text=in_force).count()


def history(*, by: Actor) -> list[Published]:
    """Newest first."""
    with ledger.organisation(by) as home:
        home.record("read-policy", details={"history": True})
    proposers, versions = _proposers(), list[Published]()
    for row in PolicyVersion.objects.order_by("version"):
        policy = read_policy(row.text)
        changes = differences(versions[-1].policy, policy) if versions else []
        others = [one for one in proposers.get(row.version, []) if one != row.published_by]
        versions.append(Published(row.version, row.time, row.published_by, others, policy, changes))
    return versions[::-1]


def propose(*, by: Actor, policy: Policy, base: int) -> str:
    """Replaces the actor's earlier proposal, if there is one. Returns the code by which it is approved."""
    with ledger.organisation(by) as home:
        home.record("propose-policy", changes=[PolicyProposed(base, policy.text())])
        _check(home, policy, base)
    return code_of(policy, base)


def withdraw(*, by: Actor) -> None:
    """Proposes the policy in force, which leaves nothing to approve."""
    with ledger.organisation(by) as home:
        current = home.context
        home.record("propose-policy", changes=[PolicyProposed(current.policy_version, current.policy.text())])


def publish(*, by: Actor, policy: Policy, base: int) -> int:
    """Returns the new version. Raises `Refused` if it widens access and nobody else has proposed it."""
    with ledger.organisation(by, change=True) as home:
        home.record("read-policy")
        return _publish(home, policy, base)


def approve(*, by: Actor, code: str) -> int:
    """Publishes a proposal, which ends all the others."""
    with ledger.organisation(by, change=True) as home:
        home.record("read-policy")
        return _publish(home, _with_code(home, code)[0].policy, home.context.policy_version)


def reject(home: Chain, code: str, reason: str) -> list[str]:
    """Drops the proposal for each of its authors, whom it returns. Nobody can then approve it."""
    home.record("read-policy")
    authors = [one.by.id for one in _with_code(home, code)]
    home.record("reject-policy", changes=[PolicyRejected(one) for one in authors], details={"reason": reason})
    return authors


def code_of(policy: Policy, base: int) -> str:
    return hashlib.sha256(f"{base} {policy.text()}".encode()).hexdigest()[:20]


def check_accounts(old: Policy, new: Policy) -> None:
    """Raises if the change would strand someone in a role that is gone, or in the wrong kind of organisation."""
    for name, role in old.roles.items():
        if name in new.roles and new.roles[name].organisation == role.organisation:
            continue
        if count := Account.objects.filter(role=name, is_active=True).count():
            change = "move to another kind of organisation" if name in new.roles else "be removed"
            holders = "1 active account has it" if count == 1 else f"{count:,} active accounts have it"
            raise PolicyError(f"the role {name} can't {change} while {holders}")


def _publish(home: Chain, policy: Policy, base: int) -> int:
    _check(home, policy, base)
    # The rules ask only that another account has proposed it. That proposal must also not have lapsed.
    seconded = any(one.code == code_of(policy, base) and one.by.id != home.actor.id for one in _pending(home))
    if widenings(home.context.policy, policy) and not seconded:
        home.refuse("publish-policy", "a policy that widens access needs a second approver")
    home.record("publish-policy", changes=[PolicySet(base + 1, policy.text())])
    return base + 1


def _check(home: Chain, policy: Policy, base: int) -> None:
    current = home.context
    if base != current.policy_version:
        raise PolicyError(f"this change was made to version {base}, and version {current.policy_version} is in force")
    if len(policy.text()) > LARGEST_POLICY:
        raise PolicyError(f"a policy may take up to {LARGEST_POLICY >> 20} MiB")
    if not differences(current.policy, read_policy(policy.text())):
        raise PolicyError("this is the policy in force; nothing has changed")
    check_accounts(current.policy, policy)


def _with_code(home: Chain, code: str) -> list[Pending]:
    if found := [one for one in _pending(home) if one.code == code]:
        return found
    raise PolicyError("there is no such proposal; it may have been withdrawn, rejected, replaced or overtaken")


def _pending(home: Chain) -> list[Pending]:
    """A proposal lapses when its author may no longer make one."""
    policy = home.context.policy
    proposals = Proposal.objects.exclude(text=policy.text()).order_by("by")
    roles = [name for name, role in policy.roles.items() if "policy" in role.powers]
    authors = Account.objects.filter(is_active=True, role__in=roles).in_bulk([one.by for one in proposals])
    return [
        Pending(code_of(read_policy(one.text), one.base), authors[one.by], read_policy(one.text))
        for one in proposals
        if one.by in authors
    ]


def _proposers() -> dict[int, list[str]]:
    """For each version, the accounts whose proposal of it stood when it was published."""
    found, proposals = {}, dict[str, str]()
    for event in logged(ORGANISATION, ["propose-policy", "reject-policy", "publish-policy"]):
        for change in event.changes:
            if isinstance(change, PolicyProposed):
                proposals[event.actor] = change.text
            elif isinstance(change, PolicyRejected):
                proposals.pop(change.account, None)
            elif isinstance(change, PolicySet):
                found[change.version] = [by for by, text in proposals.items() if text == change.text]
                proposals = {}
    return found
