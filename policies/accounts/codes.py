"""One-time codes that a person can read out or type. Only their hashes are stored."""

import hashlib
import re
import secrets

_LETTERS = "ABCDEFGHJKMNPQRSTVWXYZ23456789"  # none that is read for another; 16 of them hold 78 bits


def new_code() -> str:
    return "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(4))


def digest(code: str) -> str:
    """Letter case, dashes and spaces don't count."""
    return hashlib.sha256(re.sub(r"\W", "", code).upper().encode()).hexdigest()
