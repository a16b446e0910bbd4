"""Secure aggregation: each party hides its vector under masks that cancel in the sum of all of them.

Two parties agree on a secret by X25519. HKDF makes of it a ChaCha20 key for one `context`, whose stream one of them
adds and the other subtracts. The caller must authenticate the public keys, and never mask two vectors in one context.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

MOST_PARTIES = 64


class Ring(NamedTuple):
    """Fixed-point numbers that wrap around. A sum is right, however masks wrap, if it lies within ±`reach`."""

    width: int  # bytes
    reach: float

    @property
    def scale(self) -> float:
        """Half of the ring is spare, so that rounding can't carry a sum over the edge."""
        return float(2 ** (8 * self.width - 2) / self.reach)

    def encode(self, values: NDArray[np.floating[Any]]) -> NDArray[Any]:
        """Rounds at random, so that small values are right on average."""
        if not (np.abs(values) <= self.reach).all():
            raise ValueError("a value is out of the ring's reach, or is not a number")
        random = np.frombuffer(os.urandom(2 * len(values)), "<u2") / 2**16
        scaled = values.astype(float) * self.scale
        floor = np.floor(scaled)
        return np.asarray(floor + (random < scaled - floor), f"<i{self.width}")


WIDE = Ring(8, 2.0**38)  # in steps of 2^-24
NARROW = Ring(2, 1.0)  # in steps of 2^-14


def new_secret() -> bytes:
    return X25519PrivateKey.generate().private_bytes_raw()


def public_key(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def mask(
    values: NDArray[np.floating[Any]], ring: Ring, secret: bytes, parties: Sequence[bytes], context: bytes
) -> bytes:
    """`parties` are the public keys of all who add to this sum, the caller's among them."""
    private, own = X25519PrivateKey.from_private_bytes(secret), public_key(secret)
    if own not in parties or len(set(parties)) != len(parties) or len(parties) > MOST_PARTIES:
        raise ValueError(f"the parties must be up to {MOST_PARTIES} different keys, this one among them")
    masked = ring.encode(values)
    for other in set(parties) - {own}:
        agreed = private.exchange(X25519PublicKey.from_public_bytes(other))
        info = b"wardkey/1/mask" + min(own, other) + max(own, other) + context
        key = HKDF(SHA256(), 32, None, info).derive(agreed)
        stream = Cipher(ChaCha20(key, bytes(16)), None).encryptor().update(bytes(masked.nbytes))
        pad = np.frombuffer(stream, masked.dtype)
        masked = masked + pad if own < other else masked - pad
    return masked.tobytes()


def total(masked: Iterable[bytes], ring: Ring) -> NDArray[np.float64]:
    """The sum of the parties' vectors, if all of them are here. With one missing it is noise."""
    first, *rest = (np.frombuffer(one, f"<i{ring.width}") for one in masked)
    return np.asarray(sum(rest, first) / ring.scale, np.float64)
