"""The parts of a consent that the log must not show: which category a token stands for, and what a selector picks."""

import msgspec

from ehr.metadata.labels import CATEGORIES
from ehr.provisions.selectors import Selector
from policies.engine.terms import CATEGORY_TOKENS
from privacy.keys.cipher import Keys

_decode = msgspec.json.Decoder(dict[str, Selector]).decode


def consent_name(record: str) -> str:
    """How the log and the engine name the consent that this record holds."""
    return record.partition("-")[2]


def category_tokens(keys: Keys) -> dict[str, str]:
    """The names under which this patient's categories appear in consents and in the log."""
    shuffled = sorted(CATEGORIES, key=lambda category: keys.pseudonym("category", category))
    return dict(zip(shuffled, CATEGORY_TOKENS, strict=True))


def seal_terms(keys: Keys, consent: str, selectors: dict[str, Selector]) -> bytes:
    """Padded, so that the length in the log says little of how much a consent names."""
    text = msgspec.json.encode(selectors)
    return keys.details.seal(text + b" " * (-len(text) % 256), f"consent/{consent}")


def open_terms(keys: Keys, consent: str, sealed: bytes) -> dict[str, Selector]:
    return _decode(keys.details.open(sealed, f"consent/{consent}"))
