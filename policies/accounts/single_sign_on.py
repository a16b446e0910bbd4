"""Finds the account of someone whom the identity provider has authenticated. It never creates an account."""

from collections.abc import Iterable

from django.db.models import Q

from policies import clock, ledger
from policies.accounts import contacts
from policies.actors import Actor
from policies.engine.acts import PERSONAL_ROLES
from policies.models import Account, Contact, Invitation, SingleSignOn
from privacy.models import organisation_keys


def recognise(
    *, issuer: str, subject: str, addresses: Iterable[str], provisioned: Iterable[str] = (), via: str
) -> Account | None:
    """Knows a returning user by their subject alone, so a reassigned address opens no old account.

    The first time, exactly one account must be at the `addresses` that the provider vouches for, or among those that
    its directory has `provisioned` under this user's names.
    """
    known_as = organisation_keys().pseudonym(f"single-sign-on/{issuer}", subject).hex()
    if link := SingleSignOn.objects.filter(subject=known_as).select_related("account").first():
        return link.account
    account = _only_one(addresses, provisioned)
    if account is None:
        return None
    with ledger.organisation(Actor(account.id, via)) as home:
        if SingleSignOn.objects.filter(account=account).exists():
            return None
        home.record("change-sign-in", details={"single sign-on": "linked"})
        SingleSignOn.objects.create(account=account, subject=known_as)
        Invitation.objects.filter(account=account).delete()
        Contact.objects.filter(account=account).update(confirmed=True)
    return account


def _only_one(addresses: Iterable[str], provisioned: Iterable[str]) -> Account | None:
    """An address that a user has only typed doesn't count, or anyone could lure a colleague into their account."""
    invited = Invitation.objects.filter(expires__gt=clock.now()).values("account")
    at = Contact.objects.filter(
        Q(confirmed=True) | Q(account__in=invited), index__in=[*map(contacts.index_of, addresses)]
    )
    staff = Account.objects.filter(
        Q(id__in=at.values("account")) | Q(id__in=provisioned), is_active=True, service=False
    )
    found = list(staff.exclude(role__in=PERSONAL_ROLES)[:2])
    return found[0] if len(found) == 1 else None
