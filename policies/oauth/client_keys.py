"""A partner's public keys, as JSON Web Keys that can check RS384 or ES384."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, RSAKey

from policies.accounts.users import AccountError

Jwk = dict[str, str]

ALGORITHMS = {"RSA": "RS384", "EC": "ES384"}
LONGEST_TEXT, MOST_KEYS = 64 * 1024, 20

_PUBLIC = {"RSA": ("kty", "n", "e"), "EC": ("kty", "crv", "x", "y")}
_UNREADABLE = "that is not a public key in PEM, a JSON Web Key or a set of them"
_PRIVATE = "that is a private key, which only the partner may hold: ask them for a new pair, and its public half"
_UNSUPPORTED = "a key is RSA of 2,048 to 8,192 bits for RS384, or EC on P-384 for ES384"


def read_keys(text: str) -> list[Jwk]:
    """Reads PEM, a JWK or a JWK Set. A key without a `kid` gets its RFC 7638 thumbprint. Raises `AccountError`."""
    if "PRIVATE KEY" in text:
        raise AccountError(_PRIVATE)
    if text.count("-----BEGIN") > 1:
        raise AccountError("give one key in PEM at a time")
    if "-----BEGIN" not in text:
        return [_from_json(member) for member in _members(text)]
    try:
        return [_as_jwk(load_pem_public_key(text.encode()), "")]
    except AccountError:
        raise
    except (ValueError, UnsupportedAlgorithm):
        raise AccountError(_UNREADABLE) from None


def read_key_file(path: Path) -> list[Jwk]:
    """Like `read_keys`, for a file."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return read_keys(file.read(LONGEST_TEXT))


def usable_keys(text: str) -> list[Jwk]:
    """Returns the keys that Wardkey can use, since a published set may hold keys for other uses too."""
    usable = []
    for member in _members(text):
        with suppress(AccountError):
            usable.append(_from_json(member))
    return usable


def thumbprint(key: Jwk) -> str:
    """Returns the RFC 7638 thumbprint. Unlike a `kid`, which the sender chooses, it identifies the key."""
    return (RSAKey if key["kty"] == "RSA" else ECKey).import_key(dict(key)).thumbprint()


def _members(text: str) -> list[dict[str, Any]]:
    try:
        document = msgspec.json.decode(text, type=dict[str, Any])
        members = msgspec.convert(document.get("keys", [document]), list[dict[str, Any]])
    except (msgspec.DecodeError, RecursionError):
        raise AccountError(_UNREADABLE) from None
    if not 1 <= len(members) <= MOST_KEYS:
        raise AccountError(f"a set has between 1 and {MOST_KEYS} keys")
    return members


def _from_json(member: dict[str, Any]) -> Jwk:
    family, kid = str(member.get("kty")), member.get("kid", "")
    if member.keys() & {"d", "k"}:
        raise AccountError(_PRIVATE)
    if family not in ALGORITHMS or member.get("alg") not in (None, ALGORITHMS[family]) or member.get("use") == "enc":
        raise AccountError(_UNSUPPORTED)
    if type(kid) is not str or len(kid) > 200 or not kid.isprintable():
        raise AccountError("a key's kid is text of up to 200 characters")
    try:
        public = {name: member[name] for name in _PUBLIC[family]}
        key = (RSAKey.import_key(public) if family == "RSA" else ECKey.import_key(public)).public_key
    except (JoseError, ValueError, KeyError, TypeError):
        raise AccountError(_UNREADABLE) from None
    return _as_jwk(key, kid)


def _as_jwk(public: object, kid: str) -> Jwk:
    key: RSAKey | ECKey
    if isinstance(public, rsa.RSAPublicKey) and 2048 <= public.key_size <= 8192:
        key = RSAKey.import_key(public)
    elif isinstance(public, ec.EllipticCurvePublicKey) and isinstance(public.curve, ec.SECP384R1):
        key = ECKey.import_key(public)
    else:
        raise AccountError(_UNSUPPORTED)
    members = key.as_dict(private=False)
    return {name: str(members[name]) for name in _PUBLIC[key.key_type]} | {"kid": kid or key.thumbprint()}
