"""Finds the watermarks in a leaked copy, in any text format. Nothing of the copy is stored."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import IO

from ehr.marks.ids import Ids, MarkedId
from ehr.marks.references import Disclosure, disclosures_in
from privacy.watermarks.variants import Tag, tags_in

_STEP, _OVERLAP = 2**22, 1024  # the overlap is longer than any mark
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,32}[mK]")  # terminal colour codes, whose last letter would run into a mark
_PAPER = "open it, and type or paste its text with the disclosure reference"
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook, a document or a zip archive; save it as CSV or text, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook or a document; save it as CSV or text",
    b"\x1f\x8b\x08": "compressed; unpack it first",
    b"%PDF-": f"a PDF; {_PAPER}",
    b"\x89PNG": f"a picture; {_PAPER}",
    b"\xff\xd8\xff": f"a picture; {_PAPER}",
}


class NotText(ValueError):
    """The file is binary. It could hide watermarks, so reporting that it has none would mislead."""


@dataclass
class Marks:
    ids: set[MarkedId] = field(default_factory=set)
    disclosures: dict[Disclosure, int] = field(default_factory=dict)  # each with a time by which it was logged
    tags: dict[str, set[Tag]] = field(default_factory=lambda: defaultdict(set))  # by transfer, and not yet checked


def marks_in(file: IO[bytes]) -> Marks:
    """Returns the marks in the file and in its name. Raises `NotText`.

    A downloaded attachment has its reference in its name, which is enough even if the content is not text.
    """
    marks, ids, tail = Marks(), Ids(), ""
    marks.disclosures.update(disclosures_in(PurePath(str(getattr(file, "name", ""))).name))
    for number, data in enumerate(iter(partial(file.read, _STEP), b"")):
        what = next((what for start, what in _NOT_TEXT.items() if data.startswith(start)), "")
        if number == 0 and what and not marks.disclosures:
            raise NotText(f"the file is {what}")
        # Marks are ASCII, which is the same in every usual encoding but for UTF-16's zeros.
        text = _COLOURS.sub(" ", tail + data.replace(b"\0", b"").decode(errors="replace"))
        marks.ids.update(ids.found_in(text))
        marks.disclosures.update(disclosures_in(text))
        for tag in tags_in(text):
            marks.tags[tag.transfer].add(tag)
        tail = text[-_OVERLAP:]
    return marks
