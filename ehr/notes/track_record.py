"""How the scanner's proposals have compared with the decisions of the hospital's own reviewers.

An officer reads no note, and could learn of one from a count that moved when it was reviewed. So the figures that are
shown move only once notes of ten more patients have been reviewed.
"""

import hashlib
from collections.abc import Iterable

import msgspec
from django.conf import settings
from msgspec import Struct, structs

from ehr.metadata.records import EVERY_CATEGORY
from ehr.metadata.reviews import RETELLING, Marking, Passage
from ehr.notes.models import TrackRecord
from policies import ledger
from policies.actors import Actor
from policies.ledger import Chain
from privacy.models import organisation_keys

PATIENTS_IN_A_STEP = 10


class Counts(Struct, frozen=True):
    telling: int = 0  # notes in which the reviewer marked something
    called_clear: int = 0  # of those, the notes in which the scanner had found nothing
    harmless: int = 0
    false_alarms: int = 0  # of those, the notes in which it had
    passages: int = 0  # that reviewers marked
    missed: int = 0  # of those

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(sum, zip(structs.astuple(self), structs.astuple(other), strict=True)))

    @property
    def notes(self) -> int:
        return self.telling + self.harmless


class _Stored(Struct):
    shown: Counts = Counts()
    latest: Counts = Counts()
    patients: set[str] = set()  # since the last step. Keyed, so an erasure ends the link.


def compared(proposed: Marking, decided: Marking) -> Counts:
    found = dict(proposed.texts)
    marked = [(digest, one) for digest, own in decided.texts for one in own if one.category != RETELLING]
    missed = sum(
        one.category not in proposed.whole and not _covers(found.get(digest, ()), one) for digest, one in marked
    )
    whole = decided.whole & EVERY_CATEGORY
    if not marked and not whole:
        return Counts(harmless=1, false_alarms=int(bool(proposed.categories)))
    missed += len(whole - proposed.whole)
    return Counts(
        telling=1, called_clear=int(not proposed.categories), passages=len(marked) + len(whole), missed=missed
    )


def _covers(proposed: Iterable[Passage], marked: Passage) -> bool:
    return any(
        one.category == marked.category and one.start <= marked.start < marked.end <= one.end for one in proposed
    )


def add(chain: Chain, counts: Counts) -> None:
    """Adds one review's counts, inside the review's transaction."""
    row, _ = TrackRecord.objects.select_for_update().get_or_create(model=_model())
    stored = _opened(row)
    stored.latest += counts
    stored.patients.add(chain.keys.pseudonym("track-record", "")[:8].hex())
    if len(stored.patients) >= PATIENTS_IN_A_STEP:
        stored = _Stored(stored.latest, stored.latest)
    row.sealed = organisation_keys().details.seal(msgspec.json.encode(stored), f"track-record/{row.model}")
    row.save()


def track_record(*, by: Actor) -> Counts:
    with ledger.organisation(by) as home:
        home.record("read-policy", details={"scanner": True})
    return _opened(TrackRecord.objects.filter(model=_model()).first() or TrackRecord()).shown


def _model() -> str:
    return hashlib.sha256(settings.WARDKEY_NOTE_MODEL.encode()).hexdigest()[:16]


def _opened(row: TrackRecord) -> _Stored:
    if not row.sealed:
        return _Stored()
    return msgspec.json.decode(
        organisation_keys().details.open(bytes(row.sealed), f"track-record/{row.model}"), type=_Stored
    )
