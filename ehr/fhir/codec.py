"""FHIR JSON in and out, with each decimal's precision kept: 431.40 stays 431.40."""

from decimal import Decimal
from typing import Any

import msgspec

Resource = dict[str, Any]

decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
