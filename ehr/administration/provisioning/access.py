"""Brings an account in line with its person's mapped groups.

Only a difference from what the provisioner last gave is applied. So a ward or a role that was given by hand stays, and
an account that someone else has deactivated stays deactivated.
"""

import time
from contextlib import suppress
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet
from msgspec import structs

from ehr.administration.provisioning.models import Membership, Person
from policies import ledger
from policies.accounts import contacts, invitations, users
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.engine.events import HOME, AccountSet, CredentialsSet
from policies.engine.policy import OPERATOR
from policies.engine.rules.account_rules import reaches_patient_data
from policies.engine.rules.group_rules import UNASSIGNED
from policies.models import Account, AccountRequest, Contact, GroupMapping, Invitation

TWO_ROLES, UNMATCHED, UNVETTED = "two-roles", "unmatched", "unvetted"
_BATCH = 10  # accounts in one transaction, during which every other act waits


class _Grant(NamedTuple):
    role: str = ""
    wards: frozenset[str] = frozenset()
    trouble: str = ""


def follow(home: ledger.Chain, person: Person, *, leaving: bool = False) -> None:
    """Changes the account as far as needed, and saves `person`. `leaving` says that they have just left."""
    account = person.account
    before, ours = account.as_logged, may_reactivate(person)
    grant = _grant(home, person) if account.organisation_id == HOME else _Grant()
    after = _settings(before, person, grant, leaving=leaving) if account.organisation_id == HOME else before
    if after != before and after.role not in home.context.policy.roles:  # the rules set no such account as active
        after = structs.replace(after, active=False)
    # Any change drops a request that waits, so no officer reactivates someone who has left since.
    if after != before or (leaving and AccountRequest.objects.filter(account=account.id).exists()):
        home.record("provision", changes=[after])
        if before.active and not after.active:
            users.revoke_access(account.id)
        account.refresh_from_db()
    person.deactivated_in = account.generation if (ours or before.active) and not after.active else None
    person.role, person.wards = grant.role, " ".join(sorted(grant.wards))
    person.trouble, person.due = grant.trouble, False
    if home.actor.id == person.provisioner_id:
        _keep_sign_in(home, person, activated=after.active and not before.active)
    person.save()


def may_reactivate(person: Person) -> bool:
    """Whether only the directory has deactivated the account. Each deactivation raises its generation."""
    account = person.account
    return not account.is_active and (account.role == UNASSIGNED or person.deactivated_in == account.generation)


def _grant(home: ledger.Chain, person: Person) -> _Grant:
    account, policy = person.account, home.context.policy
    groups = Membership.objects.filter(person=person).values("group")
    mappings = list(GroupMapping.objects.filter(approved=True, provisioner=person.provisioner_id, group__in=groups))
    roles = {one.role for one in mappings}.intersection(users.staff_roles(policy))
    wards = frozenset(ward for one in mappings for ward in one.change.wards)
    if home.actor.id != person.provisioner_id:  # the provisioner can't act any more, so nothing new is given
        keeps_role = person.role in roles and person.role == account.role and account.is_active
        return _Grant(person.role if keeps_role else "", wards.intersection(person.wards.split()))
    if (roles or wards) and not person.matched:
        if not _is_their_account(person):
            return _Grant(trouble=UNMATCHED)
        person.matched = True
    if len(roles) > 1:  # as while someone is moved from one group to another
        return _Grant(account.role if account.role in roles else "", wards, TWO_ROLES)
    role = next(iter(roles), "")
    # An administrator alone can get the code of an account whose role reaches nothing.
    raises = role and reaches_patient_data(policy, role) and not reaches_patient_data(policy, account.role)
    if raises and not _is_vacant(account):
        return _Grant(account.role if account.role == person.role else "", wards, UNVETTED)
    return _Grant(role, wards)


def _is_their_account(person: Person) -> bool:
    """A directory finds an account by its user name. Anyone who chose their own could have taken a colleague's."""
    account = person.account
    named_for_them = not invitations.self_named([account])
    return named_for_them or contacts.has_address(account.id, person.profile.email) or _is_vacant(account)


def _is_vacant(account: Account) -> bool:
    """Whether nobody has the account, or a code or an address with which to take it."""
    ways_in = (model.objects.filter(account=account).exists() for model in (Invitation, Contact))
    return bool(invitations.unused([account])) and not any(ways_in)


def _settings(before: AccountSet, person: Person, grant: _Grant, *, leaving: bool) -> AccountSet:
    given = frozenset(person.wards.split())
    wards = set(before.wards) - (given - grant.wards) | (grant.wards - given)
    role, active = before.role, before.active and not leaving
    if grant.role and (grant.role != person.role or role == UNASSIGNED):
        role = grant.role
    elif not grant.role and role == person.role:
        role, active = UNASSIGNED, False
    if role == grant.role and may_reactivate(person) and person.profile.active is not False and not person.deleted:
        active = True
    return structs.replace(before, role=role, active=active, wards=tuple(sorted(wards)))


def _keep_sign_in(home: ledger.Chain, person: Person, *, activated: bool) -> None:
    """The names and the address follow the directory only where it gives the role, or nobody has had the account."""
    account, profile = person.account, person.profile
    governs, unused = account.role == person.role, bool(invitations.unused([account]))
    if governs or (unused and account.role == UNASSIGNED and not person.deleted):
        account.rename(profile.name or account.display_name)
        with suppress(AccountError):  # the name has been taken since the directory gave it
            users.check_username(profile.username, account.id)
            Account.objects.filter(id=account.id).update(username=profile.username.lower())
    if not governs:
        return
    index = contacts.index_of(profile.email) if profile.email else person.address_index
    moved = index != person.address_index and not contacts.has_address(account.id, profile.email)
    person.address_index = index
    if moved:
        home.record("provision", changes=[CredentialsSet(account.id, "address")])
        contacts.set_address(account.id, profile.email, confirmed=True)
    # With single sign-on, a password would only be a way in that outlasts their place at the provider.
    by_mail = profile.email and contacts.can_mail() and not settings.WARDKEY_SINGLE_SIGN_ON
    if by_mail and unused and account.is_active and (moved or activated):
        home.record("provision", changes=[CredentialsSet(account.id, "invitation")])
        invitations.invite_at_address(account.id)


def mark_due(people: QuerySet[Person]) -> None:
    """Call it in the transaction that changes their groups or mappings, and `apply_due` after it."""
    people.update(due=True)


def apply_due(via: str = "the scheduler", seconds: float = 5) -> None:
    """Follows the people who are due, for about this long. The scheduler finishes what a request has left."""
    due, deadline = Person.objects.filter(due=True), time.monotonic() + seconds
    while time.monotonic() < deadline and (provisioner := due.values_list("provisioner", flat=True).first()):
        actor = Actor(provisioner, via)
        if not ledger.permissions(actor).can("provision"):
            actor = Actor(OPERATOR, f"{via}, for a directory that can no longer act")
        with ledger.organisation(actor, change=True) as home:
            # Those who have a role first, since they may be losing it.
            for person in due.filter(provisioner=provisioner).select_related("account").order_by("-role")[:_BATCH]:
                follow(home, person)
