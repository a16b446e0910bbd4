"""Encrypts a few bytes into a word that only the key's holder can make or read. AES-SIV makes it deterministic."""

from base64 import b32decode, b32encode
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from privacy.keys.cipher import Keys


class Tokens:
    """Base 32, which survives a change of letter case and which no spreadsheet takes for a number or a formula."""

    def __init__(self, keys: Keys, use: str) -> None:
        self._cipher = AESSIV(keys.pseudonym("watermark/1", use))

    def make(self, content: bytes) -> str:
        return b32encode(self._cipher.encrypt(content, None)).decode().rstrip("=").lower()

    def read(self, word: str) -> bytes | None:
        """Returns None for a word that this key did not make. A guess passes with probability 2^-128."""
        try:
            return self._cipher.decrypt(b32decode(word + "=" * (-len(word) % 8), casefold=True, map01="I"), None)
        except (InvalidTag, ValueError):
            return None


tokens_for = lru_cache(maxsize=8)(Tokens)  # for the organisation's keys, which every answer needs
