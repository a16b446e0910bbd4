"""Finds the encounters that staff retracted or cancelled before 0.4.0, when that had no effect on other records."""

from django.db.models import Max, Q

from audit.models import Bookmark, Event
from audit.tlog.entry import ORGANISATION
from ehr.gate.dependents.dependents import Dependents, look_again
from ehr.metadata.records import RecordMetadata
from ehr.metadata.states.encounters import STATES, state_of
from ehr.periods import day_of
from policies import clock
from policies.engine.policy import OPERATOR

RULES_VERSION = 4  # of Wardkey 0.4.0
_QUEUED = "old-retractions"  # a bookmark, which is 1 once the charts have been queued


def queue_charts() -> None:
    """Queues for `catching_up` each chart that anyone but the operator wrote in then. It does so only once."""
    if not Bookmark.of(_QUEUED):
        writes = Event.objects.filter(_is_old(), act="write", outcome="permit").exclude(actor=OPERATOR)
        for patient in set(writes.values_list("chain", flat=True)) - {ORGANISATION}:
            look_again(patient, day_of(clock.now()))
        Bookmark.advance(_QUEUED, 0, 1)


def in_chart(dependents: Dependents) -> list[RecordMetadata]:
    """Returns nothing, and costs nothing, unless the write is one of `catching_up`."""
    if not dependents.edit.catches_up:
        return []
    edited = (one for one in dependents.stored("Encounter") if one.version > 1 and not one.versions[-1].imported)
    if not (ended := [one for one in edited if not STATES[state_of(one)].took_place]):
        return []
    until = Event.objects.filter(_is_old(), chain=dependents.edit.chain.name).aggregate(last=Max("time"))["last"] or 0
    return [one for one in ended if one.versions[-1].saved <= until]


def is_edited_since(entry: RecordMetadata, encounter: RecordMetadata) -> bool:
    """Whether someone changed the entry after the retraction, and so took it to be true."""
    return any(one.saved > encounter.versions[-1].saved and one.by != OPERATOR for one in entry.versions[1:])


def _is_old() -> Q:
    return Q(engine=None) | Q(engine__lt=RULES_VERSION)
