"""The job that makes an export's files. It holds one chart in memory at a time."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.disclosure.exports.lines import writer
from ehr.disclosure.exports.models import KEPT_MS, Export, Order, Parcel
from ehr.fhir.codec import Resource
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.jobs.kinds import JobFailed, Progress, job
from policies import clock, ledger
from policies.actors import Actor
from policies.ledger.interval import Interval

# A file is closed once it has this much, so that no download keeps a web process for long.
FILE_BYTES, FILE_CHARTS = 16 * 2**20, 500


class Manifest(TypedDict):
    time: int  # all that was logged before it is in the files
    files: dict[str, str]  # the type of each, by name
    restricted: bool  # the recipient must be told that a restriction applies


@dataclass
class _File:
    name: str
    size: int = 0
    charts: int = 0


class _Parcels:
    """The files of one attempt. Their names are its own, so an attempt that was given up for dead spoils nothing."""

    def __init__(self, export: str) -> None:
        self._export, self._attempt = export, secrets.token_hex(4)
        self._open: dict[str, _File] = {}
        self.files: dict[str, str] = {}

    def add(self, owner: str, parcels: Mapping[str, bytes]) -> None:
        Parcel.objects.bulk_create(
            Parcel(export=self._export, file=self._room_for(name, len(sealed)), owner=owner, sealed=sealed)
            for name, sealed in parcels.items()
        )

    def _room_for(self, name: str, size: int) -> str:
        file = self._open.get(name)
        if file is None or file.size >= FILE_BYTES or file.charts >= FILE_CHARTS:
            file = self._open[name] = _File(f"{name}-{len(self.files) + 1}-{self._attempt}.ndjson")
            self.files[file.name] = name
        file.size, file.charts = file.size + size, file.charts + 1
        return file.name


@job("export")
def pack(actor: Actor, progress: Progress, export_id: str) -> Manifest:
    wanted = Export.objects.filter(id=export_id, account=actor.id, expires__gt=0)
    if (export := wanted.first()) is None:
        raise JobFailed("the export was deleted")
    # Every act that is under way commits first, so a later `_since` of this time misses nothing.
    with ledger.organisation(actor, change=True) as home:
        home.record("export", details={"began": export.id})
        began = clock.now()
    order, shelf, write, restricted = export.order, _Parcels(export.id), writer(actor, export), False
    interval = None if order.since is None else Interval(actor.id, order.since)
    in_charts, cited = CHART_TYPES.intersection(order.types), set[str]()
    cites_matter = not DIRECTORY_TYPES.isdisjoint(order.types)

    def noting_cited(resources: Sequence[Resource], owner: str, event: int | None) -> bytes:
        if cites_matter:
            cited.update(gate.cited_in_directory(resources))
        return write(resources, owner, event)

    for done, patient in enumerate(_patients(actor, order, in_charts)):
        if not wanted.exists():
            raise JobFailed("the export was deleted")
        try:
            packed = gate.pack_chart(
                actor, patient, export.id, in_charts, noting_cited, interval=interval, through=order.through
            )
        except gate.Refused as refusal:
            restricted |= refusal.restricted
        else:
            shelf.add(patient, packed.parcels)
            restricted |= packed.restricted
        progress(done + 1, 0)
    with suppress(gate.Refused):
        shelf.add(ORGANISATION, gate.pack_directory(export.id, _directory(actor, order, cited)))
    wanted.update(expires=clock.now() + KEPT_MS)
    return Manifest(time=began, files=shelf.files, restricted=restricted)


def _patients(actor: Actor, order: Order, types: frozenset[str]) -> Iterator[str]:
    if not types:
        return
    for patient in gate.patients_reached(actor, types) if order.patients is None else sorted({*order.patients}):
        if not order.through or order.through in ledger.unlocked(actor, patient)[patient].context.ties:
            yield patient


def _directory(actor: Actor, order: Order, cited: set[str]) -> list[Resource]:
    """What is cited goes however old it is, since the record that cites it may be new to the recipient."""
    whole = gate.read_directory(actor, order.listed) if order.listed else []
    listed = [one for one in whole if _is_new(one, order.since)]
    found = gate.with_all_cited(actor, cited | gate.cited_in_directory(listed), order.types)
    return list({one["id"]: one for one in [*listed, *found]}.values())


def _is_new(resource: Resource, since: int | None) -> bool:
    return since is None or datetime.fromisoformat(resource["meta"]["lastUpdated"]).timestamp() * 1000 >= since
