"""How long a note, a text or an attached file may be. The limits are the same in the portal and the API."""

import base64
from contextlib import suppress
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.elements import text

LARGEST_FILE = 20 * 2**20
LONGEST_NOTE = 200_000  # characters
LONGEST_TEXT = 2**20  # characters of any other string, which is FHIR's own limit


def too_long(resource: Resource) -> str | None:
    """The reason, if some part of the resource passes its limit."""
    pending: list[Any] = [resource]
    while pending:
        node = pending.pop()
        if type(node) is dict:
            if reason := _file_too_long(node):
                return reason
            pending += (value for name, value in node.items() if name != "data" or type(value) is not str)
        elif type(node) is list:
            pending += node
        elif type(node) is str and len(node) > LONGEST_TEXT:
            return f"a text has at most {LONGEST_TEXT:,} characters"
    return None


def _file_too_long(attachment: Resource) -> str | None:
    data = attachment.get("data")
    if type(data) is not str or len(data) <= LONGEST_NOTE:
        return None
    if len(data.rstrip("=")) * 3 // 4 > LARGEST_FILE:
        return f"an attached file has at most {LARGEST_FILE >> 20} MB"
    if text(attachment, "contentType").lower().startswith("text/plain"):
        with suppress(ValueError):
            if len(base64.b64decode(data).decode(errors="replace")) > LONGEST_NOTE:
                return f"a note in plain text has at most {LONGEST_NOTE:,} characters"
    return None
