"""One chain's events, each with the proof that it is in the signed log, for a patient to keep and check."""

from collections.abc import Iterator

import msgspec

from audit import sequencer, signing, tree
from audit.models import Event
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.files import RECEIPT, Extent, Included, ReceiptHeader

_BATCH = 100


def receipt(chain: str) -> Iterator[bytes]:
    """The lines of a file for `wardkey-verify`, with every event committed before the call.

    The caller decides who may have it and logs that first, and calls this outside any transaction.
    """
    checkpoint = sequencer.sequence_and_witness()
    count = Event.objects.filter(chain=chain, leaf__position__lt=checkpoint.size).count()
    return _lines(checkpoint, Extent(chain, count, checkpoint.size))


def _lines(checkpoint: Checkpoint, extent: Extent) -> Iterator[bytes]:
    statement = signing.sign_statement(RECEIPT, msgspec.json.encode(extent).decode())
    yield msgspec.json.encode(ReceiptHeader(1, [str(checkpoint)], statement)) + b"\n"
    events = Event.objects.filter(chain=extent.chain, leaf__position__lt=checkpoint.size).order_by("seq")
    for start in range(0, extent.events, _BATCH):
        rows = list(events.filter(seq__gte=start, seq__lt=start + _BATCH).values_list("leaf__position", "data"))
        proofs = tree.inclusion_proofs([position for position, _ in rows], checkpoint.size)
        for (position, data), proof in zip(rows, proofs, strict=True):
            yield msgspec.json.encode(Included(position, proof, msgspec.Raw(bytes(data)))) + b"\n"
