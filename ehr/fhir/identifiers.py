"""Tells national ids from other identifiers, and normalises words and identifiers for comparison."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from ehr.fhir.elements import Element, text, texts

Secrecy = Literal["ssn", "national-ids"]

HL7_SOURCE = "hl7v2"  # in which a patient's id is NUMBER@AUTHORITY
_WIDEST_PADDING = 16  # digits

_SSN_TYPES = frozenset({"SS", "SB"})
# From HL7 table 0203: licence, passport, national person, tax, residence, visa, citizenship and birth registry numbers.
_NATIONAL_TYPES = frozenset({"DL", "PPN", "NI", "TAX", "PRC", "VS", "CZ", "WP", "BR", "BCT", "MI", "SID", "USID"})
_SSN = re.compile(r"us-ssn|2\.16\.840\.1\.113883\.4\.1$|(?<![a-z])ssn(?![a-z])|social.?security", re.IGNORECASE)
_NATIONAL = re.compile(
    r"""passport | driv(?:er|ing).{0,3}.?licen[cs]e | national.?(?:id|insurance) | tax.?id | us-itin
      | 2\.16\.840\.1\.113883\.4\.(?:2|3|330)(?:\.|$)    # US taxpayer ids, US licences, passports
      | 2\.16\.840\.1\.113883\.2\.4\.6\.3$ | /bsn$       # the Dutch citizen service number
      | 2\.16\.578\.1\.12\.4\.1\.4\.[12]$                # Norwegian birth numbers
      | 1\.2\.752\.129\.2\.1\.3\.1$ | 1\.2\.208\.176\.1\.2$ | 1\.2\.246\.21$  # Swedish, Danish, Finnish
      | 2\.16\.756\.5\.32$ | /cpf$""",  # Swiss, Brazilian
    re.IGNORECASE | re.VERBOSE,
)


def secrecy(identifier: Element) -> Secrecy | None:
    """The field of the policy that an Identifier falls under, or None for an ordinary one such as a record number."""
    system = identifier.get("system")
    by_system = _by_name(system) if type(system) is str else None
    if "type" not in identifier or by_system == "ssn":
        return by_system
    codes = {_type_code(code) for code in texts(identifier, "type.coding.code")}
    by_words = _by_name(text(identifier, "type.text") or text(identifier, "type.coding.display"))
    if codes & _SSN_TYPES or by_words == "ssn":
        return "ssn"
    if codes & _NATIONAL_TYPES or any(len(code) == 5 and code.startswith("NN") for code in codes):
        return "national-ids"
    return by_system or by_words


@lru_cache(maxsize=1024)
def _type_code(code: str) -> str:
    return bare(code).upper()


@lru_cache(maxsize=1024)
def _by_name(name: str) -> Secrecy | None:
    name = name.strip()
    return "ssn" if _SSN.search(name) else "national-ids" if _NATIONAL.search(name) else None


def folded(words: str) -> list[str]:
    """Splits text into words without case, accents or punctuation."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", words.casefold()) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", letters.translate(_UNDECOMPOSED))


def bare(identifier: str) -> str:
    """An identifier without its separators."""
    return "".join(folded(identifier))


def other_paddings(number: str) -> list[str]:
    """The same number with more or fewer leading zeros, since each system pads it to a width of its own."""
    digits = number.lstrip("0")
    widths = range(len(digits), _WIDEST_PADDING + 1) if digits.isascii() and digits.isdigit() else ()
    return [digits.zfill(width) for width in widths if width != len(number)]


_UNDECOMPOSED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th", "'": "", "\u2019": ""}
)
