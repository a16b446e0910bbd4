"""The hospital's side of an asymmetric export: the offer, and the recipient's signed answer."""

from collections.abc import Sequence

from ehr.marks.marker import recipient_of
from ehr.models.transfers import Transfer, TransferRequirement, sender_of
from policies import ledger
from policies.actors import Actor
from policies.engine.events import TransferSigned
from privacy.models import organisation_keys
from privacy.watermarks.oblivious import BadPoint
from privacy.watermarks.transcripts import Invalid, Offer, RecipientKey, Transcript, digest, verified

_REQUIRED = "asymmetric exports"  # in the details of the event


class AlreadySigned(Exception):
    """The export has another transcript. With two, the recipient could hold both variants."""


def require_transfers(*, by: Actor, organisation: str, required: bool) -> None:
    with ledger.organisation(by) as home:
        home.record("administer", details={"organisation": organisation, _REQUIRED: required})
        _require(organisation, required)


def replay_requirement(details: ledger.Details) -> None:
    """Applies a logged change of the requirement. A restore calls this for each act of administration."""
    if _REQUIRED in details:
        _require(details["organisation"], details[_REQUIRED])


def _require(organisation: str, required: bool) -> None:
    if required:
        TransferRequirement(organisation).save()
    else:
        TransferRequirement.objects.filter(organisation=organisation).delete()


def is_required(organisation: str | None) -> bool:
    return TransferRequirement.objects.filter(organisation=organisation or "").exists()


def offer_for(export: str) -> Offer:
    transfer = _transfer_id(export)
    return Offer(transfer, sender_of(transfer).offer)


def accept(by: Actor, export: str, signed: str, keys: Sequence[RecipientKey]) -> None:
    """Stores the recipient's signed transcript. Safe to repeat. Raises `Invalid` or `AlreadySigned`."""
    transcript, offer = verified(signed, Transcript, keys), offer_for(export)
    if transcript.offer != offer:
        raise Invalid("the transcript answers another offer than this export's")
    try:
        sender_of(offer.transfer).keys(transcript.answers)
    except BadPoint as error:
        raise Invalid(f"the transcript can't be used: {error}") from None
    with ledger.organisation(by) as home:
        if earlier := Transfer.objects.filter(id=offer.transfer).first():
            if earlier.transcript != signed:
                raise AlreadySigned
            return
        logged = TransferSigned(offer.transfer, digest(signed))
        time = home.record("sign-transfer", changes=[logged], details={"export": export}).time
        transfer = Transfer(offer.transfer, by.id, recipient_of(by) or "", time, signed)
        transfer.keys = list(keys)
        transfer.save(force_insert=True)


def awaits_transcript(by: Actor, export: str) -> bool:
    """Whether the export's files must be held back until the recipient has signed."""
    return is_required(recipient_of(by)) and not Transfer.objects.filter(id=_transfer_id(export)).exists()


def _transfer_id(export: str) -> str:
    return organisation_keys().pseudonym("transfer/1/id", export)[:8].hex()
