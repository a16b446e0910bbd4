"""What the scanner has proposed for one version of a note, and what a person has confirmed.

They are sealed with the record's metadata, and stored by position: a new field goes last, with a default.
"""

from msgspec import Struct

# Beside the five categories, a reviewer can mark what retells a visit, record or period that the patient withholds.
RETELLING = "RETELLS"
# A reviewer can also mark a whole note as having a file, such as a scan, that shows a national id.
SHOWS_NATIONAL_ID = "NATIONAL-ID"
MOST_PASSAGES = 2000  # in one text


class Passage(Struct, frozen=True, order=True, array_like=True, gc=False):
    """Offsets are in characters, and `end` is exclusive."""

    start: int
    end: int
    category: str


class Proposal(Struct, frozen=True):
    """What the scanner found in one text."""

    whole: frozenset[str]  # the categories that it is mainly about
    passages: tuple[Passage, ...]


class Marking(Struct, frozen=True, array_like=True, gc=False):
    """Which parts of a note belong to which categories.

    Each text is identified by its digest, so that offsets are never applied to a text that has changed.
    """

    whole: frozenset[str] = frozenset()  # the categories for which the note is withheld altogether
    texts: tuple[tuple[bytes, tuple[Passage, ...]], ...] = ()

    @property
    def digests(self) -> frozenset[bytes]:
        return frozenset(digest for digest, _ in self.texts)

    @property
    def categories(self) -> frozenset[str]:
        return self.whole.union(passage.category for _, passages in self.texts for passage in passages)

    def of(self, digests: frozenset[bytes]) -> "Marking":
        """The part that concerns these texts."""
        return Marking(self.whole, tuple(text for text in self.texts if text[0] in digests))

    def adding(self, other: "Marking") -> "Marking":
        """Returns this marking together with what the other one marks in the same texts."""
        theirs = dict(other.texts)
        texts = ((digest, tuple(sorted({*own, *theirs.get(digest, ())}))) for digest, own in self.texts)
        return Marking(self.whole | other.whole, tuple(texts))


class NoteReview(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    scanner: str = ""  # the edition of the scanner that last read it
    proposed: Marking | None = None
    unreadable: bool = False  # it has a file that the scanner can't read, so the proposal is never enough
    confirmed: Marking | None = None
    by: str = ""  # the account that confirmed it
    time: int = 0
    # The withheld visits, records and periods that it is known not to retell, but where that is marked. By digest.
    cleared_of: frozenset[bytes] = frozenset()
    labelled_blind: bool = False  # whoever gave this version its labels was not shown its free text
