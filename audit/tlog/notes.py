"""Signed notes and their keys, as c2sp.org/signed-note and c2sp.org/tlog-cosignature define them."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from enum import IntEnum
from hashlib import sha256
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

MOST_SIGNATURES = 100

_NAME = r"[^\s+\x00-\x1f\ud800-\udfff]{1,255}"
_KEY = re.compile(rf"({_NAME})\+([0-9a-f]{{8}})\+([A-Za-z0-9+/]{{44}})")
_SIGNATURE = re.compile(rf"— ({_NAME}) (\S{{8,}})")
_FORBIDDEN = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")
_ID_SIZE, _TIME_SIZE = 4, 8


class NoteError(ValueError):
    """A note, a checkpoint or a key is malformed, or a signature does not hold."""


class Use(IntEnum):
    """The signature type, which is part of a key's id."""

    LOG = 0x01
    WITNESS = 0x04


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise NoteError("a hash or a signature is not base64") from None


class Signature(NamedTuple):
    name: str
    key_id: bytes
    value: bytes

    @classmethod
    def parse(cls, line: str) -> Self:
        if not (match := _SIGNATURE.fullmatch(line)):
            raise NoteError("a signature line is malformed")
        data = from_base64(match[2])
        return cls(match[1], data[:_ID_SIZE], data[_ID_SIZE:])

    def __str__(self) -> str:
        return f"— {self.name} {to_base64(self.key_id + self.value)}\n"

    @property
    def time(self) -> int:
        """Of a cosignature: seconds since 1970."""
        return int.from_bytes(self.value[:_TIME_SIZE])


@dataclass(frozen=True)
class Note:
    """A text and its signatures, none of them checked until `Key.signature_on` is asked."""

    text: str
    signatures: tuple[Signature, ...] = ()

    def __post_init__(self) -> None:
        if _FORBIDDEN.search(self.text) or not self.text.endswith("\n"):
            raise NoteError("a signed text ends with a newline, and has no tab or other control character")

    @classmethod
    def parse(cls, note: str) -> Self:
        text, blank, lines = note.rpartition("\n\n")
        if not blank or not lines.endswith("\n"):
            raise NoteError("a signed note is a text, an empty line and lines of signatures")
        if lines.count("\n") > MOST_SIGNATURES:
            raise NoteError(f"a note has at most {MOST_SIGNATURES} signatures")
        return cls(text + "\n", tuple(map(Signature.parse, lines[:-1].split("\n"))))

    def __str__(self) -> str:
        return self.text + "\n" + "".join(map(str, self.signatures))

    def with_signatures(self, *more: Signature) -> "Note":
        return Note(self.text, self.signatures + more)


@dataclass(frozen=True)
class Key:
    """A verifier key: the public half of a log's or a witness's key, with its name."""

    name: str
    use: Use
    public: bytes

    @classmethod
    def parse(cls, text: str, use: Use) -> Self:
        if not (match := _KEY.fullmatch(text.strip())):
            raise NoteError("a key is written NAME+ID+BASE64, on one line")
        data = from_base64(match[3])
        if data[0] != use:
            raise NoteError(f"{match[1]} is not the Ed25519 key of a {use.name.lower()}")
        key = cls(match[1], use, data[1:])
        if key.id.hex() != match[2]:
            raise NoteError(f"the key {match[1]} does not match its id; it was probably copied wrongly")
        return key

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(bytes([self.use]) + self.public)}"

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + bytes([self.use]) + self.public).digest()[:_ID_SIZE]

    def signature_on(self, note: Note) -> Signature | None:
        """None if this key has not signed. Raises if a signature claims to be this key's and is not."""
        own = [one for one in note.signatures if (one.name, one.key_id) == (self.name, self.id)]
        for one in own:
            if self.use is Use.LOG:
                value, message = one.value, note.text.encode()
            else:
                value, message = one.value[_TIME_SIZE:], _cosigned(note, one.time)
            try:
                Ed25519PublicKey.from_public_bytes(self.public).verify(value, message)
            except InvalidSignature:
                raise NoteError(f"the signature of {self.name} does not verify") from None
        return own[0] if own else None

    def open(self, note: Note) -> str:
        """The text, if this key signed it."""
        if self.signature_on(note) is None:
            raise NoteError(f"it is not signed by the key {self.name}+{self.id.hex()}")
        return note.text


class Signer:
    def __init__(self, name: str, use: Use, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.key = Key(name, use, self._private.public_key().public_bytes_raw())

    def sign(self, text: str) -> Note:
        return Note(text).with_signatures(Signature(self.key.name, self.key.id, self._private.sign(text.encode())))

    def cosign(self, note: Note, seconds: int) -> Signature:
        value = seconds.to_bytes(_TIME_SIZE) + self._private.sign(_cosigned(note, seconds))
        return Signature(self.key.name, self.key.id, value)


def _cosigned(note: Note, seconds: int) -> bytes:
    return f"cosignature/v1\ntime {seconds}\n{note.text}".encode()
