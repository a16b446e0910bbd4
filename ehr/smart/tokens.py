"""An app's codes and tokens: storing, finding and spending them, and the actor that one stands for."""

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


class Terms(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is sealed in a token's row."""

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


class Held(NamedTuple):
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
    terms: Terms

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


def store(token: str, kind: Kind, by: Actor, terms: Terms, *, time: int, expires: int) -> None:
    """Call it within a logged act. `by` acts through the app."""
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


def find(token: str, kind: Kind) -> Held | None:
    """It may be spent, replaced or out of date: ask `is_good`."""
    found = _held("t.digest = %s AND t.kind = %s", digest_of(token[:_LASTING]), kind)
    return found[0] if found else None


def spend(held: Held, token: str, replacement: str = "") -> bool:
    """False if it has been spent. One statement, so of two requests at once only one gets True."""
    row = AppToken.objects.filter(digest=held.digest, unspent=digest_of(token))
    return bool(row.update(unspent=replacement and digest_of(replacement)))


def bearer_of(token: str) -> Actor | None:
    held = find(token, "access")
    return held.actor if held and held.is_good(token) else None


def in_use(column: Literal["account", "patient"], value: str) -> list[Held]:
    """The access and refresh tokens that still work, of one account or for one chart."""
    return _held(f"t.{column} = %s AND t.kind <> 'code' AND t.expires > %s", value, clock.now())


def not_expired(account: str, app: str) -> list[Held]:
    """Returns one account's codes and tokens for one app."""
    return _held("t.account = %s AND t.app = %s AND t.expires > %s", account, app, clock.now())


def _held(condition: str, *arguments: object) -> list[Held]:
    found = []
    for *columns, sealed, credential, password, generation in sql.rows(
        f"{_SELECT} {condition}", [clock.now() + LEEWAY_MS, *arguments]
    ):
        if credential == _credential(password, generation):
            digest, _, _, grant, _, account, *_ = columns
            opened = organisation_keys().details.open(bytes(sealed), _place(digest, account, grant))
            found.append(Held._make([*columns, msgspec.json.decode(opened, type=Terms)]))
    return found


def _credential(password: str, generation: int) -> str:
    """A new password, a reset second factor and a deactivation each end the account's sessions, and so its apps'."""
    return digest_of(f"{generation}/{password}")


def _place(digest: str, account: str, grant: int) -> str:
    return f"app-token/{digest}/{account}/{grant}"


@lru_cache(maxsize=1024)
def _narrowing(granted: tuple[str, ...], *, one_chart: bool) -> tuple[dict[str, str], Filters, dict[str, str], Filters]:
    """The letters and filters for the chart in context, and those for any other."""
    every = scopes.on_resources(granted)
    elsewhere = [] if one_chart else [one for one in every if one.context == "user"]
    return letters_by_type(every), filters_of(every), letters_by_type(elsewhere), filters_of(elsewhere)
