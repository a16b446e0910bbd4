"""Reads and writes the keys, receipts and claims that people pass around in a transfer or a dispute."""

from pathlib import Path

import msgspec

from audit.keyfiles import create_secret_file, sync_folder
from privacy.watermarks.transcripts import Invalid, Receipt, RecipientKey, read, recipient_keys

_LONGEST = 2**20


def text_of(path: Path) -> str:
    """Strips each line. These files have no padding of their own, but an editor or a mail program may add some."""
    with path.open(encoding="utf-8-sig") as file:
        try:
            return "\n".join(line.strip() for line in file.read(_LONGEST).strip().split("\n"))
        except UnicodeDecodeError:
            raise Invalid(f"{path} is not UTF-8 text; save it again as UTF-8") from None


def keys_in(path: Path) -> list[RecipientKey]:
    text = text_of(path)
    try:
        return recipient_keys(text.encode())
    except Invalid as error:
        raise Invalid(f"{path} can't be used: {error}") from None


def private_key_in(path: Path) -> RecipientKey:
    keys = [key for key in keys_in(path) if key.is_private]
    if len(keys) != 1 or keys[0].get("crv") not in (None, "P-384"):
        raise Invalid(f"{path} must hold one private key, RSA or P-384")
    return keys[0]


def receipt_in(path: Path) -> Receipt:
    return read(text_of(path).encode(), Receipt)


def replace_receipt(path: Path, receipt: Receipt) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    create_secret_file(draft, msgspec.json.encode(receipt).decode())
    draft.replace(path)
    sync_folder(path.parent)
