"""The hospital's side of an asymmetric export: the offer, the recipient's signed answer, and both variants sealed."""

import secrets
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from django.db.models import F
from django.db.transaction import atomic

from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.types import CHART_TYPES
from ehr.marks.marker import recipient_of
from ehr.models.transfers import Transfer, TransferRequirement, sender_of
from policies import ledger
from policies.actors import Actor
from policies.engine.events import TransferSigned
from privacy.models import organisation_keys
from privacy.watermarks.oblivious import POSITIONS, BadPoint
from privacy.watermarks.transcripts import Invalid, Offer, RecipientKey, Transcript, digest, verified
from privacy.watermarks.variants import Pair

SYSTEM = "urn:wardkey:variant"
# In the rest, `identifier` is missing or is no list, and the tag goes in `meta.tag`.
IDENTIFIED = CHART_TYPES - {
    "AdverseEvent", "Binary", "Composition", "MessageHeader", "Provenance", "QuestionnaireResponse",
}  # fmt: skip
_REQUIRED = "asymmetric exports"  # in the details of the event


class Required(Exception):
    """The recipient may receive exports only by oblivious transfer."""


class Answered(Exception):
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
    """Stores the recipient's signed transcript for their own export. Safe to repeat. Raises `Invalid`, `Answered`."""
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
                raise Answered
            return
        logged = TransferSigned(offer.transfer, digest(signed))
        time = home.record("sign-transfer", changes=[logged], details={"export": export}).time
        transfer = Transfer(offer.transfer, by.id, recipient_of(by) or "", time, signed)
        transfer.keys = list(keys)
        transfer.save(force_insert=True)


def transfer_of(by: Actor, export: str) -> Transfer | None:
    """Returns the export's transfer, or None if the export may be sent as it is. Raises `Required`."""
    transfer = Transfer.objects.filter(id=_transfer_id(export)).first()
    if transfer is None and is_required(recipient_of(by)):
        raise Required
    return transfer


def in_pairs(transfer: Transfer, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Turns each NDJSON line into a `Pair`. Numbering continues across files, so small exports use many positions."""
    blank = secrets.token_hex(16)
    for chunk in chunks:
        lines, sealed = chunk.splitlines(), []
        for number, line in enumerate(lines, _take_numbers(transfer, len(lines))):
            before, _, after = encode(_tagged(decode(line), blank)).partition(blank.encode())
            zero, one = (
                variant.seal(number, b"".join((before, str(variant.tag(number)).encode(), after)))
                for variant in transfer.variants[number % POSITIONS]
            )
            sealed.append(Pair(number, zero, one))
        yield msgspec.json.Encoder().encode_lines(sealed)


def _take_numbers(transfer: Transfer, count: int) -> int:
    row = Transfer.objects.filter(id=transfer.id)
    with atomic():
        row.update(sent=F("sent") + count)
        return row.values_list("sent", flat=True).get() - count


def _tagged(resource: Resource, tag: str) -> Resource:
    identifiers = resource.get("identifier", [])
    if resource["resourceType"] in IDENTIFIED and type(identifiers) is list:
        resource["identifier"] = [*identifiers, {"system": SYSTEM, "value": tag}]
    else:
        resource["meta"]["tag"].append({"system": SYSTEM, "code": tag})  # after the disclosure's own tag
    return resource


def _transfer_id(export: str) -> str:
    return organisation_keys().pseudonym("transfer/1/id", export)[:8].hex()
