"""The tables of exports."""

from dataclasses import replace

import msgspec
from django.db import models

from policies.actors import Actor
from policies.engine.terms import Tie
from privacy.models import organisation_keys

KEPT_MS = 24 * 3600 * 1000


class Order(msgspec.Struct, frozen=True, kw_only=True):
    """What was asked for."""

    request: str  # the URL
    types: tuple[str, ...]
    readable: tuple[str, ...] | None = None  # the types that the token's scopes allow, unless they allow all
    since: int | None = None
    patients: tuple[str, ...] | None = None
    through: Tie | None = None  # only the patients with whom the account has this tie
    listed: tuple[str, ...] = ()  # the directory's types that go whole, and not only where a record cites them

    def within_scopes(self, actor: Actor) -> Actor:
        """An export keeps to the scopes of the token that asked for it."""
        return replace(actor, scopes=None if self.readable is None else dict.fromkeys(self.readable, "rs"))


class Export(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    account = models.CharField(max_length=32, db_index=True)
    job = models.CharField(max_length=32)
    event = models.BigIntegerField()  # the place of its order in the organisation's chain
    expires = models.BigIntegerField()  # 0 once it is cancelled
    sealed_order = models.BinaryField()

    @property
    def order(self) -> Order:
        return msgspec.json.decode(organisation_keys().details.open(bytes(self.sealed_order), self._place), type=Order)

    def seal(self, order: Order) -> None:
        self.sealed_order = organisation_keys().details.seal(msgspec.json.encode(order), self._place)

    @property
    def _place(self) -> str:
        return f"export/1/{self.id}/{self.account}"


class Parcel(models.Model):
    """One owner's records of one type. Only the gate can open it."""

    export = models.CharField(max_length=32)
    file = models.CharField(max_length=80)
    owner = models.CharField(max_length=32, db_index=True)
    sealed = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["export", "file"], name="parcel_by_file")]
