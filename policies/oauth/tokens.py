"""Short-lived bearer tokens, issued by the operator or on a client's own key."""

import hashlib
import secrets

from django.conf import settings

from audit import sql
from policies import clock, ledger
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.clock import LEEWAY_MS
from policies.engine.policy import OPERATOR
from policies.models import Account, Token
from policies.oauth.scopes import SCIM, permissions, program_filters

LONGEST_MINUTES = 12 * 60
LONGEST_SCIM_DAYS = 400


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def issue_token(*, by: Actor, account: Account, minutes: int = 60) -> str:
    if account.id == OPERATOR or not account.is_active:
        raise AccountError("the operator and deactivated users get no token")
    if settings.WARDKEY_PRODUCTION and not account.service:
        raise AccountError("in production only a service account gets a token (see `user add --service`)")
    if not 1 <= minutes <= LONGEST_MINUTES:
        raise AccountError(f"a token lasts between 1 and {LONGEST_MINUTES} minutes")
    with ledger.organisation(by) as home:
        time = home.record("issue-token", details={"account": account.id, "minutes": minutes}).time
        return store_token(account.id, time, minutes * 60, f"{by.id} ({by.via})")


def issue_scim_token(home: ledger.Chain, account: Account, days: int) -> str:
    """Issues a long-lived token for SCIM alone, since Entra and Okta are set up with one fixed token.

    It ends the account's other tokens. Call it in a transaction of the operator's.
    """
    role = home.context.policy.roles.get(account.role)
    if not (account.service and account.is_active and role and "administer" in role.powers):
        raise AccountError(f"{account.username} is not an active service account that may administer")
    if not 1 <= days <= LONGEST_SCIM_DAYS:
        raise AccountError(f"a directory's token lasts between 1 and {LONGEST_SCIM_DAYS} days")
    time = home.record("issue-token", details={"account": account.id, "days": days, "scopes": [SCIM]}).time
    Token.objects.filter(account=account).delete()
    return store_token(account.id, time, days * 86_400, "the operator's command", SCIM)


def store_token(account: str, time: int, seconds: int, issued_by: str, scopes: str = "", purpose: str = "") -> str:
    """Stores a new token and returns it. Call it within a logged act."""
    token = "wk_" + secrets.token_urlsafe(32)
    Token.objects.filter(expires__lte=time).delete()
    Token.objects.create(
        digest=digest_of(token), account_id=account, issued=time, expires=time + seconds * 1000, issued_by=issued_by,
        scopes=scopes, purpose=purpose,
    )  # fmt: skip
    return token


def find_clients_token(token: str) -> Token | None:
    """Returns the token's row if a client got it with its own key and it still works."""
    return Token.objects.exclude(purpose="").filter(digest=digest_of(token)).first() if bearer_of(token) else None


def bearer_of(token: str) -> Actor | None:
    now = clock.now()
    found = sql.rows(
        "SELECT account_id, issued_by, organisation_id, scopes, purpose FROM policies_token"
        " JOIN policies_account ON id = account_id WHERE digest = %s AND expires > %s AND issued <= %s",
        [digest_of(token), now, now + LEEWAY_MS],
    )
    if not found:
        return None
    [(account, issuer, employer, scopes, purpose)] = found
    if not (purpose or scopes):
        return Actor(account, f"API, token issued by {issuer}", employer=employer or "")
    via, filters = f"API, token issued on {issuer}", program_filters(scopes.split()) if "?" in scopes else {}
    return Actor(account, via, purpose or None, employer or "", permissions(scopes.split()), filters)
