"""What a site and its coordinator send each other: a key, a signature, and MessagePack. A site always calls first."""

import hashlib
import os
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from mlops.federation.signing import Identity, signed_by
from mlops.federation.terms import Key
from mlops.joint.messages import CoordinatorMessage, JointCall
from mlops.training.messages import Cause, Ending, Poll, SiteMessage
from mlops.training.protocol.plan import Plan
from mlops.training.protocol.turns import Turn

ROUTE = "federation/call"
MEDIA_TYPE = "application/octet-stream"
LARGEST = 10 * 2**20  # bytes: the largest network's share takes 8 million
KEY_BYTES, _SIGNED_FROM = 32, 96

_T = TypeVar("_T")


class MessageRejected(Exception):
    """A message that is too large, malformed, stale, or not signed by a known peer."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


Message = Poll | SiteMessage | JointCall


class Call(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    to: Key
    time: int
    nonce: bytes
    says: Message


class Reply(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The coordinator's reply. At most one of its fields is set."""

    refused: Cause = ""
    plan: Plan | None = None
    turn: Turn | None = None
    ending: Ending | None = None
    joint: CoordinatorMessage | None = None


def write_call(site: Identity, coordinator: str, says: Message, now: int) -> bytes:
    return _signed(site, "call", Call(1, coordinator, now, os.urandom(16), says))


def read_call(message: bytes, site: str) -> Call:
    return _verified(message, site, "call", Call)


def write_reply(coordinator: Identity, call: bytes, reply: Reply) -> bytes:
    return _signed(coordinator, _in_reply_to(call), reply)


def read_reply(message: bytes, coordinator: str, call: bytes) -> Reply:
    return _verified(message, coordinator, _in_reply_to(call), Reply)


def _in_reply_to(call: bytes) -> str:
    """Every call has a nonce, so signing its hash keeps a reply from being replayed."""
    return f"reply to {hashlib.sha256(call).hexdigest()}"


def _signed(sender: Identity, purpose: str, content: Struct) -> bytes:
    body = msgspec.msgpack.encode(content)
    return bytes.fromhex(sender.key) + sender.sign(purpose, body) + body


def _verified(message: bytes, sender: str, purpose: str, shape: type[_T]) -> _T:
    if len(message) > LARGEST:
        raise MessageRejected(413, f"a message has at most {LARGEST // 2**20} MiB")
    if not signed_by(sender, message[KEY_BYTES:_SIGNED_FROM], purpose, body := message[_SIGNED_FROM:]):
        raise MessageRejected(403, "the message is not signed with the key that was introduced")
    try:
        return msgspec.msgpack.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise MessageRejected(400, "the message is malformed, or from another version of Wardkey") from None
