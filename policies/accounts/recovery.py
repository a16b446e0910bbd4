"""What a user does by e-mail: confirm an address, and reset a forgotten password."""

from contextlib import suppress

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password

from policies import clock, ledger
from policies.accounts import contacts
from policies.accounts.codes import digest, new_code
from policies.accounts.contacts import Purpose
from policies.accounts.users import AccountError, check_address
from policies.actors import NOBODY, Actor
from policies.models import Account, Challenge, Contact

MINUTES = 60
_WRONG = "this code is wrong, used or out of date"


def challenge(account: str, purpose: Purpose) -> str:
    """A code for a letter that is about to be sent. It replaces the last one."""
    Challenge.objects.filter(account=account, purpose=purpose).delete()
    code, expires = new_code(), clock.now() + MINUTES * 60_000
    Challenge.objects.create(digest=digest(code), account_id=account, purpose=purpose, expires=expires)
    return code


def change_address(*, by: Actor, email: str) -> None:
    """Changes the actor's own address, or removes it if empty. A new one gets no other mail until it is confirmed."""
    check_address(email, inviter=NOBODY)
    with ledger.organisation(by) as home:
        home.record("change-sign-in", details={"e-mail address": "entered" if email else "removed"})
        contacts.set_address(by.id, email, confirmed=False)
        contacts.post([by.id], "confirmation")


def confirm_address(*, by: Actor, code: str) -> None:
    with ledger.organisation(by) as home:
        _use(by.id, "confirmation", code)
        home.record("change-sign-in", details={"e-mail address": "confirmed"})
        Contact.objects.filter(account=by.id).update(confirmed=True)


def ask_reset(*, email: str, via: str) -> None:
    """Behaves the same whether or not anyone has this address. A worker sends the mail, so timing reveals nothing."""
    found = Contact.objects.filter(index=contacts.index_of(email), confirmed=True)
    # Whoever has only single sign-on must not gain a password that outlives their place at the provider.
    found = found.exclude(account__password__startswith=UNUSABLE_PASSWORD_PREFIX)
    for account in list(found.values_list("account", flat=True)) or [NOBODY]:
        with suppress(ledger.Refused), ledger.organisation(Actor(account, via)) as home:
            home.record("ask-reset")
            contacts.post([account], "reset")


def reset(*, code: str, password: str, via: str) -> Account:
    """Ends the account's sessions, and leaves its second factor in force."""
    account = Account.objects.filter(id__in=Challenge.objects.filter(digest=digest(code)).values("account")).first()
    if account is None or not account.is_active:
        raise AccountError(_WRONG)
    hashed = make_password(password)
    with ledger.organisation(Actor(account.id, via)) as home:
        _use(account.id, "reset", code)
        home.record("change-password", details={"reset by e-mail": True})
        store_password(account.id, hashed)
    return account


def store_password(account: str, hashed: str) -> None:
    """Call it within a logged act."""
    Account.objects.filter(id=account).update(password=hashed)
    Challenge.objects.filter(account=account, purpose="reset").delete()
    contacts.post([account], "security")


def _use(account: str, purpose: Purpose, code: str) -> None:
    sent = Challenge.objects.filter(digest=digest(code), account=account, purpose=purpose, expires__gt=clock.now())
    if not sent.delete()[0]:
        raise AccountError(_WRONG)
