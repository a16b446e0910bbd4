"""The second factor: an authenticator app, and recovery codes for when it is lost. allauth checks both."""

from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from django.conf import settings

from policies import ledger
from policies.accounts import contacts
from policies.accounts.users import AccountError, end_sessions, require_reach
from policies.actors import Actor
from policies.engine.acts import PERSONAL_ROLES
from policies.engine.events import CredentialsSet
from policies.models import Account, SingleSignOn


def is_required(account: Account) -> bool:
    return settings.WARDKEY_REQUIRE_SECOND_FACTOR and account.role not in PERSONAL_ROLES


def enrolled(accounts: list[str]) -> set[str]:
    apps = Authenticator.objects.filter(user__in=accounts, type=Authenticator.Type.TOTP)
    return set(apps.values_list("user", flat=True))


def left_to_provider(accounts: list[str]) -> set[str]:
    """Returns those whose only second factor is the identity provider's.

    They can't get in without it. Otherwise anyone who had their password could set up an app, and pass.
    """
    if not settings.WARDKEY_PROVIDER_FACTORS:
        return set()
    return set(SingleSignOn.objects.filter(account__in=accounts).values_list("account", flat=True)) - enrolled(accounts)


def codes_left(account: Account) -> int:
    codes = Authenticator.objects.filter(user=account, type=Authenticator.Type.RECOVERY_CODES).first()
    return len(codes.wrap().get_unused_codes()) if codes else 0


def enrol(*, by: Actor, secret: str, code: str) -> list[str]:
    """Replaces any earlier app, ends every session, and returns the recovery codes. `code` shows that the app works."""
    with ledger.organisation(by) as home:
        home.record("change-sign-in", details={"second factor": "set up"})
        drop(by.id)
        if not TOTP.activate(Account.objects.get(id=by.id), secret).validate_code(code):
            raise AccountError("that is not the code that the app shows now")
        return _new_codes(by.id)


def renew_codes(*, by: Actor) -> list[str]:
    with ledger.organisation(by) as home:
        if not enrolled([by.id]):
            raise AccountError("set up an authenticator app first")
        home.record("change-sign-in", details={"second factor": "new recovery codes"})
        contacts.post([by.id], "security")
        return _new_codes(by.id)


def remove(*, by: Actor) -> None:
    with ledger.organisation(by) as home:
        if is_required(Account.objects.get(id=by.id)):
            home.refuse("change-sign-in", "staff must have a second factor")
        home.record("change-sign-in", details={"second factor": "removed"})
        drop(by.id)


def reset(*, by: Actor, account: str) -> None:
    """Removes the second factor of someone who lost both app and codes. They set up a new one at their next sign-in."""
    with ledger.organisation(by) as home:
        require_reach(home, account)
        home.record("administer", changes=[CredentialsSet(account, "second-factor")])
        drop(account)


def drop(account: str) -> None:
    """Removes the second factor and ends the account's sessions. Call it within a logged act."""
    Authenticator.objects.filter(user=account).delete()
    end_sessions(account)
    contacts.post([account], "security")


def _new_codes(account: str) -> list[str]:
    Authenticator.objects.filter(user=account, type=Authenticator.Type.RECOVERY_CODES).delete()
    return list(RecoveryCodes.activate(Account.objects.get(id=account)).get_unused_codes())
