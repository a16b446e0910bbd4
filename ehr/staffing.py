"""What an administrator does to staff accounts. Privacy officers are told of each act that opens a way in."""

from typing import NamedTuple

from ehr.notifications import notify, with_power
from policies import accounts, contacts, factors, invitations, ledger
from policies.accounts import AccountError, Then
from policies.actors import Actor
from policies.acts import PERSONAL_ROLES
from policies.invitations import Invited
from policies.models import Account, Invitation, SingleSignOn


class Member(NamedTuple):
    account: Account
    new: bool  # nobody has taken the account up yet
    invited_until: int | None
    second_factor: bool

    @property
    def lapsed(self) -> bool:
        """It waits for a first sign-in, and has no code that works."""
        return self.new and self.account.is_active and (self.invited_until or 0) <= ledger.now()


def staff(*, by: Actor) -> list[Member]:
    return _members([one for one in accounts.all_accounts(by=by) if one.role not in PERSONAL_ROLES])


def member(*, by: Actor, account: str) -> Member:
    with ledger.organisation(by) as home:
        home.record("administer", details={"looked at": account[:32]})
        return _members([accounts.require_reach(home, account)])[0]


def invite(*, by: Actor, name: str, role: str, organisation: str | None = None, email: str = "") -> Invited:
    """The user chooses their own user name and password. Raises `Refused` or `AccountError`."""
    accounts.check_address(email, inviter=by.id)
    codes = []

    def open_invitation(home: ledger.Chain, account: Account) -> None:
        codes.append(_send_code(account, email))
        telling("invited", to=role)(home, account)

    account = accounts.add_account(
        by=by, username=None, role=role, name=name, organisation=organisation, then=open_invitation
    )
    return Invited(account, codes[0])


def invite_again(*, by: Actor, account: str, email: str = "") -> Invited:
    """Ends the last code. An account that is in use gets none, or an administrator could make it theirs."""
    accounts.check_address(email, inviter=by.id)
    with ledger.organisation(by, change=True) as home:
        home.record("administer", details={"invited again": account[:32]})
        [found] = _members([accounts.require_reach(home, account)])
        if not (found.new and found.account.is_active):
            raise AccountError("only an active account that nobody has taken up gets a new code")
        telling("made a new invitation for")(home, found.account)
        return Invited(found.account, _send_code(found.account, email))


def set_role(*, by: Actor, account: Account, role: str, organisation: str | None) -> None:
    then = telling("changed the role of", to=role)
    accounts.change_account(by=by, account=account, role=role, organisation=organisation, then=then)


def set_active(*, by: Actor, account: Account, active: bool) -> None:
    accounts.change_account(by=by, account=account, active=active, then=telling("reactivated") if active else None)


def reset_second_factor(*, by: Actor, account: Account) -> None:
    factors.reset(by=by, account=account.id, then=telling("reset the second factor of"))


def _send_code(account: Account, email: str) -> str | None:
    contacts.set_address(account.id, email, confirmed=False)
    code = invitations.open_invitation(account.id)
    contacts.post([account.id], "invitation")
    return None if email and contacts.can_mail() else code


def telling(did: str, to: str = "") -> Then:
    def tell(home: ledger.Chain, account: Account) -> None:
        who, role = Account.objects.get(id=home.actor.id).display_name, f" ({to})" if to else ""
        notify(home, with_power(home, "review"), f"{who} {did} {account.display_name}{role}.")

    return tell


def _members(found: list[Account]) -> list[Member]:
    ids = [account.id for account in found]
    enrolled = factors.enrolled(ids)
    until = dict(Invitation.objects.filter(account__in=ids).values_list("account", "expires"))
    linked = set(SingleSignOn.objects.filter(account__in=ids).values_list("account", flat=True))

    def is_new(one: Account) -> bool:
        return not (one.service or one.last_login or one.has_usable_password() or one.id in linked)

    return [Member(one, is_new(one), until.get(one.id), one.id in enrolled) for one in found]
