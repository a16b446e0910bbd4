"""Working out a write, before any lock is taken: which versions are new, and what follows for the rest of the chart."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.digests import digest_of
from ehr.fhir.references import TooDeep, target_of
from ehr.fhir.subjects import listed_references, owner_references
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.gate import index, shredding, vault
from ehr.gate.access import ChartAccess
from ehr.gate.consents import ConsentChanges
from ehr.gate.directory import Directory
from ehr.gate.release import kinds_of
from ehr.metadata.amounts import unreadable_amount
from ehr.metadata.extraction import Extractor
from ehr.metadata.labels.handling import drop_nopat
from ehr.metadata.people import differences, person_of
from ehr.metadata.records import Person, RecordMetadata, Version
from ehr.metadata.resolving import resolve_chart
from ehr.metadata.sizes import LONGEST_NOTE, too_long
from ehr.metadata.submissions import AnotherPerson, Conflict, Fault, InvalidRecord, Submission
from ehr.provisions.limits import oversize
from ehr.redaction import Unrestorable
from policies.ledger import Chain

LARGEST_RESOURCE = 48 * 2**20
MOST_VERSIONS = 10_000

Outcome = Literal["created", "updated", "unchanged"]


class Edit:
    """Changes to the records of one owner, from one revision. Nothing is stored until it is published."""

    def __init__(self, chain: Chain, reader: Extractor, batch: int) -> None:
        self.chain, self.keys, self._reader, self._batch = chain, chain.keys, reader, batch
        # Read before the records: if they change in between, the edit is found stale and is redone.
        self.revision = vault.revision(chain.name)
        self.before: dict[str, RecordMetadata] = vault.whole_chart(self.keys) if self.is_chart and self.revision else {}
        self.records = dict(self.before)
        self.outcomes: Counter[Outcome] = Counter()
        self.ids: list[str] = []  # of the submissions, in their order
        self.written: dict[str, Submission | None] = {}  # the records that the actor changes, not those that follow
        self._contents: dict[str, Resource] = {}  # of those records, with whatever their author was not shown
        self._arriving: dict[str, str] = {}  # from Type/key to Type/id
        self.bodies: list[vault.NewBody] = []
        self.changed: list[vault.NewMetadata] = []
        self._consents = ConsentChanges(chain)
        self.consents, self.doubts = self._consents.changes, self._consents.doubts
        self.proxy_ends = self._consents.proxy_ends
        self.answered: RecordMetadata | None = (
            None  # what the actor must be able to read, for an act that only answers it
        )

    @property
    def is_chart(self) -> bool:
        return self.chain.name != ORGANISATION

    def take(self, submissions: Sequence[Submission]) -> None:
        """Raises `InvalidRecord` with every submission that can't be stored."""
        self.ids = [self._id_of(submission) for submission in submissions]
        if any(one.record for one in submissions):
            named = zip(submissions, self.ids, strict=True)
            self._arriving = {f"{one.type}/{one.key}": f"{one.type}/{id_}" for one, id_ in named}
        if not self.is_chart:
            self.before = {id_: record.metadata for id_, record in vault.by_id(self.keys, self.ids).items()}
            self.records = dict(self.before)
        # Versions of one record are stored oldest first, whatever their order in the file.
        pairs = sorted(zip(self.ids, submissions, strict=True), key=lambda p: self._reader.revised(p[1].resource) or 0)
        faults = [Fault(one, reason) for id_, one in pairs if (reason := self._take(id_, one))]
        if faults:
            raise InvalidRecord(*faults)

    def correct(self, name: str, id_: str, categories: frozenset[str]) -> None:
        """Gives the latest version a clinician's labels."""
        *earlier, latest = self._shown(name, id_).versions
        self.records[id_] = replace(self.records[id_], versions=(*earlier, replace(latest, corrected=categories)))
        self.written[id_] = None

    def release(self, name: str, id_: str, after: int) -> None:
        """Stores version `after` again without its label NOPAT, so that the history shows who released it."""
        earlier = self._shown(name, id_)
        resource = decode(vault.open_version(self.keys, earlier, earlier.version))
        neighbours = {link.key: link.means for link in earlier.links}
        submission = Submission(resource, "", neighbours=neighbours, record=id_, labels=earlier.corrected)
        if earlier.version != after or not earlier.marks.nopat:
            raise Conflict(Fault(submission, "the record has changed, or has been released already"))
        drop_nopat(resource)
        self._add_version(id_, submission, encode(resource), digest_of(resource))
        self.written[id_] = None

    def reread(self, edition: int) -> None:
        """Marks every record again. All take the edition, or the log would show which of them hold a new code."""
        for id_, record in vault.by_type(self.keys, None, bodies=True).items():
            if id_ in self.records:
                marks = self._reader.marks(decode(vault.open_body(self.keys, record)))
                self.records[id_] = replace(self.records[id_], marks=marks, edition=edition)

    def finish(self, directory: Directory) -> None:
        if self.is_chart:
            self.records = resolve_chart(self.records, directory.around(self.keys))
            submissions = [(id_, one) for id_, one in self.written.items() if one]
            faults = [fault for id_, one in submissions for fault in self._faults(self.records[id_], one, directory)]
            if faults := faults or list(self._consents.overflowing(self.before)):
                raise InvalidRecord(*faults)
        self.changed = [
            vault.seal_metadata(self.keys, metadata)
            for id_, metadata in self.records.items()
            if metadata != self.before.get(id_)
        ]

    def index_entries(self) -> tuple[set[index.Entry], set[index.Entry]]:
        """Before and after."""
        if self.is_chart:
            return index.chart_entries(self.chain.name, self.before), index.chart_entries(self.chain.name, self.records)
        return index.directory_entries(self.before.values()), index.directory_entries(self.records.values())

    def _id_of(self, submission: Submission) -> str:
        if submission.record:
            return submission.record
        if submission.type == "Patient":
            return self.chain.name
        return vault.record_id(self.keys, submission.source, submission.type, submission.key)

    def _take(self, id_: str, submission: Submission) -> str | None:
        """Returns the reason if it can't be stored."""
        earlier = self.records.get(id_)
        if submission.type not in (CHART_TYPES if self.is_chart else DIRECTORY_TYPES):
            return "no record of that type belongs here"
        if self.is_chart and (reason := self._reader.misdated(submission.resource)):
            return reason
        if reason := unreadable_amount(submission.resource):
            return reason
        if submission.record:
            self._shown(submission.type, id_)
            if id_ in self.written:
                return "one write changes a record once"
        if submission.type == "Patient" and not earlier and shredding.was_erased(submission.source, submission.key):
            return shredding.ERASED
        if earlier and submission.after not in (None, earlier.version):
            raise Conflict(Fault(submission, "someone else has changed the record in the meantime"))
        if earlier and earlier.person and not submission.record:
            _check_same_person(earlier, earlier.person, submission)
        try:
            whole, is_new = self._amended(submission, earlier) if earlier and submission.record else (submission, False)
            body, digest = encode(whole.resource), digest_of(whole.resource)
            if len(body) > LARGEST_RESOURCE:
                return f"it is larger than {LARGEST_RESOURCE >> 20} MB"
            if earlier and not is_new and self._adds_nothing(submission, digest, earlier):
                self.outcomes["unchanged"] += 1
                return None
            if earlier and earlier.version >= MOST_VERSIONS:
                return f"the record has {MOST_VERSIONS} versions already"
            if submission.type == "Consent" and (reason := oversize(whole.resource, len(body))):
                return reason
            if len(body) > LONGEST_NOTE and (reason := self._too_long(whole, earlier)):
                return reason
            self._add_version(id_, whole, body, digest)
        except (TooDeep, RecursionError):
            return TooDeep.reason
        except Unrestorable:
            return Unrestorable.reason
        self.written[id_], self._contents[id_] = submission, whole.resource
        return None

    def _too_long(self, submission: Submission, earlier: RecordMetadata | None) -> str | None:
        """An import keeps whatever another system held, and such a record can still be corrected."""
        if submission.imported or not (reason := too_long(submission.resource)):
            return None
        was_so = earlier and too_long(decode(vault.open_version(self.keys, earlier, earlier.version)))
        return None if was_so else reason

    def _add_version(self, id_: str, submission: Submission, body: bytes, digest: bytes) -> None:
        earlier, time, actor = self.records.get(id_), self.chain.context.time, self.chain.actor.id
        version = Version(digest, time, actor, submission.imported, self._batch, submission.labels)
        self.records[id_] = metadata = self._reader.metadata(id_, submission, version, earlier)
        self.bodies.append(vault.seal_body(self.keys, metadata, body))
        self.outcomes["updated" if earlier else "created"] += 1

    @cached_property
    def _sight(self) -> ChartAccess:
        access = ChartAccess(self.chain, "read")
        access.know(self.before.values())
        return access

    def _shown(self, name: str, id_: str) -> RecordMetadata:
        """Nobody changes what they can't see, nor learns from a conflict that it is there."""
        metadata = self.before.get(id_)
        if metadata is None or metadata.type != name or not self._sight.shows(metadata):
            self.chain.refuse("write", "no such record, or it is withheld", kinds=kinds_of([name]))
        return metadata

    def _amended(self, submission: Submission, earlier: RecordMetadata) -> tuple[Submission, bool]:
        """With what its author was not shown put back, and whether they changed their copy.

        If they did it is a new version, though it be the same: "unchanged" would confirm a guess at a hidden value.
        """
        if earlier.type == "Consent":  # superseded whole, never edited
            return submission, False
        body = vault.open_version(self.keys, earlier, earlier.version)
        restored = self._sight.restore(earlier, body, submission.resource)
        neighbours = {link.key: link.means for link in earlier.links}
        # The record stays in its source, where one that arrives with it is known by its id alone.
        neighbours |= {url: self._arriving.get(name, name) for url, name in submission.neighbours.items()}
        whole = dataclasses.replace(submission, resource=restored or decode(body), neighbours=neighbours)
        return whole, restored is not None

    def _adds_nothing(self, submission: Submission, digest: bytes, earlier: RecordMetadata) -> bool:
        if not submission.imported:
            return digest == earlier.versions[-1].digest and submission.labels in (None, earlier.corrected)
        # Only imported versions count, so that the same file again undoes no correction made since.
        imported = [version.digest for version in earlier.versions if version.imported]
        if digest in (imported if submission.repeated else imported[-1:]):
            return True
        revised = self._reader.revised(submission.resource)
        is_older = revised is not None and earlier.revised is not None and revised < earlier.revised
        return is_older or (submission.derived and not earlier.derived)

    def _faults(self, metadata: RecordMetadata, submission: Submission, directory: Directory) -> Iterable[Fault]:
        content = self._contents[metadata.id]
        listed = [key for key in listed_references(content) if target_of(submission.meaning(key)).type == "Patient"]
        own = {link.key for link in metadata.links if link.found and link.id == self.chain.name}
        if not own.issuperset(owner_references(content) + listed):
            yield Fault(submission, "it is not about this patient")
        elif metadata.type == "Consent":
            yield from self._consents.add(metadata, submission, self.records[self.chain.name], directory)


def _check_same_person(stored: RecordMetadata, person: Person, arriving: Submission) -> None:
    other = person_of(arriving.resource, None)
    traits = differences(person, other)
    if len(traits) > 1 or (stored.source, stored.key) != (arriving.source, arriving.key):
        differ = " and ".join(traits) or "ids"
        reason = f"another person has this id already (the {differ} differ); import this one under another source"
        raise AnotherPerson(Fault(arriving, reason))
    if arriving.common_id and person.terms and person.terms.isdisjoint(other.terms):
        reason = "a stored patient has this id, and shares no name, birth date or identifier with it; name the source"
        raise AnotherPerson(Fault(arriving, reason))
