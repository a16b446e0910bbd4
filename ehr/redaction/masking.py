"""Masks a patient's own national ids wherever they were typed: in any string, and in attachments that are text."""

import base64
import re
from collections.abc import Iterable
from email.message import Message
from functools import cached_property, lru_cache

from ehr.fhir.elements import Element, text

MASKED = "[masked]"
SHORTEST = 6  # anything shorter can't be told from a dose or a code

_SEPARATORS = r"(?:[\s./\-\u2010-\u2015]|&nbsp;){0,3}"
_TEXTUAL = re.compile(r"^text/|[/+-](?:xml|json|rtf|hl7)\b|^$")
_NOT_DIGITS = bytes(byte for byte in range(256) if byte not in b"0123456789")


class Mask:
    def __init__(self, secrets: Iterable[str]) -> None:
        """`secrets` are without separators, and are found with or without them, in either case."""
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._digits = [_digits_of(secret.encode()) for secret in self._secrets]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        spellings = (_SEPARATORS.join(map(re.escape, secret)) for secret in self._secrets)
        return re.compile(rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)", re.IGNORECASE)

    def _has_the_digits(self, text: bytes) -> bool:
        """However a secret is spelt, its digits come in a row. Few texts pass this, so the pattern is seldom built."""
        return any(map(_digits_of(text).__contains__, self._digits))

    def may_be_in(self, json: bytes) -> bool:
        """False only if no string or number in it needs masking. An escape can hide a separator, or add digits."""
        return b"\\u" in json or self._has_the_digits(json)

    @classmethod
    def of(cls, secrets: Iterable[str]) -> "Mask | None":
        long_enough = [secret for secret in secrets if len(secret) >= SHORTEST]
        return cls(long_enough) if long_enough else None

    def finds(self, value: str) -> bool:
        return self._pattern.search(value) is not None

    def text(self, value: str) -> str:
        return self._pattern.sub(MASKED, value) if self._has_the_digits(value.encode("ascii", "ignore")) else value

    def unmasked(self, original: str, edited: str) -> str | None:
        """An edit of the masked `original`, with each mask filled in again. None if it's unclear which is which."""
        hidden = re.findall(f"{self._pattern.pattern}|{re.escape(MASKED)}", original, re.IGNORECASE)
        first, *pieces = edited.split(MASKED)
        if not hidden or not pieces:
            return edited
        if len(pieces) != len(hidden):
            return edited.replace(MASKED, hidden[0]) if len(set(hidden)) == 1 else None
        return first + "".join(secret + piece for secret, piece in zip(hidden, pieces, strict=True))

    def unmasked_data(self, original: Element, edited: Element) -> str | None:
        """The same for the data of an attachment."""
        try:
            unmasked = self.unmasked(_text_of(original), _text_of(edited))
            return unmasked and _data_of(unmasked, edited)
        except (ValueError, LookupError, TypeError):
            return None

    def attachment(self, attachment: Element) -> None:
        """In place. Data that claims to be text and is not is withheld, since it can't be masked."""
        if not _TEXTUAL.search(text(attachment, "contentType").lower()):
            return
        try:
            original = _text_of(attachment)
            if (masked := self.text(original)) == original:
                return
            attachment["data"] = _data_of(masked, attachment)
        except (ValueError, LookupError, TypeError):
            del attachment["data"]
        # Either would let a reader test guesses at what was masked.
        attachment.pop("hash", None)
        attachment.pop("size", None)


def _digits_of(text: bytes) -> bytes:
    return text.translate(None, _NOT_DIGITS)


def _charset(attachment: Element) -> str:
    return _charset_of(text(attachment, "contentType").lower())


@lru_cache(maxsize=64)
def _charset_of(content_type: str) -> str:
    header = Message()
    header["Content-Type"] = content_type
    return header.get_content_charset("utf-8")


def _text_of(attachment: Element) -> str:
    return base64.b64decode(attachment["data"]).decode(_charset(attachment), "surrogateescape")


def _data_of(words: str, attachment: Element) -> str:
    return base64.b64encode(words.encode(_charset(attachment), "surrogateescape")).decode()
