"""Keys and checkpoints as people keep them: on a command line, or pasted into a file."""

from pathlib import Path

from audit.tlog.notes import Key, NoteError, Use
from audit.tlog.witnessing import LONGEST_BODY


def key_or_file(value: str, use: Use) -> Key:
    return Key.parse(read_pasted(Path(value)) if len(value) < 256 and Path(value).is_file() else value, use)


def read_pasted(path: Path) -> str:
    """No line of a key or a checkpoint begins or ends with a space, so those that pasting added can go."""
    with path.open(encoding="utf-8-sig") as file:
        try:
            return "\n".join(line.strip() for line in file.read(LONGEST_BODY).strip().split("\n")) + "\n"
        except UnicodeDecodeError:
            raise NoteError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
