"""1-of-2 oblivious transfer of keys, after Chou and Orlandi (2015), in libsodium's Ed25519 group.

The sender offers A = aG. For each position the receiver picks a bit b and a scalar x, and answers B = xG + bA. The
sender derives one key from aB and one from a(B - A), and the receiver can derive only the one from xA. B is uniform
whatever the bit, so the sender learns nothing of it. B also commits to the bit: opening it both ways would give a.
"""

import hashlib
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from nacl import bindings as group
from nacl.exceptions import CryptoError

POSITIONS = 128


class BadPoint(ValueError):
    def __init__(self) -> None:
        super().__init__("a point or a scalar is not one of the group's")


class Choice(NamedTuple):
    """The receiver's secret for one position."""

    bit: bool
    scalar: bytes

    @classmethod
    def random(cls) -> "Choice":
        return cls(bool(secrets.randbits(1)), group.crypto_core_ed25519_scalar_reduce(secrets.token_bytes(64)))

    def answer(self, offer: bytes) -> bytes:
        try:
            blind = group.crypto_scalarmult_ed25519_base_noclamp(self.scalar)
        except CryptoError:
            raise BadPoint from None
        # Both are worked out, so that the time taken does not tell the bit.
        return (blind, group.crypto_core_ed25519_add(blind, _checked(offer)))[self.bit]

    def key(self, offer: bytes, position: int) -> bytes:
        answer = self.answer(offer)
        return _key(offer, position, answer, group.crypto_scalarmult_ed25519_noclamp(self.scalar, offer))


class Sender:
    def __init__(self, seed: bytes) -> None:
        """A seed serves one transfer, and one set of answers: a second set could take the other keys."""
        self._scalar = group.crypto_core_ed25519_scalar_reduce(hashlib.sha512(seed).digest())
        self.offer = group.crypto_scalarmult_ed25519_base_noclamp(self._scalar)

    def keys(self, answers: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
        square, pairs = group.crypto_scalarmult_ed25519_noclamp(self._scalar, self.offer), []
        for position, answer in enumerate(answers):
            zero = group.crypto_scalarmult_ed25519_noclamp(self._scalar, _checked(answer))
            one = group.crypto_core_ed25519_sub(zero, square)
            pairs.append((_key(self.offer, position, answer, zero), _key(self.offer, position, answer, one)))
        return pairs


def _checked(point: bytes) -> bytes:
    """An offer with a part outside the prime-order subgroup would show in every answer whose bit is 1."""
    if len(point) != group.crypto_core_ed25519_BYTES or not group.crypto_core_ed25519_is_valid_point(point):
        raise BadPoint
    return point


def _key(offer: bytes, position: int, answer: bytes, shared: bytes) -> bytes:
    return hashlib.sha256(b"wardkey/1/transfer" + offer + position.to_bytes(2) + answer + shared).digest()
