"""The digest by which two versions of a resource are told apart. The order of an object's members plays no part."""

import hashlib

import msgspec

from ehr.fhir.codec import Resource

_in_one_order = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def digest_of(resource: Resource) -> bytes:
    return hashlib.sha256(_in_one_order(resource)).digest()
