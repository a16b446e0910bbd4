"""SMART apps, and what users have granted them."""

from collections.abc import Iterable

import msgspec
from django.db import models

from policies.engine.events import AppSet, GrantSet
from policies.models.names import open_name


class App(models.Model):
    """A SMART app as it is registered, or as it will be once an officer approves. A removed one keeps its name."""

    pk = models.CompositePrimaryKey("id", "waiting")
    id = models.CharField(max_length=32)
    waiting = models.BooleanField()
    status = models.CharField(max_length=8)
    origins = models.TextField(blank=True)  # keyed hashes, joined by spaces
    sealed = models.BinaryField()
    by = models.CharField(max_length=32)

    @property
    def change(self) -> AppSet:
        return AppSet(self.id, self.status, tuple(self.origins.split()), bytes(self.sealed))  # type: ignore[arg-type]

    @property
    def name(self) -> str:
        return str(msgspec.json.decode(open_name(self.sealed, f"app/{self.id}"))["name"])

    @classmethod
    def registered(cls, ids: Iterable[str]) -> dict[str, "App"]:
        return {one.id: one for one in cls.objects.filter(id__in=set(ids) - {""}, waiting=False)}


class Grant(models.Model):
    """What one user lets one app do in their name. The row stays when its time runs out, as the log has it."""

    id = models.BigIntegerField(primary_key=True)
    app = models.CharField(max_length=32)
    account = models.CharField(max_length=32, db_index=True)
    patient = models.CharField(max_length=32, blank=True)
    end = models.BigIntegerField(db_column="ends")
    text = models.TextField()

    @property
    def change(self) -> GrantSet:
        return msgspec.json.decode(self.text, type=GrantSet)
