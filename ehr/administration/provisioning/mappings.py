"""What each group of a staff directory maps to. An administrator asks, and an officer approves once for all members."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Count
from msgspec import structs

from ehr.administration.provisioning import access
from ehr.administration.provisioning.models import Group, Membership, Person
from ehr.notifications import Link, notify, with_power
from policies import ledger
from policies.accounts import users
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.engine.events import MappingEnded, MappingSet
from policies.engine.policy import OPERATOR
from policies.models import Account, GroupMapping, spelling


class GroupSummary(NamedTuple):
    group: Group
    members: int
    holds: GroupMapping | None
    waits: GroupMapping | None


def all_groups(*, by: Actor, only: str | None = None) -> list[GroupSummary]:
    """For an administrator or an officer: those with a request first, then the mapped ones, and each part by name."""
    with ledger.organisation(by) as home:
        home.record("read-reviews" if "review" in home.powers else "administer", details={"listed": "groups"})
    groups = Group.objects.all() if only is None else Group.objects.filter(id=only if only.isalnum() else "")
    sizes = dict(Membership.objects.filter(group__in=groups).values_list("group").annotate(Count("id")))
    mappings = {(one.group, one.approved): one for one in GroupMapping.objects.all()}
    listed = [
        GroupSummary(one, sizes.get(one.id, 0), mappings.get((one.id, True)), mappings.get((one.id, False)))
        for one in groups.select_related("provisioner")
    ]
    return sorted(listed, key=lambda one: (not one.waits, not one.holds, spelling(one.group.name)))


def troubled() -> list[Person]:
    """Lists the people who lack what their groups map to. Call it after `all_groups`, which logs the request."""
    return list(Person.objects.exclude(trouble="").select_related("account"))


def count_waiting() -> int:
    """The count is shown in a menu, so reading it is not logged."""
    return GroupMapping.objects.filter(approved=False).count()


def propose(*, by: Actor, group: str, role: str, wards: Iterable[str]) -> bool:
    """`wards` are ids. True if the mapping waits for approval, as all do but the operator's. Raises `AccountError`."""
    with ledger.organisation(by) as home:
        found, at_once = _find(home, group, "map-group"), by.id == OPERATOR
        mapping = MappingSet(group, at_once, found.provisioner_id, role, tuple(sorted(wards)))
        if not (role or mapping.wards):
            raise AccountError("a group maps to a role, to wards, or to both")
        if role and role not in (roles := users.staff_roles(home.context.policy)):
            raise AccountError(f"a group maps to one of the roles {', '.join(roles)}")
        if not found.provisioner.service:
            raise AccountError(
                "this group was made with a person's token, so that person alone could put anyone in it; the directory"
                " needs an account of its own, from `wardkey scim add`"
            )
        home.record("map-group", changes=[mapping, MappingEnded(group, False)] if at_once else [mapping])
        if at_once:
            _mark_members(group)
        else:
            asks = f"{_who(by)} asks you to approve what the group {found.name} maps to."
            notify(home, with_power(home, "review"), asks, Link("group", (group,)))
    access.apply_due(f"a mapping by account {by.id}")
    return not at_once


def approve(*, by: Actor, read: MappingSet) -> None:
    """`read` is the request as the officer saw it, so one that has been replaced since is not approved."""
    with ledger.organisation(by) as home:
        found = _find(home, read.group, "answer-mapping")
        waiting = GroupMapping.objects.filter(group=read.group, approved=False).first()
        if waiting is None or waiting.change != read:
            raise AccountError("the request has been answered, withdrawn or changed since you opened it")
        changes = structs.replace(read, approved=True), MappingEnded(read.group, False)
        home.record("answer-mapping", changes=changes)
        _mark_members(read.group)
        notify(home, [waiting.by], f"Your mapping of the group {found.name} was approved by {_who(by)}.")
    access.apply_due(f"the approval of account {by.id}")


def end(*, by: Actor, group: str, approved: bool) -> None:
    """Ends the approved mapping, or the pending request. Neither widens access, so neither needs approval."""
    with ledger.organisation(by) as home:
        act = "answer-mapping" if "review" in home.powers else "map-group"
        found, mapping = _find(home, group, act), GroupMapping.objects.filter(group=group, approved=approved).first()
        if mapping is None:
            raise AccountError("the group has no mapping" if approved else "no request about the group waits")
        home.record(act, changes=[MappingEnded(group, approved)])
        if approved:
            _mark_members(group)
        else:
            notify(home, [mapping.by], f"Your mapping of the group {found.name} was turned down by {_who(by)}.")
    access.apply_due(f"the end of a mapping, by account {by.id}")


def _find(home: ledger.Chain, group: str, act: str) -> Group:
    found = Group.objects.filter(id=group).first() if home.can(act) else None
    return found or home.refuse(act, home.denial(act) or "no such group")


def _mark_members(group: str) -> None:
    access.mark_due(Person.objects.filter(memberships__group=group))


def _who(actor: Actor) -> str:
    return Account.objects.get(id=actor.id).display_name
