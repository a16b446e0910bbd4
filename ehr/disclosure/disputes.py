"""The hospital's side of a dispute over a leak: finding the evidence, making a claim, and judging the answer."""

from collections.abc import Collection, Iterator, Mapping
from typing import IO, Literal, NamedTuple

from audit import signing
from audit.sql import chunks
from ehr.disclosure.copies import marks_in
from ehr.models.transfers import Transfer
from policies import ledger
from policies.actors import Actor
from privacy.watermarks import disputes
from privacy.watermarks.disputes import ENOUGH, Verdict
from privacy.watermarks.transcripts import Claim, Invalid, RecipientKey
from privacy.watermarks.variants import Tag

Standing = Literal["too-few", "claimable", "claimed", "recipient", "hospital"]


class Leak(NamedTuple):
    """The genuine variants of one transfer that a copy holds."""

    transfer: Transfer
    tags: set[Tag]
    two_sided: bool  # it has both variants of some position, as only the hospital's side could

    @property
    def positions(self) -> dict[int, Tag]:
        return {tag.position: tag for tag in sorted(self.tags)}

    @property
    def standing(self) -> Standing:
        transfer = self.transfer
        if self.two_sided or transfer.implicates == "hospital":
            return "hospital"
        if transfer.implicates == "recipient":
            # Only claimed tags count: once bits are opened, the hospital can make this recipient's other variants.
            return "recipient" if len(self.tags & set(claimed(transfer))) >= ENOUGH else "too-few"
        if transfer.claim:
            return "claimed"
        return "claimable" if len(self.positions) >= ENOUGH else "too-few"


def claimed(transfer: Transfer) -> list[Tag]:
    return Claim.stated(transfer.claim).tags


def leaks(tags: Mapping[str, Collection[Tag]]) -> Iterator[Leak]:
    for ids in chunks(sorted(tags)):
        for transfer in Transfer.objects.filter(id__in=ids).order_by("id"):
            sides = [{t for t in tags[transfer.id] if transfer.variants[t.position][bit].made(t)} for bit in (0, 1)]
            zeros, ones = ({tag.position for tag in side} for side in sides)
            if zeros or ones:
                yield Leak(transfer, sides[0] | sides[1], bool(zeros & ones))


def make_claim(*, by: Actor, copy: IO[bytes], transfer: str | None = None) -> str:
    """Returns the signed claim. A transfer only ever has one, so asking again returns the first. Raises `Invalid`."""
    found = [leak for leak in leaks(marks_in(copy).tags) if transfer in (None, leak.transfer.id)]
    with ledger.organisation(by) as home:
        home.record("trace", details={"claim": [leak.transfer.id for leak in found[:1]]})
        if not found:
            raise Invalid("the file has no variant of an asymmetric export" + (" with that id" if transfer else ""))
        if len(found) > 1:
            ids = ", ".join(leak.transfer.id for leak in found[:20])
            raise Invalid(f"the file has variants of several transfers ({ids}); name one")
        [leak] = found
        leak.transfer.refresh_from_db(fields=["claim"])
        if leak.two_sided:
            raise Invalid("the file has both variants of a position, which the recipient never held")
        if not leak.transfer.claim:
            if (count := len(leak.positions)) < ENOUGH:
                raise Invalid(f"the file shows {count} of the recipient's bits, and a claim needs {ENOUGH}")
            leak.transfer.claim = Claim(leak.transfer.transcript, [*leak.positions.values()]).sign(signing.signer())
            leak.transfer.save(update_fields=["claim"])
    return leak.transfer.claim


def settle(*, by: Actor, claim: str, opening: str, keys: Collection[RecipientKey] = ()) -> Verdict:
    """Judges and stores the recipient's opening. `keys` are any new keys of the recipient. Raises `Invalid`."""
    with ledger.organisation(by) as home:
        transfer = Transfer.objects.exclude(claim="").filter(claim=claim).first()
        home.record("trace", details={"settle": transfer and transfer.id})
        if transfer is None:
            raise Invalid("the claim was not made here")
        verdict = disputes.judge(claim, opening, signing.signer().key, [*transfer.keys, *keys])
        transfer.opening, transfer.implicates = opening, verdict.implicates
        transfer.save(update_fields=["opening", "implicates"])
    return verdict
