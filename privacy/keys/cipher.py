"""A data key and what is derived from it: sealing, keyed names and salted commitments."""

import hashlib
import hmac
import os
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

FORMAT = b"\x01"
_NONCE_END = 1 + 12


class Unreadable(Exception):
    """The ciphertext is damaged, or was sealed under another key or for another place."""


class Sealer:
    """AES-256-GCM as format byte, nonce, ciphertext and tag. `place` is authenticated, so nothing can be moved."""

    def __init__(self, key: bytes, owner: str) -> None:
        self._aead = AESGCM(key)
        self._prefix = FORMAT + owner.encode() + b"\0"

    def seal(self, plaintext: bytes, place: str) -> bytes:
        nonce = os.urandom(_NONCE_END - 1)
        return FORMAT + nonce + self._aead.encrypt(nonce, plaintext, self._prefix + place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        if sealed[:1] != FORMAT:
            raise Unreadable(f"{place} is in a ciphertext format that this Wardkey does not know")
        try:
            return self._aead.decrypt(sealed[1:_NONCE_END], sealed[_NONCE_END:], self._prefix + place.encode())
        except (InvalidTag, ValueError):
            raise Unreadable(f"{place} does not decrypt") from None


class Keys:
    """The subkeys of one owner: a patient, or the organisation. Destroying the data key ends them all.

    None of these opens a record. That subkey comes from `privacy.keys.record_key`, which only the gate may import.
    """

    def __init__(self, owner: str, secret: bytes) -> None:
        self.owner, self._secret = owner, secret

    @classmethod
    def generate(cls, owner: str) -> "Keys":
        return cls(owner, AESGCM.generate_key(256))

    def _subkey(self, use: str) -> bytes:
        return HKDFExpand(SHA256(), 32, f"wardkey/1/{use}".encode()).derive(self._secret)

    @cached_property
    def details(self) -> Sealer:
        return Sealer(self._subkey("details"), self.owner)

    @cached_property
    def _naming(self) -> hmac.HMAC:
        return hmac.new(self._subkey("pseudonyms"), digestmod="sha256")

    def pseudonym(self, use: str, value: str) -> bytes:
        """A stable name for `value` that can't be made or reversed without the key."""
        mac = self._naming.copy()
        mac.update(f"{use}\0{value}".encode())
        return mac.digest()

    def commitment(self, place: str, content: bytes) -> str:
        """Binds to `content` and hides it. The salt belongs to this place alone, so opening one opens no other."""
        return hashlib.sha256(self.pseudonym("salt", place) + content).hexdigest()
