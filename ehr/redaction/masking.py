"""Masks a patient's own national ids, and sums of money, wherever they were typed: in any string, text file or PDF."""

import base64
import re
from collections.abc import Iterable
from functools import cached_property

from ehr.fhir.elements import Element
from ehr.redaction import pdf
from ehr.redaction.notes import formats
from ehr.redaction.notes.texts import drop_file, replace_with_text

MASKED = "[masked]"
SHORTEST = 6  # anything shorter can't be told from a dose or a code

_SEPARATORS = r"(?:[\s./\-\u2010-\u2015]|&nbsp;){0,3}"
_NOT_DIGITS = bytes(byte for byte in range(256) if byte not in b"0123456789")

_SIGN = r"(?:[$€£¥₹]|&(?:dollar|euro|pound|#0*36|#163|#8364);|\\'(?:80|a3))"  # HTML and RTF spell some out
_SUM = r"\d{1,12}(?:[,.]\d{1,3}){0,5}(?:k\b)?"
# With no sign, a sum needs cents or thousands and a word of billing before it. "Pounds" are left, as a weight.
_EXACT_SUM = r"\d{1,12}(?:[,.]\d{3}){0,4}[,.]\d{2,3}(?![\d/%]|[,.]\d| ?(?:mg|ml|kg|g|l|cm|mm|units?)\b)"
_BILLED = ("charge", "charges", "charged", "fee", "copay", "co-pay", "cost", "billed", "price", "balance due")
_AFTER_BILLED = "|".join(rf"(?<=\b{word}{joint})" for word in _BILLED for joint in (" ", ": ", " of ", " is ", " was "))
_MONEY = re.compile(
    rf"{_SIGN} ?{_SUM}|\b(?:USD|EUR|GBP) {_SUM}"
    rf"|(?<![\w.,])(?=\d)(?:{_SUM} ?(?:[$€£](?! ?\d)|(?<= )(?:dollars?|euros?|USD|EUR|GBP)\b)"
    rf"|(?:{_AFTER_BILLED}){_EXACT_SUM})",
    re.IGNORECASE,
)
_MONEY_HINTS = tuple(
    hint.encode() for hint in ("$", "€", "£", "¥", "₹", "&#", "\\'", "&pound", "dollar", "eur", "usd", "gbp", *_BILLED)
)


class Mask:
    def __init__(self, secrets: Iterable[str], *, money: bool = False) -> None:
        """`secrets` are without separators, and are found with or without them, in either case."""
        self._money = money
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._digits = [_digits_of(secret.encode()) for secret in self._secrets]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        spellings = (_SEPARATORS.join(map(re.escape, secret)) for secret in self._secrets)
        return re.compile(rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)", re.IGNORECASE)

    def _has_the_digits(self, text: bytes) -> bool:
        """A quick first test: however an id is spelt, its digits come in order, and few texts have them."""
        return any(map(_digits_of(text).__contains__, self._digits))

    def _hints_at_money(self, text: bytes) -> bool:
        return self._money and any(map(text.lower().__contains__, _MONEY_HINTS))

    def may_be_in(self, json: bytes) -> bool:
        """False only if no string or number in it needs masking. An escape can hide a separator, or add digits."""
        return b"\\u" in json or self._has_the_digits(json) or self._hints_at_money(json)

    @classmethod
    def of(cls, secrets: Iterable[str], *, money: bool = False) -> "Mask | None":
        long_enough = [secret for secret in secrets if len(secret) >= SHORTEST]
        return cls(long_enough, money=money) if long_enough or money else None

    def spans(self, value: str) -> list[tuple[int, int]]:
        """Returns the spans to mask, in order and without overlaps."""
        encoded, spans = value.encode(errors="ignore"), list[tuple[int, int]]()
        ids = self._pattern.finditer(value) if self._has_the_digits(encoded) else ()
        sums = _MONEY.finditer(value) if self._hints_at_money(encoded) else ()
        for start, end in sorted(match.span() for match in (*ids, *sums)):
            if spans and start < spans[-1][1]:
                start, end = spans[-1][0], max(end, spans.pop()[1])
            spans.append((start, end))
        return spans

    def finds(self, value: str) -> bool:
        return bool(self.spans(value))

    def text(self, value: str) -> str:
        if not (spans := self.spans(value)):
            return value
        edges = [0, *(edge for span in spans for edge in span), len(value)]
        return MASKED.join(value[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    def unmasked(self, original: str, edited: str) -> str | None:
        """Puts the masked values back into an edit of the masked `original`. Returns None if their order is unclear."""
        typed = (match.span() for match in re.finditer(re.escape(MASKED), original))
        hidden = [original[start:end] for start, end in sorted([*self.spans(original), *typed])]
        first, *pieces = edited.split(MASKED)
        if not hidden or not pieces:
            return edited
        if len(pieces) != len(hidden):
            return edited.replace(MASKED, hidden[0]) if len(set(hidden)) == 1 else None
        return first + "".join(secret + piece for secret, piece in zip(hidden, pieces, strict=True))

    def attachment(self, attachment: Element) -> None:
        """Masks the file in place. A file that claims to be text but can't be decoded is withheld."""
        try:
            masked = self._masked_data(attachment)
        except pdf.Unreadable:
            return  # it is treated as a picture is
        except (ValueError, LookupError, TypeError):
            drop_file(attachment)
            return
        if masked is not None:
            drop_file(attachment)
            attachment["data"] = masked
        # Markup can split an id, as in "123-<b>45</b>-6789". The reader then gets the masked words without the markup.
        has_markup = formats.media_type(attachment) in (*formats.HTML, *formats.RTF)
        if has_markup and (words := formats.words_in(attachment)) and self.finds(words):
            replace_with_text(attachment, self.text(words))

    def _masked_data(self, attachment: Element) -> str | None:
        if formats.media_type(attachment) == formats.PDF:
            copy = pdf.blacked_out(base64.b64decode(attachment["data"]), self.spans)
            return base64.b64encode(copy).decode() if copy else None
        if not formats.TEXTUAL.search(formats.media_type(attachment)):
            return None
        original = formats.decoded(attachment, "surrogateescape")
        return None if (masked := self.text(original)) == original else formats.encoded(masked, attachment)


def _digits_of(text: bytes) -> bytes:
    return text.translate(None, _NOT_DIGITS)
