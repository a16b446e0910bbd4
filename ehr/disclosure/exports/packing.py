"""The job that makes an export's files. It holds one chart in memory at a time."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypedDict

from django.db.models import Min

from audit.models import Event
from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.disclosure.exports.models import KEPT_MS, Export, Order, Parcel
from ehr.disclosure.exports.parcels import Pack
from ehr.disclosure.exports.selection import Selection
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.jobs.kinds import JobFailed, Progress, job
from policies import clock, ledger
from policies.actors import Actor
from policies.clock import LEEWAY_MS
from policies.ledger.interval import Interval

# A file is closed once it has this much, so that no download keeps a web process for long.
FILE_BYTES, FILE_CHARTS = 16 * 2**20, 500


class ExportManifest(TypedDict):
    time: int  # all that was logged before it is in the files
    files: dict[str, str]  # the type of the records that each is made from, by name
    restricted: bool  # the recipient must be told that a restriction applies


@dataclass
class _File:
    name: str
    size: int = 0
    charts: int = 0


class _Parcels:
    """The files of one attempt. Their names are unique to it, so an abandoned attempt can't corrupt a later one."""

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
def pack(actor: Actor, progress: Progress, export_id: str) -> ExportManifest:
    wanted = Export.objects.filter(id=export_id, account=actor.id, expires__gt=0)
    if (export := wanted.first()) is None:
        raise JobFailed("the export was deleted")
    # Every act that is under way commits first, so a later `_since` of this time misses nothing.
    with ledger.organisation(actor, change=True) as home:
        began = min(home.record("export", details={"began": export.id}).time, clock.now())
    order, parcels, restricted = export.order, _Parcels(export.id), False
    actor, interval = order.within_scopes(actor), None if order.since is None else _interval(actor, order.since)
    in_charts, cited, selection = CHART_TYPES.intersection(order.types), set[str](), Selection(order, actor)
    for done, patient in enumerate(_patients(actor, order, in_charts)):
        if not wanted.exists():
            raise JobFailed("the export was deleted")
        query = Pack(patient, export.id, in_charts, selection, interval=interval)
        try:
            packed = gate.read(actor, query)
        except gate.Refused as refusal:
            restricted |= refusal.restricted
        else:
            parcels.add(patient, packed.parcels)
            restricted |= packed.restricted
            cited |= packed.cites
        progress(done + 1, 0)
    with suppress(gate.Refused):
        if ids := _directory(actor, order, cited, interval):
            query = Pack(ORGANISATION, export.id, order.types, selection, ids)
            parcels.add(ORGANISATION, gate.read(actor, query).parcels)
    wanted.update(expires=clock.now() + KEPT_MS)
    return ExportManifest(time=began, files=parcels.files, restricted=restricted)


def _interval(actor: Actor, since: int) -> Interval:
    """Given an earlier export's time, the interval holds every change that was logged after that export began.

    That export is found in the log, so the clocks of the machines that made the changes play no part. Its event may
    bear a slightly later time than `since`, and a client may have rounded `since` down.
    """
    exports = Event.objects.filter(actor=actor.id, time__range=(since, since + LEEWAY_MS), act="export")
    return Interval(actor.id, since, after=exports.aggregate(id=Min("id"))["id"])


def _patients(actor: Actor, order: Order, types: frozenset[str]) -> Iterator[str]:
    if not types:
        return
    for patient in gate.read(actor, gate.ChartsReached(types)) if order.patients is None else sorted({*order.patients}):
        if not order.through or order.through in gate.permissions(actor, patient).context.ties:
            yield patient


def _directory(actor: Actor, order: Order, cited: set[str], interval: Interval | None) -> set[str]:
    """Returns the ids of the directory records to export.

    A cited record is included however old, since what cites it may be new. A changed record is included though nothing
    in this export cites it, since a record of an earlier export may.
    """
    if not (types := DIRECTORY_TYPES.intersection(order.types)):
        return set()
    # The log says what has changed, since a version's own time is from before its write took the locks.
    if interval is None:
        listed = gate.read(actor, gate.Directory(order.listed)).records if order.listed else []
    elif written := interval.of(ORGANISATION, clock.now()).written:
        listed = gate.read(actor, gate.Directory(types, ids=written)).records
    else:
        listed = []
    named = (one.partition("/") for one in cited.union(*(one.cites for one in listed)))
    if not (ids := [id_ for name, _, id_ in named if name in types]):
        return {one.id for one in listed}
    found = gate.read(actor, gate.Directory(types, ids=ids, citing=order.types))
    return {one.id for one in (*listed, *found.records, *found.cited)}
