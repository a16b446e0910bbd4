"""RFC 6962's Merkle tree: its root, and proofs that it holds a leaf or extends an earlier tree."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def subtrees(leaves: range) -> list[range]:
    """The perfect subtrees, largest first, that make up a tree or one step of a path."""
    parts, start = [], leaves.start
    while start < leaves.stop:
        parts.append(range(start, start + (1 << (leaves.stop - start).bit_length() - 1)))
        start = parts[-1].stop
    return parts


def fold(hashes: Sequence[bytes]) -> bytes:
    """The root over the hashes of `subtrees`."""
    if not hashes:
        return EMPTY_ROOT
    root = hashes[-1]
    for left in reversed(hashes[:-1]):
        root = node_hash(left, root)
    return root


class Frontier:
    """A growing tree, of which only the hashes of its `subtrees` are kept."""

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size, self._hashes = size, list(hashes)

    def append(self, leaf: bytes) -> list[bytes]:
        """Returns the hash of each perfect subtree that ends with this leaf, by height."""
        completed, size = [leaf], self.size
        while size & 1:
            completed.append(node_hash(self._hashes.pop(), completed[-1]))
            size >>= 1
        self._hashes.append(completed[-1])
        self.size += 1
        return completed

    def extend(self, leaves: Iterable[bytes]) -> None:
        """Like `append` for each leaf, in half the time: it works a level at a time."""
        level, size, unpaired = list(leaves), self.size, []
        self.size += len(level)
        while level:
            if size & 1:
                level.insert(0, self._hashes.pop())
            if len(level) & 1:
                unpaired.append(level.pop())
            level, size = list(map(node_hash, level[::2], level[1::2])), size >> 1
        self._hashes += reversed(unpaired)

    def root(self) -> bytes:
        return fold(self._hashes)


def _halves(leaves: range) -> tuple[range, range]:
    middle = leaves.start + (1 << (leaves.stop - leaves.start - 1).bit_length() - 1)
    return range(leaves.start, middle), range(middle, leaves.stop)


def inclusion_path(index: int, size: int) -> list[range]:
    """The leaves under each hash of the proof that leaf `index` is in a tree of `size`."""
    path, node = [], range(size)
    while node.stop - node.start > 1:
        left, right = _halves(node)
        node, sibling = (left, right) if index < left.stop else (right, left)
        path.append(sibling)
    return path[::-1]


def consistency_path(old: int, new: int) -> list[range]:
    """The leaves under each hash of the proof that a tree of size `new` extends one of size `old`."""
    if not 0 <= old <= new:
        raise ValueError(f"a tree of {new} leaves can't extend one of {old}")
    path, node = [], range(new)
    while old and node.stop != old:
        left, right = _halves(node)
        node, sibling = (left, right) if old <= left.stop else (right, left)
        path.append(sibling)
    if node.start:  # else this node is the old root, which the verifier has
        path.append(node)
    return path[::-1]


def proves_inclusion(proof: Sequence[bytes], leaf: bytes, index: int, size: int, root: bytes) -> bool:
    if not 0 <= index < size or len(leaf) != HASH_SIZE or not _fits(proof, path := inclusion_path(index, size)):
        return False
    node = leaf
    for leaves, sibling in zip(path, proof, strict=True):
        node = node_hash(node, sibling) if leaves.start > index else node_hash(sibling, node)
    return node == root


def proves_consistency(proof: Sequence[bytes], old: int, old_root: bytes, new: int, new_root: bytes) -> bool:
    """Every tree extends the empty one, so nothing counts as a proof of that."""
    if not 0 < old <= new or not _fits(proof, path := consistency_path(old, new)):
        return False
    before = after = old_root
    for leaves, digest in zip(path, proof, strict=True):
        if leaves.stop == old:
            before = after = digest
        elif leaves.stop < old:
            before, after = node_hash(digest, before), node_hash(digest, after)
        else:
            after = node_hash(after, digest)
    return (before, after) == (old_root, new_root)


def _fits(proof: Sequence[bytes], path: Sequence[range]) -> bool:
    return len(proof) == len(path) and all(len(digest) == HASH_SIZE for digest in proof)
