"""The charts that an erasure would cover, by name, for the officer who decides it."""

from typing import NamedTuple

from ehr.oversight.erasure.requests import ErasureStatus
from policies.actors import Actor
from wardkey.portal.patients.naming import identities
from wardkey.portal.present.banner import Identity


class ChartRow(NamedTuple):
    id: str
    patient: Identity | None
    covered: bool  # otherwise it has been unlinked since the request
    new: bool  # covered, though the request does not name it
    held: bool


def chart_rows(actor: Actor, status: ErasureStatus) -> list[ChartRow]:
    people = identities(actor, [*status.charts, *status.unlinked])
    rows = [
        ChartRow(id_, people.get(id_), True, id_ not in status.asked_for, id_ in status.held) for id_ in status.charts
    ]
    return rows + [ChartRow(id_, people[id_], False, False, False) for id_ in status.unlinked if id_ in people]
