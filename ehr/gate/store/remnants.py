"""Finds the history that a record has left in other charts, so that its patient's erasure reaches that too.

Each entry of the blind index leads from where a record is now to one such remnant.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from audit import sql
from ehr.gate.store import blind_index
from ehr.metadata.ids import owner_of

_TABLE, _IF_NEW = "ehr_lookup (token, owner)", "ON CONFLICT DO NOTHING"


class Move(NamedTuple):
    left: str
    to: str  # the record that it has become, or else the Patient whose it is
    is_certain: bool = True  # if not, `left` stays the remnant of whatever it is already


def note_moves(moves: Collection[Move]) -> None:
    """What a record had left elsewhere follows it. One that comes back is no remnant any more."""
    taken = _entries_of([one.left for one in moves if not one.is_certain])
    guesses = {_term(one.left): one for one in moves if one.left not in taken}
    targets = guesses | {_term(one.left): one for one in moves if one.is_certain}
    earlier = blind_index.owners(targets)
    old = {(term, id_) for term, ids in earlier.items() for id_ in ids}
    new = {
        (_term(one.to), id_)
        for term, one in targets.items()
        for id_ in (one.left, *earlier.get(term, ()))
        if owner_of(id_) != owner_of(one.to)
    }
    blind_index.update(old, new)


def note_copies(originals: Mapping[str, str]) -> None:
    """For copies of withdrawn records. Each is a remnant of whatever its original is one of, or else of that."""
    taken = _entries_of(originals.values())
    rows = [(token, copy) for copy, id_ in originals.items() for token in taken.get(id_) or [_token(id_)]]
    sql.insert_many(_TABLE, rows, _IF_NEW)


def left_by(charts: Collection[str]) -> set[str]:
    """The ids of the remnants of these charts' records, in other charts."""
    records = [id_ for (id_,) in sql.rows_among("SELECT id FROM ehr_record WHERE owner", charts)]
    return {id_ for id_ in of(records) if owner_of(id_) not in charts}


def of(records: Collection[str]) -> set[str]:
    """The ids of the remnants of these records, which need not be stored any more."""
    return {id_ for ids in blind_index.owners([_term(record) for record in records]).values() for id_ in ids}


def forget(remnants: Collection[str]) -> None:
    for some in sql.chunks(remnants):
        test, arguments = sql.one_of(some)
        sql.execute(f"DELETE FROM ehr_lookup WHERE owner {test}", arguments)


def _entries_of(remnants: Collection[str]) -> dict[str, list[bytes]]:
    found = defaultdict(list)
    for token, id_ in sql.rows_among("SELECT token, owner FROM ehr_lookup WHERE owner", remnants):
        found[id_].append(bytes(token))
    return found


def _term(record: str) -> str:
    return f"remnant\0{record}"


def _token(record: str) -> bytes:
    return blind_index.token(_term(record))
