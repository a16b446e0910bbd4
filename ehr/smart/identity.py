"""What an app is told of its user and its launch: the context, and the id token with the key that signs it."""

from functools import lru_cache
from typing import Any

from joserfc import jwt
from joserfc.jwk import RSAKey

from ehr.marks import Marker
from ehr.smart import scopes
from ehr.smart.models import SigningKey
from ehr.smart.tokens import StoredToken
from policies import ledger
from policies.actors import Actor
from privacy.models import organisation_keys

ALGORITHM = "RS256"
_PLACE = "id-token-key"


def launch_context(held: StoredToken) -> dict[str, Any]:
    """Returns the launch context for a token response, with the app's own ids."""
    marker, terms = Marker(held.app), held.terms
    if not held.patient or not (terms.launched or scopes.needs_patient(terms.scopes)):
        return {}
    context = {"patient": marker.id_of(held.patient), "need_patient_banner": True}  # it never runs inside the chart
    return context | {"encounter": marker.id_of(terms.encounter)} if terms.encounter else context


def user_claims(held: StoredToken, issuer: str) -> dict[str, str]:
    """Returns the OpenID claims. Each app gets a different `sub` for a user, so two apps can't join on it."""
    if scopes.OPENID not in held.terms.scopes:
        return {}
    claims = {"iss": issuer, "sub": organisation_keys().pseudonym("subject", f"{held.app}/{held.account}")[:16].hex()}
    if scopes.FHIR_USER in held.terms.scopes:
        name, _, id_ = held.terms.user.partition("/")
        claims["fhirUser"] = f"{issuer}/{name}/{Marker(held.app).id_of(id_)}"
    return claims


def id_token(held: StoredToken, issuer: str, nonce: str) -> str:
    key, times = _key(), {"iat": held.issued // 1000, "exp": held.expires // 1000}
    claims = {**user_claims(held, issuer), "aud": held.terms.client_id, **times} | ({"nonce": nonce} if nonce else {})
    return jwt.encode({"alg": ALGORITHM, "kid": key.thumbprint()}, claims, key)


def public_keys() -> dict[str, Any]:
    key = _key()
    return {"keys": [{**key.as_dict(private=False), "kid": key.thumbprint(), "alg": ALGORITHM, "use": "sig"}]}


def replace_key(*, by: Actor) -> None:
    """Deletes the signing key. The next id token gets a new one, and earlier id tokens no longer verify."""
    with ledger.organisation(by) as home:
        home.record("administer", details={"key replaced": "the one that signs id tokens"})
        SigningKey.objects.all().delete()


def _key() -> RSAKey:
    if (row := SigningKey.objects.filter(id=1).first()) is None:
        sealed = organisation_keys().details.seal(RSAKey.generate_key(2048).as_pem(private=True), _PLACE)
        row, _ = SigningKey.objects.get_or_create(id=1, defaults={"sealed": sealed})
    return _opened(bytes(row.sealed))


@lru_cache(maxsize=1)
def _opened(sealed: bytes) -> RSAKey:
    """Caches the key, since checking a private key as it is loaded takes far longer than signing with it."""
    return RSAKey.import_key(organisation_keys().details.open(sealed, _PLACE))
