"""Backend services and apps as Authlib's clients, and the ways in which they authenticate."""

import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from authlib.oauth2.base import invalid_error_characters
from authlib.oauth2.rfc6749 import ClientMixin, InvalidClientError, InvalidScopeError, OAuth2Error
from authlib.oauth2.rfc6749.authenticate_client import authenticate_none
from authlib.oauth2.rfc7523 import JWTBearerClientAssertion
from joserfc import jws, jwt
from joserfc.errors import JoseError
from joserfc.jwk import import_key

from ehr.gate.filters import checked_scope
from ehr.smart import addresses, registry, scopes, tokens
from ehr.smart.registry import Registration
from policies.models import Client
from policies.oauth import clients
from policies.oauth.client_keys import ALGORITHMS, Jwk
from policies.oauth.scopes import MOST_SCOPES, OTHER_APIS, BadScope, narrowed
from policies.oauth.tokens import digest_of
from wardkey.api.smart import jwks

SIGNED, PUBLIC, BY_SECRET = "private_key_jwt", "none", ["client_secret_basic", "client_secret_post"]
LONGEST_LIFE, CLOCK_SKEW = 300, 10  # seconds
LONGEST_ASSERTION = 8192

# RFC 7515 has a header's unknown members ignored, unless `crit` names them.
_JWS = jws.JWSRegistry(algorithms=list(ALGORITHMS.values()), strict_check_header=False)
_JWS.max_header_length = LONGEST_ASSERTION


class TooOften(OAuth2Error):
    error, status_code = "slow_down", 429

    def get_headers(self) -> list[tuple[str, str]]:
        return [*super().get_headers(), ("Retry-After", "60")]


class OAuthClient(ClientMixin, ABC):
    @property
    @abstractmethod
    def key_source(self) -> tuple[Sequence[Jwk], str]:
        """The client's registered keys, and its JWKS URL."""

    def admit_assertion(self) -> None:
        """Counts a token request against the client's rate limit. Raises `TooOften`."""


@dataclass
class Service(OAuthClient):
    """A backend service."""

    row: Client

    @property
    def key_source(self) -> tuple[Sequence[Jwk], str]:
        return self.row.keys, self.row.jwks_url

    def admit_assertion(self) -> None:
        if not clients.within_rate(self.row.pk):
            raise TooOften(f"This client may make {self.row.per_minute} requests a minute.")

    def get_client_id(self) -> str:
        return self.row.account_id

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method == SIGNED

    def check_client_secret(self, client_secret: str) -> bool:
        return False

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type == "client_credentials"

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return False

    def get_default_redirect_uri(self) -> None:
        return None

    def get_allowed_scope(self, scope: str | None) -> str:
        """Ignores an app's scopes. An unknown scope, or one of which nothing is allowed, is an error."""
        allowed = self.row.scopes.split()
        asked = allowed if scope is None else [one for one in scope.split() if not scopes.is_for_apps(one)]
        try:
            for one in set(asked[:MOST_SCOPES]) - OTHER_APIS.keys():
                checked_scope(one)
            granted = [narrowed(one, allowed) for one in asked] if len(asked) <= MOST_SCOPES else []
        except BadScope as error:
            raise _invalid_scope(f"Not granted: {error}.") from None
        if not granted or not all(granted):
            raise _invalid_scope(f"This client may ask for: {self.row.scopes}")
        return " ".join(dict.fromkeys(one for some in granted for one in some))


@dataclass
class LaunchedApp(OAuthClient):
    app: Registration

    @property
    def key_source(self) -> tuple[Sequence[Jwk], str]:
        return self.app.keys, self.app.jwks_url

    def get_client_id(self) -> str:
        return self.app.client_id

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method in (BY_SECRET if self.app.secret_digest else [SIGNED] if any(self.key_source) else [PUBLIC])

    def check_client_secret(self, client_secret: str) -> bool:
        return secrets.compare_digest(self.app.secret_digest, digest_of(client_secret))

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in ("authorization_code", "refresh_token")

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return addresses.is_among(redirect_uri, self.app.redirect_urls)

    def get_default_redirect_uri(self) -> None:
        """There is none, since SMART requires every request to name one."""

    def get_allowed_scope(self, scope: str | None) -> str:
        """Leaves out the scopes that are not registered. It is an error if nothing useful is left."""
        asked = (scope or "").split()
        try:
            granted = scopes.within(asked, self.app.scopes)
        except BadScope as error:
            raise _invalid_scope(f"Not granted: {error}.") from None
        wants_records = any(one.startswith(("patient/", "user/", "system/")) for one in asked)
        if not (scopes.on_resources(granted) if wants_records else granted):
            raise _invalid_scope(f"This app may ask for: {' '.join(self.app.scopes)}"[:1000])
        return " ".join(granted)


def find(client_id: str) -> OAuthClient | None:
    if row := clients.find_client(client_id):
        return Service(row)
    return LaunchedApp(app) if (app := registry.find_app(client_id)) else None


def authenticate_public(query_client: Any, request: Any) -> OAuthClient | None:
    """Finds a public app. It sends no `client_id` with a refresh, so the refresh token identifies it."""
    form = request.form
    if "client_id" in form or form.get("grant_type") != "refresh_token" or "client_assertion" in form:
        return authenticate_none(query_client, request)
    if "Authorization" in request.headers:
        return None
    if (held := tokens.find(form.get("refresh_token", ""), "refresh")) is None:
        raise OAuth2Error("The refresh token is unknown, or has been revoked.", error="invalid_grant")
    return find(held.terms.client_id)


class Assertion(JWTBearerClientAssertion[OAuthClient]):
    """Client assertions as SMART requires them: signed with an asymmetric key, short-lived, and used once."""

    CLIENT_AUTH_METHOD = SIGNED

    def __init__(self, audience: str) -> None:
        super().__init__(leeway=CLOCK_SKEW)
        self._audience = audience

    def __call__(self, query_client: Any, request: Any) -> OAuthClient | None:
        if len(request.form.get("client_assertion", "")) > LONGEST_ASSERTION:
            raise InvalidClientError(f"An assertion has at most {LONGEST_ASSERTION} characters.")
        self._request = request
        try:
            return super().__call__(query_client, request)
        except (JoseError, ValueError, TypeError, KeyError, RecursionError):  # what the libraries let out on bad JSON
            raise InvalidClientError("The assertion is malformed, or no key of this client fits it.") from None

    def get_audiences(self) -> list[str]:
        return [self._audience]

    def extract_assertion(self, assertion: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Replaces Authlib's, whose limit of 512 bytes is too small for a header with `x5c`."""
        signed = jws.extract_compact(assertion.encode(), registry=_JWS)
        header, claims = signed.headers(), json.loads(signed.payload)
        if type(header) is not dict or type(claims) is not dict:
            raise InvalidClientError("An assertion's header and claims are JSON objects.")
        return header, claims

    def process_assertion_claims(self, assertion: str, resolve_key: Any) -> dict[str, Any]:
        client: OAuthClient = self._request.client
        if self._request.form.get("client_id", client.get_client_id()) != client.get_client_id():
            raise InvalidClientError("The client_id is not the assertion's iss.")
        for key in _candidates(client, self.extract_assertion(assertion)[0]):
            try:
                claims = jwt.decode(assertion, import_key({**key}), registry=_JWS).claims
            except JoseError:
                continue
            self.verify_claims(claims)
            return claims
        raise InvalidClientError("The assertion is not signed, by RS384 or ES384, with a key of this client.")

    def validate_jti(self, claims: dict[str, Any], jti: str) -> bool:
        """Authlib calls this last, once the signature and the other claims have been checked."""
        if not 0 < claims["exp"] - time.time() <= LONGEST_LIFE + CLOCK_SKEW:
            raise InvalidClientError(f"The exp must lie within the next {LONGEST_LIFE} seconds.")
        if type(jti) is not str or not jti:
            raise InvalidClientError("The jti must be a string.")
        client: OAuthClient = self._request.client
        client.admit_assertion()
        return clients.first_use(client.get_client_id(), jti, int(claims["exp"] * 1000))


def _candidates(client: OAuthClient, header: dict[str, Any]) -> Iterable[Jwk]:
    """Returns the keys to try. Without a `kid` that is all of them, so adding a key locks no client out."""
    (keys, url), kid = client.key_source, header.get("kid")
    if "jku" in header and header["jku"] != (url or False):
        raise InvalidClientError("The jku is not the JWKS URL that is registered.")
    try:
        keys = jwks.keys_at(url, kid) if url else keys
    except jwks.Unavailable as error:
        raise InvalidClientError(f"No keys: {error}.") from None
    if not keys:
        raise InvalidClientError("The keys of this client have been revoked.")
    fitting = [key for key in keys if ALGORITHMS[key["kty"]] == header["alg"] and kid in (None, key["kid"])]
    if kid is not None and len(fitting) > 1:
        raise InvalidClientError("More than one key of this client has that kid.")
    return fitting


def _invalid_scope(text: str) -> InvalidScopeError:
    """Replaces the characters that OAuth forbids in an error's description, which may quote a scope."""
    return InvalidScopeError(text.translate(dict.fromkeys(map(ord, invalid_error_characters(text)), "?")))
