"""Files that wait for a job. They are sealed under a key of their own, and deleted when the job ends.

The key is wrapped like a patient's, so what lingers in a write-ahead log ends with the same master key as their chart.
"""

import secrets
from collections.abc import Iterable
from functools import partial
from typing import IO, Any

import msgspec

from audit.keyfiles import KeyFileError
from ehr.jobs.kinds import JobFailed
from ehr.jobs.models import QUEUED, RUNNING, Job, Piece
from policies.clock import now
from policies.keys.master_keys import current_master
from privacy.keys import masters
from privacy.keys.cipher import Keys

_PIECE = 4 * 2**20  # bytes in one statement, so that no request waits long behind it
_UNCLAIMED_MS = 3600 * 1000
_GONE = "its files are no longer here, as after a restore or the end of a master key; upload them again"


class JobFiles(msgspec.Struct, frozen=True):
    """A handle on the stored files, with their key. It goes in the job's arguments, which are wiped when it ends."""

    id: str
    wrapped: bytes
    master: int
    pieces: tuple[int, ...]  # how many each file has

    @classmethod
    def pack(cls, files: Iterable[IO[bytes]]) -> "JobFiles":
        keys, master, pieces = Keys.generate(secrets.token_hex(16)), current_master(), []
        for file, stream in enumerate(files):
            number = 0
            for number, data in enumerate(iter(partial(stream.read, _PIECE), b""), 1):
                sealed = keys.details.seal(data, f"parcel/{file}/{number}")
                Piece.objects.create(parcel=keys.owner, file=file, number=number, stored=now(), sealed=sealed)
            pieces.append(number)
        return cls(keys.owner, masters.wrap(keys, master), master, tuple(pieces))

    @classmethod
    def of(cls, argument: Any) -> "JobFiles":
        return msgspec.convert(argument, cls)

    def address_to(self, job: str) -> None:
        """Ties the files to their job. Call it in the transaction that enqueues the job."""
        Piece.objects.filter(parcel=self.id).update(job=job)

    def open(self, file: int) -> bytes:
        try:
            unseal = masters.unwrap(self.id, self.wrapped, self.master).details.open
        except KeyFileError:
            raise JobFailed(_GONE) from None
        rows = Piece.objects.filter(parcel=self.id, file=file).order_by("number").values_list("sealed", flat=True)
        pieces = [unseal(bytes(sealed), f"parcel/{file}/{number}") for number, sealed in enumerate(rows.iterator(1), 1)]
        if len(pieces) != self.pieces[file]:
            raise JobFailed(_GONE)
        return b"".join(pieces)


def clear_strays() -> None:
    """Deletes the files of abandoned jobs, and of requests that died before they enqueued a job."""
    live = Job.objects.filter(state__in=[QUEUED, RUNNING]).values("id")
    strays = Piece.objects.exclude(job__in=live).exclude(job="", stored__gt=now() - _UNCLAIMED_MS)
    if strays.exists():
        strays.delete()
