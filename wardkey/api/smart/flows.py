"""The three OAuth grant types, with Authlib's defaults replaced where SMART asks for more."""

from dataclasses import dataclass
from typing import Any

from authlib.oauth2.rfc6749 import AuthorizationCodeMixin, InvalidRequestError, OAuth2Error, TokenMixin, grants
from authlib.oauth2.rfc7636 import CodeChallenge

from ehr.smart import tokens
from ehr.smart.grants import Approval, grant
from ehr.smart.tokens import StoredToken
from wardkey.api.smart.clients import BY_SECRET, PUBLIC, SIGNED, OAuthClient

APP_METHODS = [*BY_SECRET, SIGNED, PUBLIC]
# All that is read of an authorization request, with the most characters that each may have.
PARAMETERS = {
    "response_type": 100, "client_id": 100, "redirect_uri": 500, "scope": 16_000, "state": 2000, "aud": 500,
    "resource": 500, "launch": 500, "nonce": 500, "code_challenge": 128, "code_challenge_method": 100,
}  # fmt: skip


@dataclass
class PresentedToken(AuthorizationCodeMixin, TokenMixin):
    """A known code or refresh token. Whether it is unspent is checked only in the statement that spends it."""

    token: str
    held: StoredToken
    code_challenge_method = "S256"

    @property
    def code_challenge(self) -> str:
        return self.held.terms.challenge

    def get_redirect_uri(self) -> str:
        return self.held.terms.redirect_url

    def get_scope(self) -> str:
        return " ".join(self.held.terms.scopes)

    def check_client(self, client: Any) -> bool:
        return bool(client.get_client_id() == self.held.terms.client_id)


class ServiceFlow(grants.ClientCredentialsGrant[OAuthClient, Any]):
    TOKEN_ENDPOINT_AUTH_METHODS = [SIGNED]


class S256Only(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]

    def is_code_challenge_required(self, request: Any) -> bool:
        """Requires PKCE of confidential apps too."""
        return True


class CodeFlow(grants.AuthorizationCodeGrant[OAuthClient, Any, PresentedToken]):
    TOKEN_ENDPOINT_AUTH_METHODS = APP_METHODS
    AUTHORIZATION_PARAMETERS = dict.fromkeys(PARAMETERS, str)

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        sent, base = self.request.payload.data, self.server.base  # type: ignore[attr-defined]
        for name, longest in PARAMETERS.items():
            if len(sent.get(name, "")) > longest:
                raise InvalidRequestError(f"The {name} has at most {longest} characters.")
        if not sent.get("state"):
            raise InvalidRequestError("Missing 'state' in request.")
        if {sent[name].removesuffix("/") for name in ("aud", "resource") if name in sent} != {base}:
            raise InvalidRequestError(f"The aud must be {base}.")
        if "none" in sent.get("prompt", "").split():
            raise OAuth2Error("The user approves each authorization.", error="interaction_required")
        super().validate_authorization_request_payload(redirect_uri)

    def generate_authorization_code(self) -> str:
        return tokens.new_token()

    def save_authorization_code(self, code: str, request: Any) -> None:
        approval: Approval = request.user
        sent = request.payload.data
        challenge, nonce = sent["code_challenge"], sent.get("nonce", "")
        grant(request.client.app, approval, code, redirect_url=sent["redirect_uri"], challenge=challenge, nonce=nonce)

    def query_authorization_code(self, code: str, client: OAuthClient) -> PresentedToken | None:
        """Finds a spent code too. It ends the grant only if it comes with the right verifier."""
        found = PresentedToken(code, held) if (held := tokens.find(code, "code")) else None
        return found if found and found.check_client(client) else None

    def authenticate_user(self, authorization_code: PresentedToken) -> PresentedToken:
        return authorization_code

    def delete_authorization_code(self, authorization_code: PresentedToken) -> None:
        """Does nothing: it was spent in the transaction that issued the tokens."""


class RefreshFlow(grants.RefreshTokenGrant[OAuthClient, Any, PresentedToken]):
    TOKEN_ENDPOINT_AUTH_METHODS = APP_METHODS

    def authenticate_refresh_token(self, refresh_token: str) -> PresentedToken | None:
        return PresentedToken(refresh_token, held) if (held := tokens.find(refresh_token, "refresh")) else None

    def authenticate_user(self, refresh_token: PresentedToken) -> PresentedToken:
        return refresh_token

    def revoke_old_credential(self, refresh_token: PresentedToken) -> None:
        """Does nothing: it was replaced in the transaction that issued the tokens."""
