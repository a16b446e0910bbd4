"""The tables of feeds, of their failed messages, and of what is remembered of earlier ones."""

from functools import cached_property
from typing import Any

import msgspec
from django.db import models

from policies.actors import Actor
from policies.engine.policy import ADMITTING_FEED
from policies.models import Account
from privacy.models import organisation_keys

MLLP, FHIR = "mllp", "fhir"


class Feed(models.Model):
    """Its name is the source of its records' ids. It writes as an account of its own. Times are in milliseconds."""

    name = models.CharField(primary_key=True, max_length=64)
    account = models.OneToOneField(Account, models.PROTECT, related_name="+")
    kind = models.CharField(max_length=8)
    port = models.IntegerField(null=True, unique=True)  # of an HL7 feed
    sealed_settings = models.BinaryField()
    cursor = models.JSONField(default=dict)  # how far a mirror has come; it holds no patient data
    added = models.BigIntegerField()
    quiet_after = models.BigIntegerField()  # a longer silence is reported

    # What `activity` keeps:
    listening = models.BooleanField(default=False)  # whether the listener had its port open, when one last looked
    heard = models.BigIntegerField(null=True)  # when a message or a pull last succeeded
    lag = models.BigIntegerField(null=True)  # how long after it was sent the last message was stored
    received = models.BigIntegerField(default=0)  # messages or pulls that succeeded
    records = models.BigIntegerField(default=0)  # the records that they brought
    notices = models.BigIntegerField(default=0)  # how many of them had a notice
    notice = models.TextField(blank=True)  # the last notice
    errors = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(null=True)  # when the last error was
    cause = models.TextField(blank=True)  # of that error; it quotes no patient data

    @property
    def actor(self) -> Actor:
        return Actor(self.account_id, f"feed {self.name}", admits=self.kind == MLLP and self.admits)

    @property
    def admits(self) -> bool:
        """Whether its admissions grant access. The account's role says so, which puts it in the log."""
        return self.account.role == ADMITTING_FEED

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What its kind needs: a mirror's `url`, or an HL7 sender's time zone, character set and certificate."""
        text = organisation_keys().details.open(bytes(self.sealed_settings), self._place)
        return msgspec.json.decode(text, type=dict[str, Any])

    def seal_settings(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.sealed_settings = organisation_keys().details.seal(msgspec.json.encode(settings), self._place)

    @property
    def address(self) -> str:
        return f"port {self.port}" if self.kind == MLLP else str(self.settings["url"])

    @property
    def _place(self) -> str:
        # The place is authenticated, so write access to this table is not enough to give a feed another's account.
        return f"feed/{self.name}/{self.account_id}"


class Failure(models.Model):
    """A message that could not be stored, and waits to be replayed or dismissed."""

    feed = models.ForeignKey(Feed, models.CASCADE, related_name="+")
    digest = models.BinaryField(max_length=16, unique=True)  # keyed, so that a message that comes again waits once
    time = models.BigIntegerField()
    attempts = models.IntegerField(default=1)
    cause = models.TextField()  # quotes no patient data
    size = models.IntegerField()
    owner = models.CharField(max_length=32)  # whose key seals it: the chart that it names, or else the organisation
    mentions = models.JSONField()  # for erasure: tokens of the blind index, in groups that each tell a patient
    sealed_heading = models.BinaryField()
    sealed = models.BinaryField()


class Remembered(models.Model):
    """That a message has been stored, or when each field of a patient, visit, order or document was last sent."""

    token = models.BinaryField(max_length=16, primary_key=True)  # keyed
    owner = models.CharField(max_length=32, db_index=True)  # the chart whose key seals it
    version = models.IntegerField()
    sealed = models.BinaryField()
