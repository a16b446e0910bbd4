"""The digest by which two versions of a resource are told apart. The order of an object's members plays no part."""

import hashlib
from typing import Any

import msgspec

_in_one_order = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def digest_of(value: Any) -> bytes:
    return hashlib.sha256(_in_one_order(value)).digest()
