"""Settling a leak: the sender claims, the recipient opens the bits concerned, and anyone can judge.

A sender who does not know the bits gets n positions right with chance 2^-n. It has one try at each transfer, since a
second claim could be built from what the first had opened. Every claim is logged, so that its tries can be counted.
"""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from audit.tlog.notes import Key
from privacy.watermarks import transcripts
from privacy.watermarks.oblivious import BadPoint
from privacy.watermarks.transcripts import Claim, Invalid, Opening, Receipt, RecipientKey, Transcript, digest, sign
from privacy.watermarks.variants import Variant

ENOUGH = 20  # matches, for a sender's first claim


class LoggedClaim(NamedTuple):
    transfer: str
    digest: str


class Verdict(NamedTuple):
    implicates: Literal["recipient", "hospital", "nobody"]
    reason: str
    matches: int = 0
    mismatches: int = 0
    claims: int = 0  # that the sender had logged, up to and with this one


def matches_needed(claims: int) -> int:
    """Asks for one more match each time that the number of claims doubles.

    A first guess wins with chance 2^-20, and each doubling adds 2^-21, so a thousand guesses together win less than
    six times in a million.
    """
    return ENOUGH + max(claims - 1, 0).bit_length()


def open_bits(note: str, sender: Sequence[Key], receipt: Receipt, key: RecipientKey) -> tuple[str, Receipt]:
    """Returns the signed opening, and the receipt that must be stored before the opening is handed over."""
    claim = Claim.open(note, sender)
    if claim.transcript != receipt.transcript:
        raise Invalid("the claim is about another transfer than this receipt")
    if receipt.answered not in (None, note):
        return sign(Opening(digest(note), earlier=receipt.answered), key), receipt
    choices = {tag.position: receipt.choices[tag.position] for tag in claim.tags}
    return sign(Opening(digest(note), choices), key), replace(receipt, answered=note)


def judge(
    note: str,
    signed_opening: str,
    sender: Sequence[Key],
    recipient: Collection[RecipientKey],
    log: Sequence[LoggedClaim],
) -> Verdict:
    """Says whom a claim and its opening implicate. Raises `Invalid` if nothing follows from them.

    `note` is the signed claim, and `log` lists all of the sender's claims in order.
    """
    claim = Claim.open(note, sender)
    transcript = transcripts.verified(claim.transcript, Transcript, recipient)
    opening = transcripts.verified(signed_opening, Opening, recipient)
    if opening.claim != digest(note):
        raise Invalid("the opening answers another claim")
    offer, own = transcript.offer, LoggedClaim(transcript.offer.transfer, digest(note))
    before = log[: log.index(own)] if own in log else log
    claims = len(before) + 1
    if opening.earlier is not None:
        earlier = Claim.open(opening.earlier, sender)
        if earlier.transcript != claim.transcript or earlier == claim:
            raise Invalid("the opening opens nothing, and shows no other claim on this transfer")
    if opening.earlier is not None or any(one.transfer == offer.transfer for one in before):
        return Verdict("hospital", "it has made a second claim on one transfer", claims=claims)
    held = {position: _opened(transcript, opening, position) for position in {tag.position for tag in claim.tags}}
    mismatches = len({tag.position for tag in claim.tags if not held[tag.position].made(tag)})
    matches = len(held) - mismatches
    if mismatches:
        return Verdict("hospital", "the claim has variants that the recipient never held", matches, mismatches, claims)
    if not offer.hides_bits:
        return Verdict(
            "nobody", "in a transfer of format 1 the hospital could have learnt the bits", matches, 0, claims
        )
    if own not in log:
        raise Invalid("the claim is not in this log; ask the hospital for an export from after it was made")
    if matches < (needed := matches_needed(claims)):
        return Verdict("nobody", f"fewer than {needed} matches could be luck", matches, 0, claims)
    luck = f"one of {claims} guesses" if claims > 1 else "a guess"
    chance = f"{claims} in 2^{matches}"
    return Verdict("recipient", f"{luck} would match like this with a chance of {chance}", matches, 0, claims)


def _opened(transcript: Transcript, opening: Opening, position: int) -> Variant:
    offer, choice = transcript.offer, opening.choices.get(position)
    try:
        if choice and choice.answer(offer.point) == transcript.answers[position]:
            return Variant(offer.transfer, choice.key(offer.point, position))
    except BadPoint:
        pass
    raise Invalid(f"the recipient has not opened position {position} as it committed to it")
