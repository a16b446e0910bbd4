"""Released records as the lines of one export: within its token's scopes, and marked as its recipient's."""

from collections.abc import Sequence
from functools import lru_cache

from ehr.disclosure.exports.models import Export
from ehr.fhir.codec import Resource, encode
from ehr.fhir.elements import elements, text
from ehr.gate.exporting import Writer
from ehr.marks import Disclosure, Marker, recipient_of
from policies.actors import Actor


def writer(actor: Actor, export: Export) -> Writer:
    recipient, readable = recipient_of(actor), export.order.readable

    @lru_cache(maxsize=1)
    def marker_for(owner: str) -> Marker:
        """One for a whole chart, whose records cite each other."""
        return Marker(recipient)

    def write(resources: Sequence[Resource], owner: str, event: int | None) -> bytes:
        scoped = resources if readable is None else [_within(readable, one) for one in resources]
        marker, disclosure = marker_for(owner), Disclosure(owner, export.event if event is None else event)
        return b"".join(encode(marker.mark(one, disclosure)) + b"\n" for one in scoped)

    return write


def _within(readable: Sequence[str], resource: Resource) -> Resource:
    kept = [one for one in elements(resource, "contained") if text(one, "resourceType") in readable]
    rest = {name: value for name, value in resource.items() if name != "contained"}
    return {**rest, "contained": kept} if kept else rest
