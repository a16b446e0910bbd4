"""Short-lived bearer tokens, issued by the operator."""

import hashlib
import secrets

from django.conf import settings
from django.db import connection

from policies import ledger
from policies.accounts import AccountError
from policies.actors import Actor
from policies.engine.policy import OPERATOR
from policies.models import Account, Token

LONGEST_MINUTES = 12 * 60


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def issue_token(*, by: Actor, account: Account, minutes: int = 60) -> str:
    if account.id == OPERATOR or not account.is_active:
        raise AccountError("the operator and deactivated users get no token")
    if settings.WARDKEY_PRODUCTION and not account.service:
        raise AccountError("in production only a service account gets a token (see `user add --service`)")
    if not 1 <= minutes <= LONGEST_MINUTES:
        raise AccountError(f"a token lasts between 1 and {LONGEST_MINUTES} minutes")
    token = "wk_" + secrets.token_urlsafe(32)
    with ledger.organisation(by) as home:
        time = home.record("issue-token", details={"account": account.id, "minutes": minutes}).time
        Token.objects.filter(expires__lte=time).delete()
        Token.objects.create(
            digest=_digest(token), account=account, expires=time + minutes * 60_000, issued_by=f"{by.id} ({by.via})"
        )
    return token


def bearer_of(token: str) -> Actor | None:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT account_id, issued_by, organisation_id FROM policies_token"
            " JOIN policies_account ON id = account_id WHERE digest = %s AND expires > %s",
            [_digest(token), ledger.now()],
        )
        row = cursor.fetchone()
    return Actor(row[0], f"API, token issued by {row[1]}", employer=row[2] or "") if row else None
