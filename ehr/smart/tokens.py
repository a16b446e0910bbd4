"""Stores, finds and spends an app's codes and tokens, and gives the actor that a token stands for."""

import secrets
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from audit import sql
from ehr.smart import scopes
from ehr.smart.models import AppToken
from policies import clock
from policies.actors import Actor, Filters, ThroughApp
from policies.clock import LEEWAY_MS
from policies.models import Account
from policies.oauth.scopes import filters_of, letters_by_type
from policies.oauth.tokens import digest_of
from privacy.models import organisation_keys

Kind = Literal["code", "access", "refresh"]

PREFIX = "wka_"
_LASTING = len(PREFIX) + 43  # characters. What follows them in a refresh token is new at each refresh.
_KEPT_MS = 3_600_000  # past its end, so that a code that comes back late is still known to have been used
_SELECT = """
SELECT t.digest, t.unspent, t.kind, t.grant_id, t.app, t.account, t.patient, t.issued, t.expires, a.organisation_id,
       t.sealed, t.credential, a.password, a.generation
  FROM smart_apptoken t JOIN policies_account a ON a.id = t.account WHERE a.is_active AND t.issued <= %s AND"""


class TokenDetails(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The part of a token's row that is stored encrypted."""

    client_id: str
    app_name: str
    scopes: tuple[str, ...]
    end: int  # of the grant
    launched: bool = False  # from a chart, whose patient the app is then told whatever its scopes
    encounter: str = ""
    user: str = ""  # the reference to the user's own Patient or Practitioner
    session: str = ""  # of the portal, with which `online_access` ends
    # Of a code:
    redirect_url: str = ""
    challenge: str = ""
    nonce: str = ""


class StoredToken(NamedTuple):
    digest: str
    unspent: str
    kind: Kind
    grant: int
    app: str
    account: str
    patient: str
    issued: int
    expires: int
    employer: str | None
    terms: TokenDetails

    def is_good(self, token: str) -> bool:
        return clock.now() < self.expires and secrets.compare_digest(self.unspent, digest_of(token))

    @property
    def actor(self) -> Actor:
        letters, filters, *elsewhere = _narrowing(self.terms.scopes, one_chart=self.employer is None)
        through = ThroughApp(self.app, self.grant, self.patient, *elsewhere)  # type: ignore[arg-type]
        return Actor(
            self.account, f"the app {self.terms.app_name}", None, self.employer or "", letters, filters, through
        )


def new_token() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def next_refresh_token(earlier: str = "") -> str:
    return (earlier[:_LASTING] or new_token()) + secrets.token_urlsafe(32)


def store(token: str, kind: Kind, by: Actor, terms: TokenDetails, *, time: int, expires: int) -> None:
    """Stores the token's hash. Call it in the transaction that logs the token. `by` acts through the app."""
    assert by.app
    digest, credential = (
        digest_of(token[:_LASTING]),
        Account.objects.values_list("password", "generation").get(id=by.id),
    )
    AppToken.objects.filter(expires__lte=time - _KEPT_MS).delete()
    AppToken.objects.create(
        digest=digest, unspent=digest_of(token), kind=kind, grant=by.app.grant, app=by.app.id, account=by.id,
        patient=by.app.patient, credential=_credential(*credential), issued=time, expires=min(expires, terms.end),
        sealed=organisation_keys().details.seal(msgspec.json.encode(terms), _place(digest, by.id, by.app.grant)),
    )  # fmt: skip


def find(token: str, kind: Kind) -> StoredToken | None:
    """Returns the token's row even if the token is spent, replaced or expired, so check `is_good`."""
    found = _held("t.digest = %s AND t.kind = %s", digest_of(token[:_LASTING]), kind)
    return found[0] if found else None


def spend(held: StoredToken, token: str, replacement: str = "") -> bool:
    """Returns False if the token was spent already. It is one statement, so only one of two requests gets True."""
    row = AppToken.objects.filter(digest=held.digest, unspent=digest_of(token))
    return bool(row.update(unspent=replacement and digest_of(replacement)))


def bearer_of(token: str) -> Actor | None:
    held = find(token, "access")
    return held.actor if held and held.is_good(token) else None


def in_use(column: Literal["account", "patient"], value: str) -> list[StoredToken]:
    """Returns the access and refresh tokens that still work, for one account or for one chart."""
    return _held(f"t.{column} = %s AND t.kind <> 'code' AND t.expires > %s", value, clock.now())


def not_expired(account: str, app: str) -> list[StoredToken]:
    """Returns one account's codes and tokens for one app."""
    return _held("t.account = %s AND t.app = %s AND t.expires > %s", account, app, clock.now())


def _held(condition: str, *arguments: object) -> list[StoredToken]:
    found = []
    for *columns, sealed, credential, password, generation in sql.rows(
        f"{_SELECT} {condition}", [clock.now() + LEEWAY_MS, *arguments]
    ):
        if credential == _credential(password, generation):
            digest, _, _, grant, _, account, *_ = columns
            opened = organisation_keys().details.open(bytes(sealed), _place(digest, account, grant))
            found.append(StoredToken._make([*columns, msgspec.json.decode(opened, type=TokenDetails)]))
    return found


def _credential(password: str, generation: int) -> str:
    """Changes with a new password, a reset second factor or a deactivation, which end the account's tokens."""
    return digest_of(f"{generation}/{password}")


def _place(digest: str, account: str, grant: int) -> str:
    return f"app-token/{digest}/{account}/{grant}"


@lru_cache(maxsize=1024)
def _narrowing(granted: tuple[str, ...], *, one_chart: bool) -> tuple[dict[str, str], Filters, dict[str, str], Filters]:
    """Returns the permissions and filters for the launch's chart, and then those for any other chart."""
    every = scopes.on_resources(granted)
    elsewhere = [] if one_chart else [one for one in every if one.context == "user"]
    return letters_by_type(every), filters_of(every), letters_by_type(elsewhere), filters_of(elsewhere)
