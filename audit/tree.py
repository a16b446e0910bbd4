"""The Merkle tree as the database holds it: any root or proof comes from a few rows of `Leaf`."""

from collections.abc import Iterable, Sequence

from audit.models import Leaf
from audit.tlog import merkle


class LogDamaged(Exception):
    """The stored log is not the one that was signed. Nothing more is signed until someone has looked into it."""


def _roots(nodes: Iterable[range]) -> dict[range, bytes]:
    parts = {node: merkle.subtrees(node) for node in nodes}
    rows = Leaf.objects.in_bulk({part[-1] for subtrees in parts.values() for part in subtrees})

    def stored(subtree: range) -> bytes:
        if subtree[-1] not in rows:
            raise LogDamaged(f"leaf {subtree[-1]} of the log's tree is missing from the database")
        start = (len(subtree).bit_length() - 1) * merkle.HASH_SIZE
        return bytes(rows[subtree[-1]].hashes[start : start + merkle.HASH_SIZE])

    return {node: merkle.fold([stored(part) for part in subtrees]) for node, subtrees in parts.items()}


def frontier(size: int) -> merkle.Frontier:
    return merkle.Frontier(size, _roots(merkle.subtrees(range(size))).values())


def consistency_proof(old: int, new: int) -> list[bytes]:
    return list(_roots(merkle.consistency_path(old, new)).values())


def inclusion_proofs(positions: Sequence[int], size: int) -> list[list[bytes]]:
    paths = [merkle.inclusion_path(position, size) for position in positions]
    roots = _roots(node for path in paths for node in path)
    return [[roots[node] for node in path] for path in paths]
