"""What is sealed opens only unchanged, in its own place, under its own key."""

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from privacy.keys.cipher import Keys, Sealer, Unreadable
from privacy.keys.record_key import record_key

SECRET = bytes(range(32))
KEYS = Keys("ann", SECRET)


def test_sealing_twice_gives_two_ciphertexts_that_both_open():
    first, second = (record_key(KEYS).seal(b"asthma", "r/1") for _ in range(2))
    assert first != second
    assert b"asthma" not in first
    assert record_key(KEYS).open(first, "r/1") == record_key(KEYS).open(second, "r/1") == b"asthma"


@pytest.mark.parametrize(
    ("sealer", "place"),
    [
        (record_key(KEYS), "r/2"),
        (KEYS.details, "r/1"),
        (record_key(Keys("bob", SECRET)), "r/1"),
        (record_key(Keys.generate("ann")), "r/1"),
    ],
    ids=["another version", "another use", "another owner", "another key"],
)
def test_a_ciphertext_cannot_be_moved(sealer, place):
    with pytest.raises(Unreadable):
        sealer.open(record_key(KEYS).seal(b"asthma", "r/1"), place)


def test_any_changed_or_missing_byte_is_noticed():
    sealed = record_key(KEYS).seal(b"asthma", "r/1")
    for at in range(len(sealed)):
        for damaged in (sealed[:at], sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :]):
            with pytest.raises(Unreadable):
                record_key(KEYS).open(damaged, "r/1")


def test_the_format_is_a_version_byte_a_nonce_and_aes_gcm():
    sealed = Sealer(SECRET, "ann").seal(b"asthma", "r/1")
    assert sealed[0] == 1
    assert AESGCM(SECRET).decrypt(sealed[1:13], sealed[13:], b"\x01ann\0r/1") == b"asthma"
    with pytest.raises(Unreadable, match="format"):
        Sealer(SECRET, "ann").open(b"\x02" + sealed[1:], "r/1")


def test_a_pseudonym_is_stable_and_differs_by_key_use_and_value():
    assert KEYS.pseudonym("index", "a") == Keys("ann", SECRET).pseudonym("index", "a")
    others = [KEYS.pseudonym("index", "b"), KEYS.pseudonym("record", "a"), Keys.generate("ann").pseudonym("index", "a")]
    assert len({KEYS.pseudonym("index", "a"), *others}) == 4


def test_a_commitment_binds_its_content_and_is_salted_by_place_and_key():
    assert KEYS.commitment("r/1", b"a") == KEYS.commitment("r/1", b"a")
    others = [KEYS.commitment("r/1", b"b"), KEYS.commitment("r/2", b"a"), Keys.generate("ann").commitment("r/1", b"a")]
    assert len({KEYS.commitment("r/1", b"a"), *others}) == 4
