"""What labelling keeps beside the records: which charts are outdated, and each chart's tally of unknown codes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec
from django.utils.timezone import get_default_timezone

from audit import sql
from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import decode
from ehr.gate.store.records import RecordStore
from ehr.metadata.extraction import Extractor
from ehr.metadata.labels.marks import UnknownCode
from ehr.metadata.labels.unknown import NO_CODE
from ehr.metadata.records import RecordMetadata
from ehr.metadata.resolving import LENDS_NO_LABEL
from ehr.models.value_sets import OutdatedChart, UnknownCodes, vocabulary, vocabulary_edition
from privacy.keys import masters
from privacy.keys.cipher import Unreadable
from privacy.models import organisation_keys

_Key = TypeVar("_Key")
_PLACE, _PADDING = "unknown-codes", 512
_TALLY = msgspec.json.Decoder(list[tuple[UnknownCode, int]])
_TALLIES = """
SELECT u.owner, u.sealed, k.wrapped, k.master FROM ehr_unknowncodes u JOIN privacy_datakey k ON k.owner = u.owner
 ORDER BY u.owner LIMIT %s"""


def mark_all_outdated() -> None:
    """While every other act waits, in the transaction that changes the vocabulary."""
    sql.execute(
        "INSERT INTO ehr_outdatedchart (owner) SELECT id FROM ehr_chart WHERE id <> %s ON CONFLICT DO NOTHING",
        [ORGANISATION],
    )


def mark_relabelled(owner: str) -> None:
    OutdatedChart.objects.filter(owner=owner).delete()


def with_current_labels(found: Mapping[_Key, RecordMetadata], edition: int | None) -> Mapping[_Key, RecordMetadata]:
    """Records of the directory, as the vocabulary in force reads them. They are never relabelled in the store."""
    lenders = [one for one in found.values() if one.type not in LENDS_NO_LABEL]
    if edition is None:  # a write has read it already, and checks it again under its lock
        edition = vocabulary_edition() if lenders else 0
    if not (outdated := {one.id for one in lenders if one.edition != edition}):
        return found
    store, extractor = RecordStore(organisation_keys()), Extractor(vocabulary(edition), get_default_timezone())
    fresh = {
        id_: extractor.relabelled(record.metadata, decode(store.content(record)))
        for id_, record in store.by_id(outdated, bodies=True).items()
    }
    return {key: fresh.get(one.id, one) for key, one in found.items()}


def tally_unknown(
    store: RecordStore, before: Iterable[RecordMetadata], after: Iterable[RecordMetadata], *, whole: bool
) -> None:
    """Under the chart's lock, for a write that has changed these records, which are all of them if `whole`."""
    old, new = _counted(before), _counted(after)
    if old == new and not (whole and new):
        return
    row = UnknownCodes.objects.filter(owner=store.owner)
    stored = None if whole else row.values_list("sealed", flat=True).first()
    tally = (_opened(store, stored) if stored else Counter()) - old + new
    row.delete()
    if tally:
        text = msgspec.json.encode(sorted(tally.items()))
        row.create(owner=store.owner, sealed=store.cipher.seal(text + b" " * (-len(text) % _PADDING), _PLACE))


def unknown_in_charts(most: int) -> Iterator[Iterable[UnknownCode]]:
    """The unknown codes of each chart that has any. Ids are random, so the first charts are a fair sample."""
    unwrap = masters.unwrapper()
    for owner, sealed, wrapped, master in sql.rows(_TALLIES, [most]):
        yield _opened(RecordStore(unwrap(owner, wrapped, master)), sealed)


def _counted(records: Iterable[RecordMetadata]) -> Counter[UnknownCode]:
    return Counter(code for one in records if not one.shadowed for code in one.unknown if code != NO_CODE)


def _opened(store: RecordStore, sealed: bytes | memoryview) -> Counter[UnknownCode]:
    with suppress(Unreadable):  # the next relabelling makes it again
        return Counter(dict(_TALLY.decode(store.cipher.open(bytes(sealed), _PLACE))))
    return Counter()
