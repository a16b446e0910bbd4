"""The tables of the `mlops` app. Budgets and spending are projections of the log, in `policies.models`."""

from typing import TypeVar

import msgspec
from django.db import models

from privacy.models import organisation_keys

_T = TypeVar("_T")


def seal(value: object, place: str) -> bytes:
    return organisation_keys().details.seal(msgspec.json.encode(value), place)


def unseal(sealed: bytes | memoryview, place: str, shape: type[_T]) -> _T:
    return msgspec.json.decode(organisation_keys().details.open(bytes(sealed), place), type=shape)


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
    """A question and its one answer, under the id of its request in the budget ledger."""

    id = models.CharField(primary_key=True, max_length=32)
    dataset = models.CharField(max_length=32)
    time = models.BigIntegerField(db_index=True)
    job = models.CharField(max_length=32, blank=True)
    sealed_order = models.BinaryField()
    sealed_outcome = models.BinaryField(default=b"")


class Peer(models.Model):
    """Another hospital, known by its signing key."""

    key = models.CharField(primary_key=True, max_length=64)
    sealed = models.BinaryField()  # so that write access to this table is not enough to introduce one
    trouble = models.TextField(blank=True)  # why the last call to it failed


class Run(models.Model):
    """A run that this hospital coordinates, under its plan's id."""

    id = models.CharField(primary_key=True, max_length=32)
    by = models.CharField(max_length=32)
    time = models.BigIntegerField()
    dataset = models.CharField(max_length=32)
    state = models.CharField(max_length=16, db_index=True)
    cause = models.TextField(blank=True)
    turn = models.IntegerField(default=0)
    due = models.BigIntegerField()  # when to check it again, unless a site's message wakes it first
    job = models.CharField(max_length=32, blank=True)
    sealed_plan = models.BinaryField()
    sealed_course = models.BinaryField(default=b"")


class Seat(models.Model):
    """A site, as the coordinator of one run knows it."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="seats")
    site = models.CharField(max_length=64)
    state = models.CharField(max_length=16, default="invited")
    heard = models.BigIntegerField(default=0)
    asked = models.IntegerField(default=0)  # the last turn whose roster it was on
    answered = models.IntegerField(default=0)
    sealed_offer = models.BinaryField(default=b"")
    sealed_share = models.BinaryField(default=b"")  # masked, and kept only while its turn is open

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "run"], name="one_seat_for_a_site")]


class Part(models.Model):
    """This hospital's part in a run. No backup holds it: a site that forgot its answers could give them again."""

    id = models.CharField(primary_key=True, max_length=32)
    coordinator = models.CharField(max_length=64)
    time = models.BigIntegerField()
    state = models.CharField(max_length=16, db_index=True)
    cause = models.TextField(blank=True)
    asked = models.IntegerField(default=0)
    answered = models.IntegerField(default=0)
    job = models.CharField(max_length=32, blank=True)
    sealed_plan = models.BinaryField()
    sealed_approval = models.BinaryField(default=b"")
    sealed_inbox = models.BinaryField(default=b"")
    sealed_outbox = models.BinaryField(default=b"")


class RegisteredModel(models.Model):
    """What a run made, under the run's id."""

    id = models.CharField(primary_key=True, max_length=32)
    name = models.CharField(max_length=64)
    version = models.IntegerField()
    time = models.BigIntegerField()
    sealed_package = models.BinaryField()
    sealed_standing = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "version"], name="one_model_for_a_version")]
