"""The table of jobs."""

from typing import Any

import msgspec
from django.conf import settings
from django.db import models

from policies.clock import now
from privacy.models import organisation_keys

QUEUED, RUNNING, DONE, FAILED = "queued", "running", "done", "failed"


def lease_ms() -> int:
    return int(settings.WARDKEY_JOB_LEASE_SECONDS * 1000)


def lease_end() -> int:
    return now() + lease_ms()


class Job(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    kind = models.CharField(max_length=64)
    queue = models.CharField(max_length=16, default="short")
    actor = models.CharField(max_length=32)
    created = models.BigIntegerField()
    state = models.CharField(max_length=8, default=QUEUED)
    attempt = models.IntegerField(default=0)
    # Queued: when to publish again. Running: when the lease ends. Otherwise: when the job ended.
    due = models.BigIntegerField()
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    cause = models.TextField(blank=True)
    sealed_order = models.BinaryField()
    sealed_result = models.BinaryField(default=b"")

    class Meta:
        indexes = [models.Index(fields=["state", "due"], name="job_by_due")]

    @property
    def result(self) -> Any:
        return self.open("result", self.sealed_result) if self.sealed_result else None

    def seal(self, part: str, value: object) -> bytes:
        return organisation_keys().details.seal(msgspec.json.encode(value), self._place(part))

    def open(self, part: str, sealed: bytes | memoryview) -> Any:
        return msgspec.json.decode(organisation_keys().details.open(bytes(sealed), self._place(part)))

    def _place(self, part: str) -> str:
        # The place is authenticated, so write access to this table is not enough to act in another's name.
        return f"job/{self.id}/{self.kind}/{self.actor}/{part}"


class Piece(models.Model):
    """One encrypted piece of a file that waits for a job."""

    parcel = models.CharField(max_length=32, db_index=True)
    job = models.CharField(max_length=32, blank=True)
    file = models.IntegerField()
    number = models.IntegerField()
    stored = models.BigIntegerField()
    sealed = models.BinaryField()
