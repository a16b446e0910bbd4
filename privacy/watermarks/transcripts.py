"""The documents of a transfer. The recipient signs a JWS with its own key, and the sender signs with its log's key."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, RSAKey, import_key
from msgspec import Meta, Struct

from audit.tlog import notes
from audit.tlog.statements import Statement
from privacy.watermarks.oblivious import POSITIONS, Choice
from privacy.watermarks.variants import Tag, Variant

RecipientKey = RSAKey | ECKey
TransferId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]

ALGORITHMS = {"RSA": "RS384", "EC": "ES384"}  # the two that SMART has
_CLAIM = "leak-claim"


class Invalid(ValueError):
    """A document can't be used. The message says what is wrong, and quotes nothing from it."""


class _Document(Struct, frozen=True, tag_field="wardkey", forbid_unknown_fields=True):
    pass


class _Message(_Document, frozen=True, kw_only=True):
    format: Literal[1] = 1


class Offer(_Document, frozen=True, tag="offer"):
    transfer: TransferId
    point: bytes
    format: Literal[1, 2] = 2

    @property
    def hides_bits(self) -> bool:
        """In format 1 the sender wrote both variants of each whole item, and could tell them apart by later reads."""
        return self.format > 1


class Transcript(_Message, frozen=True, tag="transcript"):
    """Signed by the recipient. Its answers commit it to its bits, and hide them."""

    offer: Offer
    answers: Annotated[list[bytes], Meta(min_length=POSITIONS, max_length=POSITIONS)]


class Claim(_Message, frozen=True, tag="claim"):
    """Signed by the sender before any bit is opened: these genuine variants, one for each position, have leaked."""

    transcript: str
    tags: Annotated[list[Tag], Meta(max_length=POSITIONS)]

    def sign(self, signer: notes.Signer) -> str:
        return Statement(_CLAIM, msgspec.json.encode(self).decode()).sign(signer)

    @classmethod
    def stated(cls, note: str) -> Self:
        """Parses a note that is known to be a claim, without checking its signature."""
        return read(notes.Note.parse(note).text.partition("\n\n")[2].encode(), cls)

    @classmethod
    def open(cls, note: str, keys: Sequence[notes.Key]) -> Self:
        """Checks the signature against `keys`, which are all those that the sender's log has had.

        The log knows a claim by its digest. Anyone can change a note's digest by adding a signature or by respelling
        its base64, and the copy would then count as a second claim. So only the note as it was signed is accepted.
        """
        try:
            parsed = notes.Note.parse(note)
            if len(parsed.signatures) > 1 or str(parsed) != note:
                raise Invalid("the claim's signatures have been altered; use it as the hospital sent it")
            statement = Statement.open(note, next((key for key in keys if key.signature_on(parsed)), keys[0]))
        except notes.NoteError as error:
            raise Invalid(f"the claim is not the hospital's, or is under another key of its log: {error}") from None
        if statement.kind != _CLAIM:
            raise Invalid("the claim is a statement of another kind")
        return read(statement.body.encode(), cls)


class Opening(_Message, frozen=True, tag="opening"):
    """Signed by the recipient, since a sender who has seen a position opened could open it the other way too."""

    claim: str  # its digest
    choices: dict[int, Choice] = {}
    earlier: str | None = None  # another claim on this transfer, which has been answered. Nothing is opened twice.


class Receipt(_Message, frozen=True, tag="receipt"):
    """The recipient's secret. Whoever has it can make the recipient's copy."""

    transcript: str
    offer: Offer
    choices: Annotated[list[Choice], Meta(min_length=POSITIONS, max_length=POSITIONS)]
    answered: str | None = None  # the claim for which bits have been opened

    @classmethod
    def choose(cls, offer: Offer, key: RecipientKey) -> Self:
        choices = [Choice.random() for _ in range(POSITIONS)]
        transcript = Transcript(offer, [choice.answer(offer.point) for choice in choices])
        return cls(sign(transcript, key), offer, choices)

    def variants(self) -> list[Variant]:
        offer = self.offer
        return [Variant(offer.transfer, one.key(offer.point, position)) for position, one in enumerate(self.choices)]


_M = TypeVar("_M", bound=_Document)


def digest(signed: str) -> str:
    return hashlib.sha256(signed.encode()).hexdigest()


def read(data: bytes, kind: type[_M]) -> _M:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(f"the {kind.__name__.lower()} can't be read: {error}") from None


def sign(message: Transcript | Opening, key: RecipientKey) -> str:
    algorithm = ALGORITHMS[key.key_type]
    return jws.serialize_compact({"alg": algorithm}, msgspec.json.encode(message), key, [algorithm])


def verified(signed: str, kind: type[_M], keys: Iterable[RecipientKey]) -> _M:
    for key in keys:
        payload = None
        with suppress(JoseError, ValueError, TypeError):
            payload = jws.deserialize_compact(signed, key, [ALGORITHMS[key.key_type]]).payload
        if payload is not None:
            return read(payload, kind)
    raise Invalid(f"the {kind.__name__.lower()} is not signed by a key of the recipient's")


def recipient_keys(text: bytes) -> list[RecipientKey]:
    """Reads public or private keys from a JWKS, one JWK or a PEM file."""
    try:
        if text.lstrip().startswith(b"-----"):
            return [_from_pem(text)]
        given = msgspec.json.decode(text, type=dict[str, Any])
        keys = [import_key(one) for one in given.get("keys", [given])]
    except (JoseError, ValueError, TypeError, KeyError, AttributeError, UnsupportedAlgorithm):
        raise Invalid("it is not a JWKS, a JWK or a PEM key without a password") from None
    return [key for key in keys if isinstance(key, RSAKey | ECKey)]


def _from_pem(text: bytes) -> RecipientKey:
    with suppress(JoseError):
        return ECKey.import_key(text)
    return RSAKey.import_key(text)
