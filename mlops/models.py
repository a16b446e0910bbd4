"""The tables of the `mlops` app. Budgets and spending are projections of the log, in `policies.models`."""

from typing import Any, TypeVar

import msgspec
from django.db import models

from privacy.models import organisation_keys

_T = TypeVar("_T")


def seal(value: object, place: str) -> bytes:
    return organisation_keys().details.seal(msgspec.json.encode(value), place)


def unseal(sealed: bytes | memoryview, place: str, shape: type[_T]) -> _T:
    value: Any = msgspec.json.decode(organisation_keys().details.open(bytes(sealed), place), type=shape)
    return value  # type: ignore[no-any-return]


class StoredDataset(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    name = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001 (none once it is removed)
    sealed = models.BinaryField()  # its schema or definition, which its releases still need after that


class UploadedRows(models.Model):
    """Part of an uploaded table, sealed."""

    pk = models.CompositePrimaryKey("dataset", "number")
    dataset = models.CharField(max_length=32)
    number = models.IntegerField()
    sealed = models.BinaryField()


class StoredRelease(models.Model):
    """A question, under the id of its request in the books, and its one answer."""

    id = models.CharField(primary_key=True, max_length=32)
    dataset = models.CharField(max_length=32)
    time = models.BigIntegerField(db_index=True)
    job = models.CharField(max_length=32, blank=True)
    sealed_order = models.BinaryField()
    sealed_outcome = models.BinaryField(default=b"")
