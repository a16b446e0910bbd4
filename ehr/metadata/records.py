"""The metadata that is encrypted beside each record, so that a decision never has to decrypt its content.

The fields are stored by position, so a new field goes last and needs a default.
"""

import msgspec
from msgspec import Struct

from ehr.fhir.dates import Span
from ehr.fhir.identifiers import Secrecy
from ehr.fhir.references import names_of
from ehr.metadata.labels import CATEGORIES, Finding, Marks
from ehr.metadata.labels.marks import Correction, UnknownCode
from ehr.metadata.reviews import NoteReview
from ehr.metadata.summaries import ListSummary
from policies.engine.terms import Kind

EVERY_CATEGORY = frozenset(CATEGORIES)
PORTAL = ""  # the source of what is written in Wardkey itself


class Link(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A reference. One that dangles has the id that its target will get, if the reference says enough."""

    element: str
    key: str  # as it is written
    means: str  # the same, unless it was a fullUrl that held only within one bundle
    type: str = ""
    id: str = ""
    found: bool = False
    name: str = ""  # of a medicine or an organisation
    modified: bool = False  # as in the target's metadata
    identifier: str = ""  # as a search, where the reference gives one beside its key


class Version(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    digest: bytes
    saved: int
    by: str
    imported: bool
    batch: int = 0
    corrected: frozenset[str] | None = None  # the categories that a clinician gave it

    withdrawn: bool = False  # it takes the record out of the chart, and repeats the content that it had
    home: str = ""  # the chart that it was written for, if that one has been merged into this
    review: NoteReview | None = None  # of a note
    trusts_scanner: bool | None = None  # of a Patient: their choice for their notes, until they make another
    may_assign: bool = False  # of an Encounter or a CareTeam: its writer could give access by it, when they wrote it


class Person(Struct, frozen=True, array_like=True, gc=False):
    """What a Patient record says of who this is."""

    birth: str
    given: frozenset[str]
    family: frozenset[str]
    terms: frozenset[str]  # what the patient can be searched by
    secrets: frozenset[tuple[Secrecy, str]]  # the national ids of this and every earlier version


class Party(Struct, frozen=True, array_like=True, gc=False):
    """The payer of a claim or a coverage, the pharmacy of a prescription, or the department of a test."""

    key: str
    display: str


class RecordMetadata(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    id: str
    type: str
    kind: Kind
    versions: tuple[Version, ...]

    # From the latest version:
    source: str
    key: str  # its id in the source
    url: str
    identifiers: tuple[str, ...]
    derived: bool  # converted from a format that says less than FHIR
    revised: int | None  # when the source last changed it
    void: bool
    dates: Span | None
    marks: Marks
    links: tuple[Link, ...]
    facets: tuple[bytes, ...] = ()
    parties: tuple[Party, ...] = ()
    name: str = ""
    person: Person | None = None
    carried: frozenset[str] = frozenset()  # categories that a clinician gave an earlier version

    # From the chart as a whole:
    categories: frozenset[str] = frozenset()
    encounters: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()
    addressees: tuple[str, ...] = ()
    duplicates: tuple[str, ...] = ()  # the derived records that this one stands in for
    shadowed: bool = False  # it is a duplicate or is withdrawn, so nobody is shown it
    parents: tuple[str, ...] = ()  # of a Binary or a Medication: the records that cite it, and that it is a part of

    edition: int = 0  # of the vocabulary that it was last read with
    stage: str = ""  # of the latest version, for the types that wait in a queue or answer what does
    summary: ListSummary | None = None  # of the latest version
    medicine: str = ""  # the code of a Medication, or of a prescription that cites none
    unreleased: bool = False  # it is labelled NOPAT, or would give away a record that is
    modified: bool = False  # a Medication with an unknown modifier, of which its name alone would not warn
    aliases: tuple[str, ...] = ()  # as in the submission that made it
    findings: tuple[Finding, ...] = ()  # with the next two, as in the `Reading` of the latest version
    subject: bytes = b""
    repeats: bytes = b""
    correction: Correction | None = None
    unknown: tuple[UnknownCode, ...] = ()  # if there are any, it counts as holding every category

    @property
    def withdrawn(self) -> bool:
        """Whether it was deleted or moved to another chart. Nobody sees it, but its labels still spread."""
        return self.versions[-1].withdrawn

    @property
    def erased(self) -> bool:
        """Whether it belonged to another patient, whose erasure has emptied every version."""
        return all(one.withdrawn for one in self.versions)

    @property
    def version(self) -> int:
        return len(self.versions)

    @property
    def corrected(self) -> frozenset[str] | None:
        return self.versions[-1].corrected

    @property
    def is_vouched_for(self) -> bool:
        """Whether a person who could read its free text has labelled it, so that its labels cover that text."""
        latest = self.versions[-1]
        return latest.corrected is not None and not (latest.review and latest.review.labelled_blind)

    @property
    def chosen(self) -> frozenset[str]:
        """The categories that a person last gave this version or an earlier one."""
        return self.carried if self.corrected is None else self.corrected

    @property
    def unlabelled(self) -> bool:
        """Free text that no clinician has labelled, which counts as holding every category."""
        return self.kind == "note" and not self.is_vouched_for

    @property
    def names(self) -> list[str]:
        return names_of(self.type, self.key, self.url, self.identifiers)


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(RecordMetadata).decode
