"""Other organisations' programs. Each is a service account, with public keys and the terms on which it gets tokens."""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from django.db import IntegrityError
from django.db.models import Case, F, Q, When
from django.db.models.functions import Greatest
from django.db.transaction import atomic

from policies import accounts, ledger, tokens
from policies.accounts import AccountError, Then
from policies.actors import Actor
from policies.client_keys import MOST_KEYS, Jwk
from policies.engine import Policy
from policies.engine.terms import BREAK_GLASS
from policies.events import HOME
from policies.models import Account, Assertion, Client, Token
from policies.scopes import permissions

TOKEN_SECONDS = 300
USUAL_RATE, HIGHEST_RATE = 600, 100_000  # requests a minute
_STANDING = ("keys", "jwks_url", "purposes", "scopes", "per_minute")  # logged whole at each change


class Terms(NamedTuple):
    purposes: Sequence[str]  # the first is a token's, unless it asks for another
    scopes: Sequence[str]
    per_minute: int = USUAL_RATE


def roles_outside(policy: Policy) -> list[str]:
    """Those that a client may have."""
    return sorted(name for name, role in policy.roles.items() if role.organisation not in (None, "hospital"))


def all_clients(*, by: Actor) -> list[Client]:
    with ledger.organisation(by) as home:
        home.record("administer", details={"listed": "clients"})
    known = Client.objects.select_related("account__organisation")
    return sorted(known, key=lambda one: one.account.display_name.casefold())


def register(
    *, by: Actor, name: str, role: str, organisation: str, terms: Terms, keys: Sequence[Jwk], url: str, then: Then
) -> Client:
    """It has `keys`, or the `url` at which it publishes them. Raises `Refused` or `AccountError`."""

    def open_client(home: ledger.Chain, account: Account) -> None:
        if role not in roles_outside(home.situation.policy):
            raise AccountError("a client has the role of a partner, an insurer or a pharmacy")
        if bool(keys) == bool(url):
            raise AccountError("give either a public key or a JWKS URL")
        client = Client(account=account, keys=list(keys), jwks_url=url)
        _set_terms(home, client, terms)
        _store(home, client)
        then(home, account)

    account = accounts.add_account(
        by=by, username=None, role=role, name=name, organisation=organisation, service=True, then=open_client
    )
    return Client.objects.get(account=account)


def set_terms(*, by: Actor, client: str, terms: Terms, then: Then) -> None:
    _change(by, client, lambda home, found: _set_terms(home, found, terms), then)


def add_keys(*, by: Actor, client: str, keys: Sequence[Jwk], then: Then) -> None:
    """Beside those that it has, so that a partner can change over with no gap. They replace a URL."""

    def add(home: ledger.Chain, found: Client) -> None:
        found.keys, found.jwks_url = [*found.keys, *keys], ""

    _change(by, client, add, then)


def set_url(*, by: Actor, client: str, url: str, then: Then) -> None:
    """In place of all its keys."""

    def replace(home: ledger.Chain, found: Client) -> None:
        found.keys, found.jwks_url = [], url

    _change(by, client, replace, then)


def revoke(*, by: Actor, client: str, kid: str | None = None) -> None:
    """One key, or all of them and the URL."""

    def remove(home: ledger.Chain, found: Client) -> None:
        kept = [key for key in found.keys if kid not in (None, key["kid"])]
        if kid is not None and kept == found.keys:
            raise AccountError("the client has no such key")
        found.keys, found.jwks_url = kept, ""

    _change(by, client, remove, lambda home, account: None)


def find_client(id_: str) -> Client | None:
    """None too for an account that has since been given a role in this hospital."""
    active = Client.objects.filter(account__is_active=True).exclude(account__organisation=HOME)
    return active.filter(account=id_).first() if id_.isascii() and id_.isalnum() else None


def first_use(client: Client, jti: str, expires: int) -> bool:
    """Of any number of requests that bring one assertion, the table's key lets one through."""
    digest = hashlib.sha256(f"{client.pk}\0{jti}".encode(errors="surrogatepass")).hexdigest()
    try:
        with atomic():
            Assertion.objects.filter(expires__lte=ledger.now() - 3_600_000).delete()  # long after any clock's doubt
            Assertion.objects.create(digest=digest, expires=expires)
    except IntegrityError:
        return False
    return True


def within_rate(client: str) -> bool:
    """Counts one request in this minute of the clock. One statement, so it is exact across processes."""
    minute = ledger.now() // 60_000
    with_room = Client.objects.filter(Q(minute__lt=minute) | Q(used__lt=F("per_minute")), account=client)
    used = Case(When(minute__lt=minute, then=1), default=F("used") + 1)
    return bool(with_room.update(used=used, minute=Greatest("minute", minute)))


def sign_in(client: Client, scopes: Sequence[str], purpose: str, address: str) -> str:
    """A token for a client that has proved itself. Raises `Refused` if its keys or terms have changed meanwhile."""
    with ledger.organisation(Actor(client.pk, "API", purpose)) as home:
        details = {"by": "signed assertion", "address": address, "scopes": scopes}
        time = home.record("sign-in", details=details).time
        if not Client.objects.filter(account=client.pk, edition=client.edition).exists():
            home.refuse("sign-in", "the client has been changed", details=details)
        Client.objects.filter(account=client.pk).update(last_token=time)
        return tokens.store_token(client.pk, time, TOKEN_SECONDS, "its own key", " ".join(scopes), purpose)


def replay(details: ledger.Details) -> None:
    """In a restore, for each logged act of administration. A client that the backup lacks stays out."""
    if details.keys() >= {"client", *_STANDING}:
        standing = {name: details[name] for name in _STANDING}
        Client.objects.filter(account=details["client"]).update(**standing, edition=F("edition") + 1)


def _change(by: Actor, client: str, edit: Callable[[ledger.Chain, Client], None], then: Then) -> None:
    """A change that takes anything away ends the client's tokens."""
    with ledger.organisation(by) as home:
        home.record("administer", details={"looked at": client[:32]})
        account = accounts.require_reach(home, client)
        found = Client.objects.filter(account=account).first() or home.refuse("administer", "no such client")
        keys, rest = found.keys, (found.jwks_url, found.scopes, found.purposes)
        edit(home, found)
        _store(home, found)
        if found.keys[: len(keys)] != keys or (found.jwks_url, found.scopes, found.purposes) != rest:
            Token.objects.filter(account=account).delete()
        then(home, account)


def _set_terms(home: ledger.Chain, client: Client, terms: Terms) -> None:
    role = home.situation.policy.roles.get(client.account.role)
    allowed = [one for one in role.purposes if one != BREAK_GLASS] if role else []
    if not terms.purposes or not set(terms.purposes) <= set(allowed):
        raise AccountError(f"the policy lets the role {client.account.role} act for {', '.join(allowed)} only")
    if not 1 <= terms.per_minute <= HIGHEST_RATE:
        raise AccountError(f"a client makes between 1 and {HIGHEST_RATE:,} requests a minute")
    if not permissions(terms.scopes):
        raise AccountError("a client needs a scope")
    client.purposes, client.scopes = " ".join(terms.purposes), " ".join(terms.scopes)
    client.per_minute = terms.per_minute


def _store(home: ledger.Chain, client: Client) -> None:
    if len({key["kid"] for key in client.keys}) < len(client.keys):
        raise AccountError("the client has a key with that kid already")
    if len(client.keys) > MOST_KEYS:
        raise AccountError(f"a client has at most {MOST_KEYS} keys; revoke one first")
    standing = {name: getattr(client, name) for name in _STANDING}
    home.record("administer", details={"client": client.pk, **standing})
    client.edition += 1
    client.save()
