"""Sends an export's files. The gate decides on each chart's part again, and logs it, just before it is sent."""

from collections.abc import Iterator
from contextlib import suppress

from ehr import gate
from ehr.disclosure.exports.models import Export, Parcel
from ehr.disclosure.exports.parcels import Unpack
from ehr.disclosure.exports.selection import Selection
from ehr.fhir.types import CHART_TYPES
from policies import clock
from policies.actors import Actor


class ExportExpired(Exception):
    """The export expired or was deleted while its file was being read."""


def fetch_file(by: Actor, export: Export, file: str, name: str) -> Iterator[bytes]:
    """Yields the NDJSON of one file of the type `name`, a chart at a time. What is now withheld is left out."""
    order, parcels = export.order, Parcel.objects.filter(export=export.id, file=file)
    by, types, selection = order.within_scopes(by), CHART_TYPES.intersection(order.types), Selection(order, by)
    for number in list(parcels.order_by("id").values_list("id", flat=True)):
        # An erasure may have deleted the parcel in the meantime.
        for owner, sealed in parcels.filter(id=number).values_list("owner", "sealed"):
            with suppress(gate.Refused):
                if lines := gate.read(by, Unpack(owner, export.id, types, selection, name, bytes(sealed))):
                    yield lines
    if not Export.objects.filter(id=export.id, expires__gt=clock.now()).exists():
        raise ExportExpired
