"""Settling a leak: the sender claims, the recipient opens the bits concerned, and anyone can judge.

A sender who does not know the bits gets n positions right with chance 2^-n. It has one try, since a second claim could
be built from what the first had opened.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

from msgspec.structs import replace

from audit.tlog.notes import Key
from privacy.watermarks import transcripts
from privacy.watermarks.oblivious import BadPoint
from privacy.watermarks.transcripts import Claim, Invalid, Opening, Receipt, RecipientKey, Transcript, digest, sign
from privacy.watermarks.variants import Variant

ENOUGH = 20


class Verdict(NamedTuple):
    implicates: Literal["recipient", "hospital", "nobody"]
    reason: str
    matches: int = 0
    mismatches: int = 0


def open_bits(note: str, sender: Key, receipt: Receipt, key: RecipientKey) -> tuple[str, Receipt]:
    """The signed opening, and the receipt that must be stored before the opening is handed over."""
    claim = Claim.open(note, sender)
    if claim.transcript != receipt.transcript:
        raise Invalid("the claim is about another transfer than this receipt")
    if receipt.answered not in (None, note):
        return sign(Opening(digest(note), earlier=receipt.answered), key), receipt
    choices = {tag.position: receipt.choices[tag.position] for tag in claim.tags}
    return sign(Opening(digest(note), choices), key), replace(receipt, answered=note)


def judge(note: str, signed_opening: str, sender: Key, recipient: Collection[RecipientKey]) -> Verdict:
    """Raises `Invalid` for papers that are not what they should be, from which nothing follows."""
    claim = Claim.open(note, sender)
    transcript = transcripts.verified(claim.transcript, Transcript, recipient)
    opening = transcripts.verified(signed_opening, Opening, recipient)
    if opening.claim != digest(note):
        raise Invalid("the opening answers another claim")
    if opening.earlier is not None:
        earlier = Claim.open(opening.earlier, sender)
        if earlier.transcript != claim.transcript or earlier == claim:
            raise Invalid("the opening opens nothing, and shows no other claim on this transfer")
        return Verdict("hospital", "it has made a second claim, after bits were opened for a first")
    held = {position: _opened(transcript, opening, position) for position in {tag.position for tag in claim.tags}}
    mismatches = len({tag.position for tag in claim.tags if not held[tag.position].made(tag)})
    matches = len(held) - mismatches
    if mismatches:
        return Verdict("hospital", "the claim has variants that the recipient never held", matches, mismatches)
    if matches < ENOUGH:
        return Verdict("nobody", f"fewer than {ENOUGH} matches could be luck", matches)
    return Verdict("recipient", f"a guess would match like this with chance 2^-{matches}", matches)


def _opened(transcript: Transcript, opening: Opening, position: int) -> Variant:
    offer, choice = transcript.offer, opening.choices.get(position)
    try:
        if choice and choice.answer(offer.point) == transcript.answers[position]:
            return Variant(offer.transfer, choice.key(offer.point, position))
    except BadPoint:
        pass
    raise Invalid(f"the recipient has not opened position {position} as it committed to it")
