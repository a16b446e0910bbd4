"""Masks a patient's own national ids wherever they were typed: in any string, and in attachments that are text."""

import base64
import re
from collections.abc import Iterable
from email.message import Message

from ehr.fhir.elements import Element, text

MASKED = "[masked]"
SHORTEST = 6  # anything shorter can't be told from a dose or a code

_SEPARATORS = r"(?:[\s./\-\u2010-\u2015]|&nbsp;){0,3}"
_TEXTUAL = re.compile(r"^text/|[/+-](?:xml|json|rtf|hl7)\b|^$")


class Mask:
    def __init__(self, secrets: Iterable[str]) -> None:
        """`secrets` are without separators, and are found with or without them, in either case."""
        spellings = (_SEPARATORS.join(map(re.escape, secret)) for secret in sorted(secrets, key=len, reverse=True))
        self._pattern = re.compile(rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)", re.IGNORECASE)

    @classmethod
    def of(cls, secrets: Iterable[str]) -> "Mask | None":
        long_enough = [secret for secret in secrets if len(secret) >= SHORTEST]
        return cls(long_enough) if long_enough else None

    def finds(self, value: str) -> bool:
        return self._pattern.search(value) is not None

    def text(self, value: str) -> str:
        return self._pattern.sub(MASKED, value)

    def attachment(self, attachment: Element) -> None:
        """In place. Data that claims to be text and is not is withheld, since it can't be masked."""
        content_type = text(attachment, "contentType").lower()
        if not _TEXTUAL.search(content_type):
            return
        header = Message()
        header["Content-Type"] = content_type
        charset = header.get_content_charset("utf-8")
        try:
            original = base64.b64decode(attachment["data"]).decode(charset, "surrogateescape")
            if (masked := self.text(original)) == original:
                return
            attachment["data"] = base64.b64encode(masked.encode(charset, "surrogateescape")).decode()
        except (ValueError, LookupError, TypeError):
            del attachment["data"]
        # Either would let a reader test guesses at what was masked.
        attachment.pop("hash", None)
        attachment.pop("size", None)
