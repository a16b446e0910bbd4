"""What an edit changes in the queues that its chart is listed in.

The records that it bears on are judged by themselves. The others are read only if one has left a queue, to learn
whether any is still in it.
"""

from collections.abc import Collection, Iterable, Mapping

from ehr.gate.changes.edits import Edit
from ehr.gate.store.link_index import LinkIndex
from ehr.metadata import queues
from ehr.metadata.neighbours import TooMany, citing
from ehr.metadata.queues import Queue
from ehr.metadata.records import RecordMetadata

Listing = tuple[Queue, str]  # a queue, and whom it is for


def listings(
    edit: Edit, changed: Collection[RecordMetadata], index: LinkIndex | None
) -> tuple[set[Listing], set[Listing]]:
    """The listings that the edit can have changed, before and after it."""
    moved = [one for one in changed if queues.can_matter(one)]
    doubtful = {queue for queue, types in queues.TYPES.items() if any(one.type in types for one in moved)}
    gained: set[Listing] = set()
    if moved and index and not edit.is_whole:
        try:
            near = _near(edit, moved, index)
        except TooMany:
            pass
        else:
            old, gained = (_listings(chart, doubtful, near) for chart in (edit.before, edit.records))
            doubtful = {queue for queue, _ in old - gained}
    if doubtful == {"encounters"}:  # in which only visits that were opened in Wardkey wait
        edit.fetch(edit.store.written_here("Encounter"))
    else:
        edit.fetch(types={name for queue in doubtful for name in queues.TYPES[queue]})
    return _listings(edit.before, doubtful), _listings(edit.records, doubtful) | gained


def _near(edit: Edit, moved: Iterable[RecordMetadata], index: LinkIndex) -> set[str]:
    """The ids of what may wait and depends on these records. It fetches all that answers those."""
    near = {one.id for one in moved}
    for _ in range(2):  # an answer leads to its claim, and that to its visit
        versions = [chart[id_] for id_ in near for chart in (edit.before, edit.records) if id_ in chart]
        near |= {link.id for one in versions for link in one.links if link.found and link.type in queues.WAITING}
        edit.fetch(near)
    near = {id_ for id_ in near if id_ in edit.records and queues.can_wait(edit.records[id_])}
    answered = near
    for _ in range(2):  # a visit is billed by its claims, and those are answered
        edit.fetch(found := index.having(list(map(citing, answered))))
        answered = {id_ for id_ in found if id_ in edit.records and edit.records[id_].type == "Claim"}
    return near


def _listings(
    chart: Mapping[str, RecordMetadata], among: Collection[Queue], ids: Collection[str] | None = None
) -> set[Listing]:
    found = (one for one in queues.waiting(chart) if one.queue in among) if among else ()
    return {(one.queue, one.holder) for one in found if ids is None or one.record.id in ids}
