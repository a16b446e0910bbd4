"""Which records wait in a queue of work. Queues are derived from metadata, so they can't disagree with the records.

Imported prescriptions and encounters never wait, because they were dispensed and billed elsewhere.
"""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ehr.metadata.records import PORTAL, RecordMetadata
from ehr.metadata.states import bills, encounters, prescriptions
from ehr.metadata.states.stages import STAGED, answers_in

Queue = Literal["encounters", "declined", "prescriptions", "ward-orders", "unbilled", "remainders", "claims"]

ANYONE = ""  # who may see it

# The types that decide what is in each queue. The first is the one that waits.
TYPES: Mapping[Queue, tuple[str, ...]] = {
    "encounters": ("Encounter",),
    "declined": prescriptions.TYPES,
    "prescriptions": prescriptions.TYPES,
    "ward-orders": prescriptions.TYPES,
    "unbilled": ("Encounter", *bills.TYPES),
    "remainders": bills.TYPES,
    "claims": bills.TYPES,
}
WAITING = frozenset(types[0] for types in TYPES.values())


class Waiting(NamedTuple):
    queue: Queue
    holder: str  # a handle, or `ANYONE`
    record: RecordMetadata


def can_matter(record: RecordMetadata) -> bool:
    """Whether a change to the record can put anything into a queue, or take it out."""
    return record.type in STAGED and (record.source == PORTAL or record.type not in ("Encounter", "MedicationRequest"))


def can_wait(record: RecordMetadata) -> bool:
    return record.type in WAITING and can_matter(record)


def waiting(chart: Mapping[str, RecordMetadata], today: str = "") -> Iterator[Waiting]:
    """With no `today`, as for the index, a prescription that has run out still counts."""
    answers = answers_in(chart.values())
    claims = [
        (one, bills.STATES[bills.state_of(one, answers[one.id])]) for one in chart.values() if one.type == "Claim"
    ]
    billed = {visit for one, state in claims if state.charges_visit for visit in one.encounters}
    for claim, state in claims:
        if state.queue and not claim.shadowed:
            holders = claim.addressees if state.queue == "claims" else [ANYONE]
            yield from (Waiting(state.queue, holder, claim) for holder in holders)
    for record in (one for one in chart.values() if one.source == PORTAL and not one.shadowed):
        if record.type == "MedicationRequest":
            yield from _of_prescription(record, prescriptions.state_of(record, answers[record.id], today))
        elif record.type == "Encounter":
            queue = encounters.STATES[encounters.state_of(record)].queue
            if queue and not (queue == "unbilled" and record.id in billed):
                yield Waiting(queue, ANYONE, record)


def denied_claims(chart: Mapping[str, RecordMetadata], encounter: str) -> list[RecordMetadata]:
    answers = answers_in(chart.values())
    claims = (one for one in chart.values() if one.type == "Claim" and encounter in one.encounters)
    return [one for one in claims if bills.state_of(one, answers[one.id]) == "denied"]


def _of_prescription(record: RecordMetadata, state: prescriptions.Name) -> Iterator[Waiting]:
    match prescriptions.STATES[state].queue:
        case "prescriptions" if not record.parties:
            yield Waiting("ward-orders", ANYONE, record)
        case "prescriptions":
            yield from (Waiting("prescriptions", pharmacy, record) for pharmacy in record.addressees)
        case "declined":  # one that an earlier Wardkey stored is indexed for its prescriber until it is put on hold
            yield Waiting("declined", ANYONE if record.stage == "on-hold" else f"user:{record.versions[0].by}", record)
