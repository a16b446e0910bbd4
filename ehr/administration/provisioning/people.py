"""The people whom a provisioner sees and changes: the hospital's own staff, whoever opened their accounts."""

import secrets
from collections.abc import Collection, Iterable
from typing import NamedTuple

from django.db.models import Q, QuerySet
from msgspec import structs

from ehr.administration import approvals
from ehr.administration.account_changes import StaffChange
from ehr.administration.provisioning import access
from ehr.administration.provisioning.models import Membership, Person, Profile, index_of
from policies import ledger
from policies.accounts import contacts, invitations, users
from policies.accounts.users import NameTaken
from policies.actors import Actor
from policies.engine.events import HOME, AccountSet
from policies.engine.rules.group_rules import UNASSIGNED
from policies.models import Account, AccountRequest, SingleSignOn


class NoSuchRecord(LookupError):
    pass


class StaleRead(Exception):
    """Another request has changed the person since they were read. Read them again."""


class PersonView(NamedTuple):
    """A person, as the SCIM API returns them to their provisioner."""

    id: str
    profile: Profile
    created: int | None
    modified: int | None


def log_request(by: Actor, asked: str) -> None:
    """Logs a provisioner's request before anything is read for it. Raises `Refused` unless they may administer."""
    with ledger.organisation(by) as home:
        home.record("administer", details={"SCIM": asked})


def visible(by: Actor) -> QuerySet[Account]:
    deleted = Person.objects.filter(provisioner=by.id, deleted=True).values("account")
    staff = users.in_reach(by).filter(organisation=HOME, service=False)
    return staff.exclude(id__in=deleted, is_active=False).order_by("id")


def named(by: Actor, username: str) -> QuerySet[Account]:
    """Those who may have this user name, here or in the provisioner's own records."""
    recorded = Person.objects.filter(provisioner=by.id, name_index=index_of(username)).values_list("account", flat=True)
    held = Account.objects.filter(username=username.lower()).values_list("id", flat=True)
    return visible(by).filter(id__in=[*recorded, *held])


def with_external_id(by: Actor, external_id: str) -> QuerySet[Account]:
    recorded = Person.objects.filter(provisioner=by.id, external_index=index_of(external_id))
    return visible(by).filter(id__in=recorded.values("account"))


def show(by: Actor, accounts: Iterable[Account]) -> list[PersonView]:
    return [
        PersonView(one.account_id, _as_it_stands(one), one.created or None, one.modified or None)
        for one in records_of(by, list(accounts))
    ]


def records_of(by: Actor, accounts: list[Account]) -> list[Person]:
    """The provisioner's record of each account. Where it has none, an unsaved one describes the account as it is."""
    stored = {one.account_id: one for one in Person.objects.filter(provisioner=by.id, account__in=accounts)}
    doubtful = invitations.self_named([one for one in accounts if one.id not in stored])
    for account in accounts:
        if account.id not in stored:
            # Such an account is matched by its address, so the directory must send that, and not repeat it.
            email = "" if account.id in doubtful else contacts.address_of(account.id)
            emails = {"emails": [{"value": email, "type": "work", "primary": True}]} if email else {}
            attributes = {"displayName": account.display_name, **emails}
            stored[account.id] = Person(provisioner_id=by.id, account=account, created=0, modified=0)
            stored[account.id].describe(Profile(account.username, account.display_name, email, True, None, attributes))
        stored[account.id].account = account
    return [stored[one.id] for one in accounts]


def _as_it_stands(person: Person) -> Profile:
    """If someone else has deactivated or reactivated the account, the directory is told so."""
    profile, is_active = person.profile, person.account.is_active
    if access.may_reactivate(person) or is_active == (profile.active is not False):
        return profile
    # While its request to reactivate waits, the directory must be able to take that back.
    waits = (
        not is_active and AccountRequest.objects.filter(account=person.account_id, by=person.provisioner_id).exists()
    )
    return profile if waits else structs.replace(profile, active=is_active)


def add(*, by: Actor, profile: Profile) -> str:
    """Opens an account that reaches nothing until it is in a mapped group. Returns its id. Raises `AccountError`."""
    with ledger.organisation(by, change=True) as home:
        opened = AccountSet(secrets.token_hex(8), UNASSIGNED, HOME, active=False)
        home.record("provision", changes=[opened])
        _claim(by, profile.username, opened.id)
        person = Person(provisioner_id=by.id, account_id=opened.id, created=home.context.time, modified=0)
        _describe(home, person, profile)
        access.follow(home, person)
    return opened.id


def change(*, by: Actor, read: PersonView, profile: Profile) -> None:
    """`read` is what the change was worked out from. A leaver's sessions and tokens end in this transaction."""
    with ledger.organisation(by, change=True) as home:
        person = _find(by, read.id)
        if (person.modified or None, _as_it_stands(person)) != (read.modified, read.profile):
            raise StaleRead
        if index_of(profile.username) != person.name_index:
            _claim(by, profile.username, read.id)
        # What was shown may be someone else's doing. And a PUT that leaves `active` out brings no leaver back.
        if profile.active == read.profile.active or (profile.active is None and person.account.role != UNASSIGNED):
            profile = structs.replace(profile, active=person.profile.active)
            leaving = returning = False
        else:
            leaving, returning = profile.active is False, read.profile.active is False
        home.record("provision", details={"account": read.id})
        _describe(home, person, profile)
        access.follow(home, person, leaving=leaving)
        if returning:
            _ask_for_reactivation(home, person.account)


def remove(*, by: Actor, account: str) -> None:
    """Deactivates the account, which stays for the log's sake, and takes it out of the provisioner's sight."""
    with ledger.organisation(by, change=True) as home:
        person = _find(by, account)
        home.record("provision", details={"deleted": account})
        _describe(home, person, person.profile)
        person.deleted = True
        Membership.objects.filter(person=person).delete()
        access.follow(home, person, leaving=True)


def known_as(*, names: Collection[str], external_ids: Collection[str]) -> list[str]:
    """The accounts to which a directory gives a role under one of these user names or ids, for single sign-on."""
    called = Q(name_index__in=[*map(index_of, names)]) | Q(external_index__in=[*map(index_of, external_ids)])
    return list(Person.objects.filter(called, deleted=False).exclude(role="").values_list("account", flat=True))


def _find(by: Actor, account: str) -> Person:
    if found := records_of(by, list(visible(by).filter(id=account))):
        return found[0]
    raise NoSuchRecord


def _describe(home: ledger.Chain, person: Person, profile: Profile) -> None:
    person.describe(profile)
    person.modified, person.deleted = max(home.context.time, person.modified + 1), False
    person.save()


def _claim(by: Actor, username: str, account: str) -> None:
    """Raises `AccountError` unless the name is free. A deleted person's is freed, and their account not reused."""
    others = Person.objects.filter(provisioner=by.id).exclude(account=account)
    if others.filter(name_index=index_of(username), deleted=False).exists():
        raise NameTaken(f"the user name {username!r} is taken")
    try:
        users.check_username(username, account)
    except NameTaken:
        former = others.filter(deleted=True, account__is_active=False, account__username=username.lower()).first()
        if former is None:
            raise
        former.account.rename(former.account.display_name)
        Account.objects.filter(id=former.account_id).update(username=former.account_id)
        SingleSignOn.objects.filter(account=former.account_id).delete()


def _ask_for_reactivation(home: ledger.Chain, account: Account) -> None:
    """Where no mapping covers it, a reactivation waits for an officer, as one in the portal does."""
    has_role = account.role in home.context.policy.roles
    if has_role and not (account.is_active or AccountRequest.objects.filter(account=account.id).exists()):
        approvals.submit(home, StaffChange.new(home, structs.replace(account.as_logged, active=True)))
