"""A hospital's signature in a federation: Ed25519, over a purpose and a content. A hospital is known by its key."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey


class Identity:
    def __init__(self, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.key = self._private.public_key().public_bytes_raw().hex()

    def sign(self, purpose: str, content: bytes) -> bytes:
        return self._private.sign(_text(purpose, content))


def signed_by(key: str, signature: bytes, purpose: str, content: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(signature, _text(purpose, content))
    except (InvalidSignature, ValueError):
        return False
    return True


def _text(purpose: str, content: bytes) -> bytes:
    return f"wardkey federation 1\n{purpose}\n".encode() + content
