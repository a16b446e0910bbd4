"""FHIR JSON in and out, with each decimal's precision kept: 431.40 stays 431.40."""

import re
from decimal import Decimal
from typing import Any

import msgspec

Resource = dict[str, Any]

decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode

# Records spend 13 bytes or more on a value. Each costs up to 200 once decoded, however short it was.
_FEWEST_BYTES_A_VALUE, _HARMLESS_VALUES = 8, 2**18
TOO_DENSE = f"it has over {_HARMLESS_VALUES:,} values of under {_FEWEST_BYTES_A_VALUE} bytes each, which no records do"


def is_too_dense(data: bytes) -> bool:
    """Whether JSON from outside would take far more memory, decoded, than records of its size."""
    if len(data) <= _HARMLESS_VALUES:
        return False
    return sum(map(data.count, b",[{")) > max(_HARMLESS_VALUES, len(data) // _FEWEST_BYTES_A_VALUE)


def has_more_values(data: bytes, most: int) -> bool:
    """Whether the JSON has more than `most` commas and opening brackets outside its strings. It builds nothing."""
    up_to_the_next = rb'(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+")*+[,\[{]'
    return len(data) > most and re.match(rb"(?:%b){%d}+" % (up_to_the_next, most + 1), data, re.DOTALL) is not None
