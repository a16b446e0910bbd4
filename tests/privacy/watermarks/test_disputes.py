"""The transfer and its dispute, with each side cheating in turn."""

import random

import pytest
from joserfc.jwk import ECKey, RSAKey
from msgspec.structs import replace
from nacl import bindings as group

from audit.tlog.notes import Note, Signer, Use
from privacy.watermarks.disputes import LoggedClaim, judge, matches_needed, open_bits
from privacy.watermarks.oblivious import POSITIONS, BadPoint, Choice, Sender
from privacy.watermarks.transcripts import (
    Claim,
    Invalid,
    Offer,
    Opening,
    Receipt,
    Transcript,
    digest,
    recipient_keys,
    sign,
    verified,
)
from privacy.watermarks.variants import Variant

HOSPITAL, SENDER, TRANSFER = Signer("hospital", Use.LOG, bytes(32)), Sender(b"seed"), "0123456789abcdef"
PARTNER = ECKey.generate_key("P-384")
RECEIPT = Receipt.choose(Offer(TRANSFER, SENDER.offer), PARTNER)
HELD = RECEIPT.variants()
BOTH = [
    [Variant(TRANSFER, key) for key in pair]
    for pair in SENDER.keys(verified(RECEIPT.transcript, Transcript, [PARTNER]).answers)
]


def claim(tags):
    return Claim(RECEIPT.transcript, list(tags)).sign(HOSPITAL)


def held(numbers):
    return claim(HELD[number % POSITIONS].tag(number) for number in numbers)


def logged(note):
    return LoggedClaim(TRANSFER, digest(note))


def verdict(note, opening=None, log=None):
    opening = opening or open_bits(note, [HOSPITAL.key], RECEIPT, PARTNER)[0]
    return judge(note, opening, [HOSPITAL.key], [PARTNER], [logged(note)] if log is None else log)


def test_the_recipient_can_make_the_variant_that_it_chose_and_not_the_other():
    for number, (choice, own, pair) in enumerate(zip(RECEIPT.choices, HELD, BOTH, strict=True)):
        assert pair[choice.bit].tag(number) == own.tag(number) != pair[not choice.bit].tag(number)


def test_an_offer_that_would_show_the_bits_is_refused():
    of_order_two = (2**255 - 20).to_bytes(32, "little")
    for offer in (group.crypto_core_ed25519_add(SENDER.offer, of_order_two), of_order_two, b"short"):
        with pytest.raises(BadPoint):
            Receipt.choose(Offer(TRANSFER, offer), PARTNER)


@pytest.mark.parametrize(
    ("numbers", "whom"), [(range(20), "recipient"), (range(19), "nobody"), (range(0, 30 * POSITIONS, 128), "nobody")]
)
def test_it_takes_twenty_different_positions(numbers, whom):
    assert verdict(held(numbers)).implicates == whom


def test_a_hospital_that_guesses_implicates_itself():
    chance = random.Random(6)
    for _ in range(10):
        found = verdict(claim(chance.choice(BOTH[number]).tag(number) for number in range(40)))
        assert (found.implicates, found.matches + found.mismatches) == ("hospital", 40)


def test_claiming_both_variants_of_every_position_matches_none():
    found = verdict(claim(variant.tag(number) for number in range(30) for variant in BOTH[number]))
    assert (found.implicates, found.matches) == ("hospital", 0)


def test_bits_that_were_opened_for_one_claim_prove_no_second():
    first = claim(BOTH[number][0].tag(number) for number in range(30))
    _, receipt = open_bits(first, [HOSPITAL.key], RECEIPT, PARTNER)
    opening, after = open_bits(second := held(range(30)), [HOSPITAL.key], receipt, PARTNER)
    assert (verified(opening, Opening, [PARTNER]).choices, after) == ({}, receipt)
    assert verdict(second, opening).implicates == "hospital"


def test_the_log_shows_a_second_claim_though_the_recipient_has_lost_its_note_of_the_first():
    first, second = held(range(25)), held(range(30))
    log = [logged(first), logged(second)]
    assert [verdict(note, log=log).implicates for note in (first, second)] == ["recipient", "hospital"]


def test_a_recipient_cannot_pass_off_an_altered_copy_of_a_claim_as_a_second_one():
    """A signed note stays valid with a further signature, or with its own repeated, and its digest is then another."""
    note = held(range(30))
    parsed = Note.parse(note)
    stranger = Signer("stranger", Use.LOG, b"x" * 32).sign(parsed.text)
    for altered in (str(parsed.with_signatures(*one.signatures)) for one in (parsed, stranger)):
        opening = sign(Opening(digest(altered), dict(enumerate(RECEIPT.choices))), PARTNER)
        with pytest.raises(Invalid, match="altered"):
            verdict(altered, opening, log=[logged(note)])


def test_a_thousand_guesses_together_win_less_than_six_times_in_a_million():
    assert 2**-20 < sum(2 ** -matches_needed(claims) for claims in range(1, 1001)) < 6e-6


def test_a_claim_that_is_not_logged_proves_nothing():
    with pytest.raises(Invalid, match="not in this log"):
        verdict(held(range(30)), log=[])


@pytest.mark.parametrize(("claims", "needed"), [(1, 20), (2, 21), (3, 22), (4, 22), (1000, 30)])
def test_a_hospital_that_has_made_more_claims_needs_more_matches(claims, needed):
    earlier = [LoggedClaim(f"{number:016}", "digest") for number in range(claims - 1)]
    found = [verdict(note, log=[*earlier, logged(note)]) for note in (held(range(needed - 1)), held(range(needed)))]
    assert [(one.implicates, one.claims) for one in found] == [("nobody", claims), ("recipient", claims)]


def test_a_hospital_that_learnt_the_bits_of_a_transfer_of_format_1_proves_nothing():
    receipt = Receipt.choose(Offer(TRANSFER, SENDER.offer, format=1), PARTNER)
    tags = [variant.tag(number) for number, variant in enumerate(receipt.variants())]
    note = Claim(receipt.transcript, tags).sign(HOSPITAL)
    found = verdict(note, open_bits(note, [HOSPITAL.key], receipt, PARTNER)[0])
    assert (found.implicates, found.matches) == ("nobody", POSITIONS)


def test_the_hospital_cannot_turn_an_opening_round():
    note = held(range(30))
    forged = Opening(digest(note), dict(enumerate(RECEIPT.choices)))
    with pytest.raises(Invalid, match="not signed"):
        verdict(note, sign(forged, ECKey.generate_key("P-384")))


def test_a_recipient_cannot_lie_its_way_out():
    note, choices = held(range(30)), dict(enumerate(RECEIPT.choices))
    honest = Opening(digest(note), choices)
    for lie in (
        replace(honest, choices=choices | {3: Choice(not choices[3].bit, choices[3].scalar)}),
        replace(honest, choices=choices | {3: Choice(True, b"")}),
        replace(honest, choices={}),
        replace(honest, earlier=note),
        replace(honest, earlier=Claim(RECEIPT.transcript, []).sign(Signer("hospital", Use.LOG, b"x" * 32))),
        replace(honest, claim=digest("another")),
    ):
        with pytest.raises(Invalid):
            verdict(note, sign(lie, PARTNER))
    assert verdict(note, sign(honest, PARTNER)).implicates == "recipient"


def test_keys_are_read_as_partners_keep_them():
    for key in (PARTNER, RSAKey.generate_key(2048)):
        signed = sign(Opening("claim"), recipient_keys(key.as_pem(private=True))[0])
        assert verified(signed, Opening, recipient_keys(key.as_pem(private=False))).claim == "claim"
    for text in (b"", b"[]", b'{"keys": 3}', b'{"keys": [3]}', b'{"kty": "EC"}', b"-----BEGIN"):
        with pytest.raises(Invalid):
            recipient_keys(text)
