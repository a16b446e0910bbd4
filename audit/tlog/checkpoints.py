"""Checkpoints (c2sp.org/tlog-checkpoint): a log's signed word on its size and root."""

import re
from dataclasses import dataclass
from typing import Self

from audit.tlog.notes import Key, Note, NoteError, Signature, Signer, from_base64, to_base64

SIZE = r"0|[1-9][0-9]{0,17}"  # fits a signed 64-bit column
_TEXT = re.compile(rf"([^\n]{{1,255}})\n({SIZE})\n([A-Za-z0-9+/]{{43}}=)\n(?:[^\n]+\n)*")


@dataclass(frozen=True)
class Checkpoint:
    """`str` gives the signed note."""

    origin: str
    size: int
    root: bytes
    note: Note

    @classmethod
    def sign(cls, signer: Signer, size: int, root: bytes) -> Self:
        origin = signer.key.name
        return cls(origin, size, root, signer.sign(f"{origin}\n{size}\n{to_base64(root)}\n"))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Checks no signature."""
        note = Note.parse(text)
        if not (match := _TEXT.fullmatch(note.text)):
            raise NoteError("a checkpoint's lines are an origin, a size and a root hash")
        return cls(match[1], int(match[2]), from_base64(match[3]), note)

    @classmethod
    def open(cls, text: str, key: Key) -> Self:
        """A checkpoint of the log that `key` names, signed by that key."""
        checkpoint = cls.parse(text)
        key.open(checkpoint.note)
        if checkpoint.origin != key.name:
            raise NoteError(f"it is a checkpoint of another log than {key.name}")
        return checkpoint

    def __str__(self) -> str:
        return str(self.note)

    def with_signatures(self, *more: Signature) -> "Checkpoint":
        return Checkpoint(self.origin, self.size, self.root, self.note.with_signatures(*more))
