"""What redaction needs to know of the reader."""

from collections.abc import Callable
from typing import NamedTuple

from ehr.metadata.notes import confirmed_of
from ehr.metadata.records import Link, RecordMetadata
from ehr.metadata.reviews import SHOWS_NATIONAL_ID
from ehr.redaction.masking import Mask
from ehr.redaction.notes.cutting import Cuts
from policies.engine.terms import Field, Kind


class RedactionRules(NamedTuple):
    fields: frozenset[Field]
    kinds: frozenset[Kind]  # of which the reader may see at least some records
    sees: Callable[[Link], bool]  # whether they may see the target of a link that was found
    restricted: bool = False  # some records of those kinds may be held back
    denied: frozenset[str] = frozenset()  # the categories that they may not see on such a record
    mask: Mask | None = None  # for the patient's national ids, and the sums of money, that they may not see
    cites_unreleased: bool = False  # the record cites one that has not been released to them
    withholds_pictures: bool = False  # they get a file that can't be masked only once a person has cleared it
    # Whether they get the record's free text. If None, they do if they are denied nothing or a clinician labelled it.
    free_text: bool | None = None
    cuts: Cuts | None = None  # of a note that they get less some passages

    def gives_free_text(self, record: RecordMetadata) -> bool:
        cleared = (record.is_vouched_for or not self.denied) if self.free_text is None else self.free_text
        return record.type == "Consent" or ("notes" in self.fields and cleared)


def files_are_cleared(record: RecordMetadata) -> bool:
    """Whether a person has reviewed or labelled the record, and has not said that its file shows a national id."""
    confirmed = confirmed_of(record)
    return SHOWS_NATIONAL_ID not in confirmed.whole if confirmed else record.is_vouched_for
