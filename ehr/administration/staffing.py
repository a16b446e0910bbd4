"""Managing staff accounts. A change that widens access to patient data needs an officer's approval."""

from collections.abc import Iterable
from typing import NamedTuple

from django.conf import settings as django_settings
from msgspec import structs

from ehr.administration import approvals
from ehr.administration.account_changes import CredentialDetails, StaffChange
from policies import clock, ledger
from policies.accounts import contacts, invitations, second_factor, users
from policies.accounts.codes import digest, new_code
from policies.actors import Actor
from policies.engine.acts import PERSONAL_ROLES
from policies.engine.events import AccountSet, Change
from policies.engine.rules.group_rules import UNASSIGNED
from policies.models import Account, Contact, Invitation


class Invited(NamedTuple):
    account: str
    name: str
    code: str | None  # to show once and hand over; None if it goes by e-mail, when the administrator never sees it
    waits: bool  # no code works or is sent until an officer has approved


class Member(NamedTuple):
    account: Account
    new: bool  # nobody has signed in to the account yet
    invited_until: int | None
    second_factor: bool
    signs_on: bool  # single sign-on can let them in, so they need no invitation
    factor_at_provider: bool

    @property
    def unassigned(self) -> bool:
        return self.account.role == UNASSIGNED

    @property
    def lapsed(self) -> bool:
        """Whether the account has never been used and nothing would let its user in."""
        return self.new and self.account.is_active and not self.signs_on and (self.invited_until or 0) <= clock.now()


def staff(*, by: Actor) -> list[Member]:
    return members([one for one in users.all_accounts(by=by) if one.role not in PERSONAL_ROLES])


def member(*, by: Actor, account: str) -> Member:
    with ledger.organisation(by) as home:
        return members([users.look_up(home, account)])[0]


def invite(*, by: Actor, name: str, role: str, organisation: str | None = None, email: str = "") -> Invited:
    """The user chooses their own user name and password. Raises `Refused` or `AccountError`."""
    with ledger.organisation(by, change=True) as home:
        return _invite(home, new_account(home, role, organisation), email, name)


def invite_again(*, by: Actor, account: str, email: str = "") -> Invited:
    """The previous code stops working at once, even if the new one has to wait for approval."""
    with ledger.organisation(by, change=True) as home:
        settings = users.look_up(home, account).as_logged
        Invitation.objects.filter(account=account).delete()
        return _invite(home, settings, email)


def set_role(*, by: Actor, account: Account, role: str, organisation: str | None) -> bool:
    """Like the three functions below, it returns True if the change waits for approval."""
    with ledger.organisation(by, change=True) as home:
        before = users.look_up(home, account.id).as_logged
        settings = structs.replace(before, active=True) if before.role == UNASSIGNED else before
        moved = users.with_role(home.context.policy, settings, role, organisation)
        return approvals.submit(home, StaffChange.new(home, _introduce(home, *moved)))


def set_wards(*, by: Actor, account: Account, wards: Iterable[str]) -> bool:
    """`wards` are ids. Leaving one needs approval too, since it lifts any bar that a patient has put on that ward."""
    with ledger.organisation(by, change=True) as home:
        settings = users.look_up(home, account.id).as_logged
        settings = users.with_memberships(
            settings, groups=settings.groups, practitioner="", staff_number=None, wards=tuple(sorted(wards))
        )
        return approvals.submit(home, StaffChange.new(home, settings))


def set_active(*, by: Actor, account: Account, active: bool) -> bool:
    if not active:
        users.change_account(by=by, account=account, active=False)
        return False
    with ledger.organisation(by, change=True) as home:
        settings = structs.replace(users.look_up(home, account.id).as_logged, active=True)
        return approvals.submit(home, StaffChange.new(home, settings))


def reset_second_factor(*, by: Actor, account: Account) -> bool:
    with ledger.organisation(by, change=True) as home:
        return approvals.submit(home, StaffChange.new(home, users.look_up(home, account.id).as_logged, "second-factor"))


def new_account(home: ledger.Chain, role: str, organisation: str | None) -> AccountSet:
    """Returns the settings of an account that is about to be opened, and adds its organisation if that is new."""
    return _introduce(home, *users.new_account(home.context.policy, role, organisation))


def _introduce(home: ledger.Chain, settings: AccountSet, new_organisation: list[Change]) -> AccountSet:
    """An organisation without accounts gives nobody access, so adding it needs no approval."""
    home.record("administer", changes=new_organisation, details={"account": settings.id})
    return settings


def _invite(home: ledger.Chain, settings: AccountSet, email: str, name: str = "") -> Invited:
    code = None if email and contacts.can_mail() else new_code()
    change = StaffChange.new(home, settings, "invitation", CredentialDetails(name, email, digest(code) if code else ""))
    return Invited(settings.id, change.name, code, approvals.submit(home, change))


def members(found: list[Account]) -> list[Member]:
    ids = [account.id for account in found]
    enrolled, new = second_factor.enrolled(ids), invitations.unused(found)
    until = dict(Invitation.objects.filter(account__in=ids).values_list("account", "expires"))
    confirmed = Contact.objects.filter(account__in=ids, confirmed=True).values_list("account", flat=True)
    signing_on = set(confirmed) if django_settings.WARDKEY_SINGLE_SIGN_ON else set()
    by_provider = second_factor.left_to_provider(ids)
    return [
        Member(one, one.id in new, until.get(one.id), one.id in enrolled, one.id in signing_on, one.id in by_provider)
        for one in found
    ]
