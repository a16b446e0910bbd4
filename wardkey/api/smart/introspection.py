"""Token introspection (RFC 7662) and revocation (RFC 7009)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from authlib.oauth2.rfc6749 import ClientMixin, InvalidClientError, TokenMixin
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7662 import IntrospectionEndpoint

from ehr.smart import grants, identity, tokens
from ehr.smart.models import AppToken
from policies.actors import Actor
from policies.oauth.scopes import INTROSPECT
from policies.oauth.tokens import find_clients_token
from wardkey.api.bearer import actor_of, bearer_token
from wardkey.api.smart.clients import BY_SECRET, SIGNED
from wardkey.api.smart.flows import APP_METHODS

BEARER = "bearer"


@dataclass
class _Active(TokenMixin):
    """A token that works now."""

    client_id: str
    grant: int | None  # of an app
    claims: dict[str, Any]
    revoke: Callable[[], object]

    def check_client(self, client: Any) -> bool:
        return bool(client.get_client_id() == self.client_id)

    def is_expired(self) -> bool:
        return False

    def is_revoked(self) -> bool:
        return False

    def is_refresh_token_active(self) -> bool:
        return True


@dataclass
class _Bearer(ClientMixin):
    actor: Actor

    def get_client_id(self) -> str:
        return self.actor.id

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method == BEARER

    def may_ask_about(self, token: _Active) -> bool:
        """An app's token may ask only about its own grant, and not about another user's of the same app."""
        if self.actor.app:
            return token.grant == self.actor.app.grant
        return INTROSPECT in (self.actor.scopes or ()) or token.check_client(self)


def authenticate_bearer(query_client: Any, request: Any) -> Any:
    if (token := bearer_token(request.headers.get("Authorization", ""))) is None:
        return None
    if (actor := actor_of(token)) is None:
        raise InvalidClientError("The bearer token is unknown or has expired.", status_code=401)
    return _Bearer(actor)


class Introspection(IntrospectionEndpoint[Any, Any, _Active]):
    CLIENT_AUTH_METHODS = [BEARER, *BY_SECRET, SIGNED]

    def query_token(self, token_string: str, token_type_hint: str) -> _Active | None:
        return _active(token_string, token_type_hint, self.server.base)  # type: ignore[attr-defined]

    def check_permission(self, token: _Active, client: Any, request: Any) -> bool:
        return client.may_ask_about(token) if isinstance(client, _Bearer) else token.check_client(client)

    def introspect_token(self, token: _Active) -> dict[str, Any]:
        return {"client_id": token.client_id, "token_type": "Bearer", **token.claims}


class Revocation(RevocationEndpoint[Any, Any, _Active]):
    CLIENT_AUTH_METHODS = APP_METHODS

    def query_token(self, token_string: str, token_type_hint: str) -> _Active | None:
        return _active(token_string, token_type_hint, self.server.base)  # type: ignore[attr-defined]

    def revoke_token(self, token: _Active, request: Any) -> None:
        token.revoke()


def _active(token: str, kind: str, base: str) -> _Active | None:
    if not token.startswith(tokens.PREFIX):
        if kind != "access_token" or (row := find_clients_token(token)) is None:
            return None
        return _Active(row.account_id, None, _claims(row.scopes, row.issued, row.expires, base), row.delete)
    held = tokens.find(token, "access" if kind == "access_token" else "refresh")
    if held is None or not held.is_good(token):
        return None
    claims = _claims(" ".join(held.terms.scopes), held.issued, held.expires, base)
    claims |= identity.launch_context(held) | identity.user_claims(held, base)
    whole_grant = partial(grants.end_grant, held, "the app gave it up")
    revoke = whole_grant if held.kind == "refresh" else AppToken.objects.filter(digest=held.digest).delete
    return _Active(held.terms.client_id, held.grant, claims, revoke)


def _claims(scope: str, issued: int, expires: int, base: str) -> dict[str, Any]:
    return {"scope": scope, "iat": issued // 1000, "exp": expires // 1000, "aud": base}
