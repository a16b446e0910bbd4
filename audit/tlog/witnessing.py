"""The body of a request to a witness (c2sp.org/tlog-witness)."""

import re
from typing import NamedTuple, Self

from audit.tlog.checkpoints import SIZE, Checkpoint
from audit.tlog.notes import NoteError, from_base64, to_base64

LONGEST_BODY = 2**17  # of a request or an answer: room for 16 post-quantum signatures
SIZE_TYPE = "text/x.tlog.size"

_BODY = re.compile(rf"old ({SIZE})\n((?:[A-Za-z0-9+/]{{43}}=\n){{0,63}})\n(.*)", re.DOTALL)


class Submission(NamedTuple):
    old: int  # the size that the witness last cosigned
    proof: list[bytes]
    checkpoint: Checkpoint

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            match = _BODY.fullmatch(body.decode())
        except UnicodeDecodeError:
            match = None
        if match is None:
            raise NoteError("the body is UTF-8: 'old SIZE', up to 63 lines of proof, an empty line and a checkpoint")
        return cls(int(match[1]), [from_base64(line) for line in match[2].split()], Checkpoint.parse(match[3]))

    def __bytes__(self) -> bytes:
        return "\n".join([f"old {self.old}", *map(to_base64, self.proof), "", str(self.checkpoint)]).encode()
