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


class Study(models.Model):
    """A training run or a joint statistic that this hospital coordinates. Its id is the hash of its plan."""

    id = models.CharField(primary_key=True, max_length=32)
    kind = models.CharField(max_length=8)
    query = models.CharField(max_length=32, blank=True)  # a statistic's keyed hash of its query, sites and month
    by = models.CharField(max_length=32)
    time = models.BigIntegerField()
    dataset = models.CharField(max_length=32)
    state = models.CharField(max_length=16, db_index=True)
    cause = models.TextField(blank=True)
    round = models.IntegerField(default=0)  # counts the requests for shares; a run calls each one a turn
    due = models.BigIntegerField()  # when to look at it again, unless a site's message moves it on first
    job = models.CharField(max_length=32, blank=True)
    sealed_plan = models.BinaryField()
    sealed_progress = models.BinaryField(default=b"")  # a run's state, or a statistic's answer


class StudySite(models.Model):
    """What the coordinator knows of one hospital in one study."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="sites")
    key = models.CharField(max_length=64)
    state = models.CharField(max_length=16, default="invited")
    heard = models.BigIntegerField(default=0)
    asked = models.IntegerField(default=0)  # the last round whose roster it was on
    answered = models.IntegerField(default=0)
    sealed_offer = models.BinaryField(default=b"")
    sealed_share = models.BinaryField(default=b"")  # masked, and kept only while its round is open

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "study"], name="one_row_for_a_site_in_a_study")]


class Participation(models.Model):
    """This hospital's part in a study. Backups leave it out, or a restored site could answer a round twice."""

    id = models.CharField(primary_key=True, max_length=32)
    kind = models.CharField(max_length=8)
    coordinator = models.CharField(max_length=64)
    time = models.BigIntegerField()
    state = models.CharField(max_length=16, db_index=True)
    cause = models.TextField(blank=True)
    asked = models.IntegerField(default=0)  # the last round that has arrived
    answered = models.IntegerField(default=0)
    job = models.CharField(max_length=32, blank=True)
    sealed_plan = models.BinaryField()
    sealed_approval = models.BinaryField(default=b"")  # with the masking secret, and what the site has sent
    sealed_inbox = models.BinaryField(default=b"")
    sealed_outbox = models.BinaryField(default=b"")


class RegisteredModel(models.Model):
    """What a run made, under the run's id."""

    id = models.CharField(primary_key=True, max_length=32)
    name = models.CharField(max_length=64)
    version = models.IntegerField()
    time = models.BigIntegerField()
    sealed_package = models.BinaryField()
    sealed_status = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "version"], name="one_model_for_a_version")]
