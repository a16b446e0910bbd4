"""How a proxy gets a first sign-in, and shows a second patient that an account is theirs.

Whoever names a proxy hands over a code that works once, for a few days. The proxy then picks a user name and a
password, which nobody else ever learns.
"""

import hashlib
import hmac
import re
import secrets

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password
from django.db.models import QuerySet

from policies import ledger
from policies.accounts import AccountError, add_proxy_account, check_username
from policies.actors import Actor
from policies.acts import proxy_account_id
from policies.models import Account, Invitation
from privacy.models import organisation_keys

DAYS = 7
_LETTERS = "ABCDEFGHJKMNPQRSTVWXYZ23456789"  # none that is read for another; 16 of them hold 78 bits
_RESERVED = re.compile(r"proxy-\d+", re.IGNORECASE)  # the names of accounts that have yet to be opened


class InvitationError(AccountError):
    """The code is wrong, used or out of date. Nobody is told which."""


def invite(home: ledger.Chain, name: str) -> tuple[Account, str]:
    """A step of naming a proxy, inside its transaction."""
    username = proxy_account_id(home.head.seq)
    account = add_proxy_account(home, username=username, name=name, hashed_password=make_password(None))
    code = _new_code()
    Invitation.objects.create(account=account, digest=_digest(code), expires=_expiry())
    return account, code


def renew(account: Account) -> str | None:
    """A code that replaces the last one, or None if the account has been taken up. The caller has logged this."""
    code = _new_code()
    return code if _open().filter(account=account).update(digest=_digest(code), expires=_expiry()) else None


def awaited(accounts: list[str]) -> set[str]:
    """Those of these accounts that nobody has taken up yet."""
    return set(_open().filter(account__in=accounts).values_list("account", flat=True))


def redeem(*, code: str, username: str, password: str) -> Account:
    """Raises `InvitationError`, or `AccountError` about the user name, which leaves the code as good as it was."""
    valid = _open().filter(digest=_digest(code), expires__gt=ledger.now(), account__is_active=True)
    id_ = valid.values_list("account", flat=True).first()
    if id_ is None:
        raise InvitationError("this code is wrong, has been used or is out of date")
    hashed = make_password(password)
    with ledger.organisation(Actor(id_, "portal")) as home:
        if not valid.delete()[0]:
            raise InvitationError("this code has just been used")
        if _RESERVED.fullmatch(username):
            raise AccountError(f"the user name {username!r} is taken")
        check_username(username, id_)
        home.record("change-password", details={"first sign-in": True})
        Account.objects.filter(id=id_).update(username=username.lower(), password=hashed)
    return Account.objects.get(id=id_)


def proxy_number(account: Account) -> str:
    """Shown to the proxy alone. With it, a slip in a user name can't open a record to a stranger."""
    digits = f"{int.from_bytes(organisation_keys().pseudonym('proxy-number', account.id)[:8]) % 10**12:012}"
    return "-".join(digits[start : start + 4] for start in (0, 4, 8))


def find_proxy(username: str, number: str) -> Account | None:
    """None for a wrong name and a wrong number alike, so nobody learns who has an account."""
    account = Account.objects.filter(username=username.lower(), role="proxy", is_active=True).first()
    return account if account and hmac.compare_digest(_digest(proxy_number(account)), _digest(number)) else None


def _open() -> QuerySet[Invitation]:
    """An administrator may have given the account a password in the meantime, which ends its invitation."""
    return Invitation.objects.filter(account__password__startswith=UNUSABLE_PASSWORD_PREFIX)


def _new_code() -> str:
    return "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(4))


def _digest(code: str) -> str:
    """Letter case, dashes and spaces don't count."""
    return hashlib.sha256(re.sub(r"\W", "", code).upper().encode()).hexdigest()


def _expiry() -> int:
    return ledger.now() + DAYS * 86_400_000
