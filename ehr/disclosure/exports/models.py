"""The tables of exports."""

from dataclasses import replace
from typing import Literal, NamedTuple

import msgspec
from django.db import models

from ehr.fhir.binaries import BINARY, DOCUMENT
from policies.actors import Actor, Filters
from policies.engine.terms import Tie
from privacy.models import organisation_keys

KEPT_MS = 24 * 3600 * 1000


class TypeFilter(NamedTuple):
    type: str
    criteria: tuple[tuple[str, str], ...]  # a search's parameters


class Order(msgspec.Struct, frozen=True, kw_only=True):
    """The parameters of an export's kick-off request, and the scopes of the token that made it."""

    request: str  # the URL
    types: tuple[str, ...]
    readable: tuple[str, ...] | None = None  # the types that the token's scopes allow, unless they allow all
    # The filters of the token's granular scopes, each as a type, a scope's letter and its queries.
    scope_filters: tuple[tuple[str, str, tuple[str, ...]], ...] = ()
    since: int | None = None
    patients: tuple[str, ...] | None = None
    through: Tie | None = None  # only the patients with whom the account has this tie
    listed: tuple[str, ...] = ()  # directory types that are exported in full, even where no record cites them
    base: str = ""  # of the API, with which a reference in a filter may begin
    filters: tuple[TypeFilter, ...] = ()  # a record of a type that has any must match one
    elements: tuple[str, ...] = ()
    provenance: Literal["all", "relevant", "latest"] = "all"
    binaries_as_documents: bool = False
    ignored: tuple[str, ...] = ()  # what a lenient request asked for and does not get, in words

    def exported_as(self, name: str) -> str:
        return DOCUMENT if name == BINARY and self.binaries_as_documents else name

    def within_scopes(self, actor: Actor) -> Actor:
        """Limits the actor to the scopes of the token that requested the export."""
        scopes = None if self.readable is None else dict.fromkeys(self.readable, "rs")
        return replace(actor, scopes=scopes, filters=self._filters)

    def is_within_filters(self, actor: Actor) -> bool:
        """Whether the filters of the actor's token allow every record that those of the requesting token did."""
        return all(
            (name, letter) in self._filters and set(self._filters[name, letter]) <= set(queries)
            for (name, letter), queries in actor.filters.items()
            if letter in "rs" and (self.readable is None or name in self.readable)
        )

    @property
    def _filters(self) -> Filters:
        return {(name, letter): queries for name, letter, queries in self.scope_filters}


class Export(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    account = models.CharField(max_length=32, db_index=True)
    job = models.CharField(max_length=32)
    event = models.BigIntegerField()  # the seq of the request's event in the organisation's chain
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
    """One chart's records of one type, or the directory's, encrypted. Only the gate can decrypt it."""

    export = models.CharField(max_length=32)
    file = models.CharField(max_length=80)
    owner = models.CharField(max_length=32, db_index=True)
    sealed = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["export", "file"], name="parcel_by_file")]
