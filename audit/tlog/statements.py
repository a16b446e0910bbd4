"""Anything else that the log's key signs, such as a certificate or a report.

No statement is a checkpoint, whatever its body: its first line has spaces, so it is no key's name, and its second is
no number.
"""

import re
from typing import NamedTuple, Self

from audit.tlog.notes import Key, Note, NoteError, Signer

OPENING = "wardkey statement 1\n"
LONGEST = 4 * 2**20  # bytes of the signed note

_TEXT = re.compile(rf"{OPENING}([a-z][a-z-]{{0,63}})\n\n(.*\n)", re.DOTALL)


class Statement(NamedTuple):
    kind: str  # lower-case letters and dashes
    body: str

    def sign(self, signer: Signer) -> str:
        """The signed note. The body gains a last newline if it has none."""
        text = f"{OPENING}{self.kind}\n\n{self.body.removesuffix(chr(10))}\n"
        if not (match := _TEXT.fullmatch(text)) or match[1] != self.kind:
            raise NoteError("a statement's kind is written in up to 64 lower-case letters and dashes")
        note = str(signer.sign(text))
        if len(note.encode()) > LONGEST:
            raise NoteError(f"a statement has at most {LONGEST >> 20} MiB")
        return note

    @classmethod
    def open(cls, note: str, key: Key) -> Self:
        if not (match := _TEXT.fullmatch(key.open(Note.parse(note)))):
            raise NoteError("it is not a statement of format 1")
        return cls(match[1], match[2])
