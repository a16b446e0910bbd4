"""Names as the tables hold them: encrypted for storage, and normalised for comparison."""

import unicodedata

from privacy.models import organisation_keys


def seal_name(name: str, owner: str) -> bytes:
    """A proxy's or a private payer's name would give a patient's away, so no name is stored in clear."""
    return organisation_keys().details.seal(name.encode(), f"name/{owner}")


def open_name(sealed: bytes | memoryview, owner: str) -> str:
    return organisation_keys().details.open(bytes(sealed), f"name/{owner}").decode() if sealed else ""


def spelling(name: str) -> str:
    """A name as it is compared, without regard to letter case, character width or spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
