import json
from base64 import b64decode
from hashlib import sha256

import pytest

from audit.tlog import merkle
from audit.tlog.entry import leaf_hash
from tests.corpus import CORPUS, needs_corpus

LEAVES = [leaf_hash(b"%d" % n) for n in range(34)]


def root(leaves):
    """RFC 6962 section 2.1, word for word."""
    if len(leaves) < 2:
        return leaves[0] if leaves else sha256().digest()
    k = max(2**n for n in range(8) if 2**n < len(leaves))
    return sha256(b"\x01" + root(leaves[:k]) + root(leaves[k:])).digest()


def hashes(path):
    return [root(LEAVES[node.start : node.stop]) for node in path]


def test_a_frontier_gives_the_root_at_every_size():
    frontier = merkle.Frontier()
    for size, leaf in enumerate(LEAVES):
        assert frontier.root() == root(LEAVES[:size])
        frontier.append(leaf)


def test_a_frontier_grows_alike_in_steps_of_any_size():
    for step in range(1, 12):
        frontier = merkle.Frontier()
        for start in range(0, len(LEAVES), step):
            frontier.extend(LEAVES[start : start + step])
            assert frontier.root() == root(LEAVES[: start + step])


def test_an_inclusion_proof_holds_for_its_own_leaf_and_place_only():
    for size in range(1, len(LEAVES)):
        top = root(LEAVES[:size])
        for index in range(size):
            proof = hashes(merkle.inclusion_path(index, size))
            assert merkle.proves_inclusion(proof, LEAVES[index], index, size, top)
            assert not merkle.proves_inclusion(proof, LEAVES[index + 1], index, size, top)
            assert not merkle.proves_inclusion(proof, LEAVES[index], index ^ 1, size, top)


def test_a_consistency_proof_holds_for_a_true_prefix_only():
    for new in range(1, len(LEAVES)):
        top = root(LEAVES[:new])
        for old in range(1, new + 1):
            proof = hashes(merkle.consistency_path(old, new))
            assert merkle.proves_consistency(proof, old, root(LEAVES[:old]), new, top)
            assert not merkle.proves_consistency(proof, old, root(LEAVES[1 : old + 1]), new, top)


def test_no_path_leads_to_a_smaller_tree():
    with pytest.raises(ValueError, match="can't extend"):
        merkle.consistency_path(3, 2)


def vectors(kind):
    for path in sorted((CORPUS / "tlog/merkle" / kind).rglob("*.json")):
        case = json.loads(path.read_text())
        yield path, case, [b64decode(one) for one in case["proof"] or ()]


@needs_corpus
def test_every_published_proof_vector_gets_the_published_answer():
    answers = {}
    for path, case, proof in vectors("inclusion"):
        leaf, top = b64decode(case["leafHash"]), b64decode(case["root"])
        answers[path] = merkle.proves_inclusion(proof, leaf, case["leafIdx"], case["treeSize"], top), case["wantErr"]
    for path, case, proof in vectors("consistency"):
        old, new = b64decode(case["root1"]), b64decode(case["root2"])
        answers[path] = merkle.proves_consistency(proof, case["size1"], old, case["size2"], new), case["wantErr"]
    assert len(answers) == 196
    assert [path for path, (holds, must_fail) in answers.items() if holds == must_fail] == []
