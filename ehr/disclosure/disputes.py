"""The hospital's side of a dispute over a leak: finding the evidence, making a claim, and judging the answer."""

from collections.abc import Collection, Iterator, Mapping
from typing import IO, Literal, NamedTuple

from audit import signing
from audit.sql import chunks
from audit.tlog.entry import ORGANISATION
from ehr.disclosure.copies import marks_in
from ehr.models.transfers import Transfer
from policies import ledger
from policies.actors import Actor
from policies.engine.events import LeakClaimed
from policies.ledger import history
from privacy.watermarks import disputes
from privacy.watermarks.disputes import ENOUGH, LoggedClaim, Verdict, matches_needed
from privacy.watermarks.transcripts import Claim, Invalid, RecipientKey, digest
from privacy.watermarks.variants import Tag

Standing = Literal["too-few", "claimable", "claimed", "recipient", "hospital", "old-format"]


class Leak(NamedTuple):
    """The genuine variant tags of one transfer that a leaked copy holds."""

    transfer: Transfer
    tags: set[Tag]
    two_sided: bool  # it has both variants of some position, as only the hospital's side could
    needed: int  # positions, for the hospital's next claim

    @property
    def positions(self) -> dict[int, Tag]:
        return {tag.position: tag for tag in sorted(self.tags)}

    @property
    def standing(self) -> Standing:
        """Says how far a dispute over this leak has come, and whom it has implicated."""
        transfer = self.transfer
        if self.two_sided or transfer.implicates == "hospital":
            return "hospital"
        if not transfer.signed.offer.hides_bits:
            return "old-format"
        if transfer.implicates == "recipient":
            # Only claimed tags count: once bits are opened, the hospital can make this recipient's other variants.
            return "recipient" if len(self.tags & set(claimed(transfer))) >= ENOUGH else "too-few"
        if transfer.claim:
            return "claimed"
        return "claimable" if len(self.positions) >= self.needed else "too-few"


def claimed(transfer: Transfer) -> list[Tag]:
    return Claim.stated(transfer.claim).tags


def logged_claims() -> list[LoggedClaim]:
    changes = (change for event in history.logged(ORGANISATION, ["claim-leak"]) for change in event.changes)
    return [LoggedClaim(one.id, one.digest) for one in changes if isinstance(one, LeakClaimed)]


def leaks(tags: Mapping[str, Collection[Tag]]) -> Iterator[Leak]:
    """Yields a `Leak` for each transfer of which at least one of these tags is genuine."""
    needed = matches_needed(len(logged_claims()) + 1) if tags else ENOUGH
    for ids in chunks(sorted(tags)):
        for transfer in Transfer.objects.filter(id__in=ids).order_by("id"):
            sides = [{t for t in tags[transfer.id] if transfer.variants[t.position][bit].made(t)} for bit in (0, 1)]
            zeros, ones = ({tag.position for tag in side} for side in sides)
            if zeros or ones:
                yield Leak(transfer, sides[0] | sides[1], bool(zeros & ones), needed)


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
    if leak.two_sided:
        raise Invalid("the file has both variants of a position, which the recipient never held")
    with ledger.organisation(by, change=True) as home:
        leak.transfer.refresh_from_db(fields=["claim"])
        if not leak.transfer.claim:
            leak.transfer.claim = _first_claim(leak, logged_claims())
            home.record("claim-leak", changes=[LeakClaimed(leak.transfer.id, digest(leak.transfer.claim))])
            leak.transfer.save(update_fields=["claim"])
    return leak.transfer.claim


def _first_claim(leak: Leak, earlier: Collection[LoggedClaim]) -> str:
    if any(one.transfer == leak.transfer.id for one in earlier):
        raise Invalid("the log shows a claim on this transfer, which a restore has lost; go on with a copy of that one")
    if (count := len(leak.positions)) < (needed := matches_needed(len(earlier) + 1)):
        raise Invalid(f"the file shows {count} of the recipient's bits, and a claim needs {needed}")
    return Claim(leak.transfer.transcript, [*leak.positions.values()]).sign(signing.signer())


def settle(*, by: Actor, claim: str, opening: str, keys: Collection[RecipientKey] = ()) -> Verdict:
    """Judges and stores the recipient's opening. `keys` are any new keys of the recipient. Raises `Invalid`."""
    with ledger.organisation(by) as home:
        log, wanted = logged_claims(), digest(claim)
        # The log finds a claim that a restore has lost, and the table one from before claims were logged.
        logged = Transfer.objects.filter(id__in=[one.transfer for one in log if one.digest == wanted])
        transfer = logged.first() or Transfer.objects.exclude(claim="").filter(claim=claim).first()
        home.record("trace", details={"settle": transfer and transfer.id})
        if transfer is None:
            raise Invalid("the claim was not made here")
        verdict = disputes.judge(claim, opening, signing.log_keys(), [*transfer.keys, *keys], log)
        transfer.claim, transfer.opening, transfer.implicates = claim, opening, verdict.implicates
        transfer.save(update_fields=["claim", "opening", "implicates"])
    return verdict
