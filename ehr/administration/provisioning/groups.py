"""A provisioner's groups and their members. No other account sees or changes them."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable

from django.db.models import QuerySet

from audit import sql
from ehr.administration.provisioning import access, people
from ehr.administration.provisioning.models import Group, Membership, Person
from ehr.administration.provisioning.people import NoSuchRecord
from policies import ledger
from policies.accounts.users import AccountError, NameTaken, tidy_name
from policies.actors import Actor
from policies.engine.events import MappingEnded
from policies.models import GroupMapping

MOST_GROUPS = 10_000  # of one provisioner

Names = tuple[str, str | None]  # the name, and the id in the directory


def visible(by: Actor) -> QuerySet[Group]:
    return Group.objects.filter(provisioner=by.id).order_by("id")


def members_of(groups: Iterable[Group]) -> dict[str, list[str]]:
    """The accounts in each group, by its id."""
    members, rows = defaultdict[str, list[str]](list), Membership.objects.filter(group__in=list(groups)).order_by("id")
    for group, account in rows.values_list("group", "person__account"):
        members[group].append(account)
    return members


def add(*, by: Actor, name: str, external_id: str | None, members: Collection[str]) -> str:
    """Returns the id of the group, which gives nothing until it is mapped. Raises `AccountError`."""
    with ledger.organisation(by) as home:
        if visible(by).count() >= MOST_GROUPS:
            raise AccountError(f"a directory has at most {MOST_GROUPS:,} groups here")
        group = Group(id=secrets.token_hex(8), provisioner_id=by.id, created=home.context.time)
        _store(home, group, name, external_id, members, ())
    return group.id


def change(
    *, by: Actor, group: str, joining: Collection[str], leaving: Collection[str], names: Names | None = None
) -> None:
    """It takes who joins and who leaves, and not the members, so that two requests at once lose no change."""
    with ledger.organisation(by) as home:
        found = _find(by, group)
        _store(home, found, *names or (found.name, found.external_id), joining, leaving)
    access.apply_due(by.via)


def remove(*, by: Actor, group: str) -> None:
    with ledger.organisation(by) as home:
        found = _find(by, group)
        ended = [MappingEnded(group, one.approved) for one in GroupMapping.objects.filter(group=group)]
        home.record("map-group", changes=ended, details={"deleted": group})
        if any(one.approved for one in ended):
            access.mark_due(Person.objects.filter(memberships__group=group))
        found.delete()
    access.apply_due(by.via)


def _find(by: Actor, group: str) -> Group:
    if found := visible(by).filter(id=group).first():
        return found
    raise NoSuchRecord


def _store(
    home: ledger.Chain,
    group: Group,
    name: str,
    external_id: str | None,
    joining: Collection[str],
    leaving: Collection[str],
) -> None:
    if not tidy_name(name):
        raise AccountError("a group needs a name")
    home.record("provision", details={"group": group.id, "joining": sorted(joining), "leaving": sorted(leaving)})
    group.describe(name, external_id)
    if visible(home.actor).filter(name_index=group.name_index).exclude(id=group.id).exists():
        raise NameTaken(f"there is a group named {name!r} already")  # an officer could not tell the two apart
    group.modified = home.context.time
    group.save()
    is_mapped = GroupMapping.objects.filter(group=group.id, approved=True).exists()
    for some in sql.chunks(joining):
        joined = _people(home.actor, some)
        Membership.objects.bulk_create((Membership(group=group, person=one) for one in joined), ignore_conflicts=True)
    leaving = [one for one in leaving if one.isalnum()]  # any other text is nobody's id
    for some in sql.chunks(leaving):
        Membership.objects.filter(group=group, person__account__in=some).delete()
    for some in sql.chunks([*joining, *leaving] if is_mapped else ()):
        access.mark_due(Person.objects.filter(provisioner=home.actor.id, account__in=some))


def _people(by: Actor, accounts: Collection[str]) -> list[Person]:
    """A directory may still list someone whom it has deleted, who is left out."""
    ids = [one for one in accounts if one.isalnum()]
    found = list(people.visible(by).filter(id__in=ids))
    if missing := set(accounts) - {one.id for one in found}:
        known = Person.objects.filter(provisioner=by.id, account__in=ids).values_list("account", flat=True)
        if unknown := missing - set(known):
            raise AccountError(f"the member {min(unknown)[:64]!r} is no user here, and a group can't hold a group")
    records = people.records_of(by, found)
    Person.objects.bulk_create([one for one in records if one.pk is None])
    return records
