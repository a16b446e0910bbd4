"""Checks a site's signed call, and hands its message to the coordinator of a run or of a joint statistic."""

from collections.abc import Callable

from mlops.federation import messages, peers
from mlops.federation.messages import Message, MessageRejected, Reply
from mlops.joint import coordinating as joint
from mlops.joint.messages import JointCall
from mlops.training import calls as training
from policies.clock import now

FRESH_MS = 5 * 60_000


def receive(read: Callable[[int], bytes]) -> tuple[int, bytes]:
    """Returns the HTTP status and the signed reply, or raises `MessageRejected`.

    Of a call from a stranger, only the key is read.
    """
    key = read(messages.KEY_BYTES)
    if peers.by_key(key.hex()) is None:
        raise MessageRejected(403, "this hospital has not been introduced to the caller")
    message, us = key + read(messages.LARGEST + 1 - len(key)), peers.identity()
    call = messages.read_call(message, key.hex())
    if call.to != us.key:
        raise MessageRejected(403, "the message is for a hospital with another key")
    if abs(call.time - now()) > FRESH_MS:
        raise MessageRejected(403, "the message is stale, or the two clocks differ by more than five minutes")
    reply = answer(key.hex(), call.says)
    return 409 if reply.refused else 200, messages.write_reply(us, message, reply)


def answer(site: str, says: Message) -> Reply:
    """Handles one message from a site. Repeating a message changes nothing."""
    return Reply(joint=joint.answer(site, says)) if isinstance(says, JointCall) else training.answer(site, says)
