"""Backend services, a partner's or the hospital's own. Each is a service account with public keys and terms."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from django.db import IntegrityError
from django.db.models import Case, F, Q, When
from django.db.models.functions import Greatest
from django.db.transaction import atomic

from policies import clock, ledger
from policies.accounts import users
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.engine import Policy
from policies.engine.events import HOME, AccountSet
from policies.engine.policy import FEED_ROLES, OPERATOR
from policies.engine.terms import BREAK_GLASS
from policies.models import Assertion, Client, Token
from policies.oauth import tokens
from policies.oauth.client_keys import MOST_KEYS, Jwk
from policies.oauth.scopes import OTHER_APIS, narrowed, permissions

TOKEN_SECONDS = 300
USUAL_RATE, HIGHEST_RATE = 600, 100_000  # requests a minute
_LOGGED_FIELDS = ("keys", "jwks_url", "purposes", "scopes", "per_minute")  # all are logged at each change


class Terms(NamedTuple):
    purposes: Sequence[str]  # the first is a token's, unless it asks for another
    scopes: Sequence[str]
    per_minute: int = USUAL_RATE


class Edit(NamedTuple):
    """A change to a client. New keys are added to its others and replace a JWKS URL. A JWKS URL replaces all keys."""

    keys: Sequence[Jwk] = ()
    url: str = ""
    terms: Terms | None = None


def client_roles(policy: Policy) -> list[str]:
    """Lists the roles that a client may have: all but a patient's, a proxy's and the operator's."""
    return sorted(name for name, role in policy.roles.items() if role.organisation and name != OPERATOR)


def purposes_of(policy: Policy, role: str) -> list[str]:
    """Lists the purposes for which a client in this role may act."""
    return [one for one in found.purposes if one != BREAK_GLASS] if (found := policy.role(role)) else []


def all_clients(*, by: Actor) -> list[Client]:
    with ledger.organisation(by) as home:
        home.record("administer", details={"listed": "clients"})
    known = Client.objects.filter(account__in=users.in_reach(by)).select_related("account__organisation")
    return sorted(known, key=lambda one: one.account.display_name.casefold())


def require_client(home: ledger.Chain, id_: str) -> Client:
    """Logs that an administrator looked at the client, and returns it."""
    found = Client.objects.filter(account=users.look_up(home, id_)).select_related("account").first()
    return found or home.refuse("administer", "no such client")


def edited(policy: Policy, account: AccountSet, edit: Edit) -> Client:
    """Returns the account's client with the edit applied, not yet stored. Raises `AccountError`."""
    client = Client.objects.filter(account=account.id).first()
    if client is None:
        if account.role not in (*client_roles(policy), *FEED_ROLES):
            raise AccountError("a client has the role of a member of staff, here or at another organisation")
        client = Client(account_id=account.id, internal=account.organisation == HOME)
    if edit.url or edit.keys:
        client.keys, client.jwks_url = [] if edit.url else [*client.keys, *edit.keys], edit.url
    if len({key["kid"] for key in client.keys}) < len(client.keys):
        raise AccountError("the client has a key with that kid already")
    if len(client.keys) > MOST_KEYS:
        raise AccountError(f"a client has at most {MOST_KEYS} keys; revoke one first")
    if edit.terms:
        _check_terms(policy, account, edit.terms)
        client.purposes, client.scopes = " ".join(edit.terms.purposes), " ".join(edit.terms.scopes)
        client.per_minute = edit.terms.per_minute
    return client


def allows(client: Client, terms: Terms) -> bool:
    """Whether the client can already do all that these terms would let it."""
    held = client.scopes.split()
    return (
        all(narrowed(scope, held) == [scope] for scope in terms.scopes)
        and set(terms.purposes) <= set(client.purposes.split())
        and terms.per_minute <= client.per_minute
    )


def restrict(home: ledger.Chain, client: Client) -> None:
    """Logs and stores a client from which something has only been taken away. That needs no approval."""
    home.record("administer", details=details_of(client))
    store(client)


def details_of(client: Client) -> ledger.Details:
    """Returns the details for the event that changes the client. `replay` reads them."""
    return {"client": client.pk, **{name: getattr(client, name) for name in _LOGGED_FIELDS}}


def store(client: Client) -> None:
    """Saves the client, within a logged act. Its tokens end, unless it has only gained a key or another rate."""
    if old := Client.objects.filter(account=client.pk).first():
        same = all(getattr(old, name) == getattr(client, name) for name in ("jwks_url", "scopes", "purposes"))
        if not same or client.keys[: len(old.keys)] != old.keys:
            Token.objects.filter(account=client.pk).delete()
    client.edition += 1
    client.save()


def revoke(*, by: Actor, client: str, kid: str | None = None) -> None:
    """Revokes one key or, without a `kid`, all keys and the JWKS URL."""
    with ledger.organisation(by) as home:
        found = require_client(home, client)
        kept = [key for key in found.keys if kid not in (None, key["kid"])]
        if kid is not None and kept == found.keys:
            raise AccountError("the client has no such key")
        found.keys, found.jwks_url = kept, ""
        restrict(home, found)


def find_client(id_: str) -> Client | None:
    """Returns the active client. A partner's client that has since got a role in this hospital is not found."""
    active = Client.objects.filter(account__is_active=True).exclude(account__organisation=HOME, internal=False)
    return active.filter(account=id_).first() if id_.isascii() and id_.isalnum() else None


def first_use(client: str, jti: str, expires: int) -> bool:
    """Returns False if the assertion was used before. The primary key lets only one of racing requests through."""
    digest = hashlib.sha256(f"{client}\0{jti}".encode(errors="surrogatepass")).hexdigest()
    try:
        with atomic():
            Assertion.objects.filter(expires__lte=clock.now() - 3_600_000).delete()  # an hour allows for clock skew
            Assertion.objects.create(digest=digest, expires=expires)
    except IntegrityError:
        return False
    return True


def within_rate(client: str) -> bool:
    """Counts one request in this minute of the clock. One statement, so it is exact across processes."""
    minute = clock.now() // 60_000
    with_room = Client.objects.filter(Q(minute__lt=minute) | Q(used__lt=F("per_minute")), account=client)
    used = Case(When(minute__lt=minute, then=1), default=F("used") + 1)
    return bool(with_room.update(used=used, minute=Greatest("minute", minute)))


def sign_in(client: Client, scopes: Sequence[str], purpose: str, address: str) -> str:
    """Returns a token for an authenticated client. Raises `Refused` if its keys or terms have changed meanwhile."""
    with ledger.organisation(Actor(client.pk, "API", purpose)) as home:
        details = {"by": "signed assertion", "address": address, "scopes": scopes}
        time = home.record("sign-in", details=details).time
        if not Client.objects.filter(account=client.pk, edition=client.edition).exists():
            home.refuse("sign-in", "the client has been changed", details=details)
        Client.objects.filter(account=client.pk).update(last_token=time)
        return tokens.store_token(client.pk, time, TOKEN_SECONDS, "its own key", " ".join(scopes), purpose)


def replay(details: ledger.Details) -> None:
    """Applies a logged change to a client during a restore. A client that the backup lacks is not created."""
    if details.keys() >= {"client", *_LOGGED_FIELDS}:
        logged = {name: details[name] for name in _LOGGED_FIELDS}
        Client.objects.filter(account=details["client"]).update(**logged, edition=F("edition") + 1)


def _check_terms(policy: Policy, account: AccountSet, terms: Terms) -> None:
    allowed = purposes_of(policy, role := account.role)
    if not terms.purposes or not set(terms.purposes) <= set(allowed):
        raise AccountError(f"the policy lets the role {role} act for {', '.join(allowed)} only")
    if not 1 <= terms.per_minute <= HIGHEST_RATE:
        raise AccountError(f"a client makes between 1 and {HIGHEST_RATE:,} requests a minute")
    if not permissions(terms.scopes):
        raise AccountError("a client needs a scope")
    if account.organisation != HOME and (others := OTHER_APIS.keys() & terms.scopes):
        raise AccountError(f"only one of the hospital's own systems gets the scope {min(others)}")
