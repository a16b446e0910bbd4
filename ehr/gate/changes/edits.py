"""Working out a write, before any lock is taken: which submissions can be stored, and which are new versions."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.digests import digest_of
from ehr.fhir.references import TooDeep
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES, kinds_of
from ehr.gate.access import ChartAccess
from ehr.gate.store import shredding
from ehr.gate.store.charts import revision_of
from ehr.gate.store.records import NewBody, RecordStore
from ehr.metadata.amounts import unreadable_amount
from ehr.metadata.extraction import Extractor
from ehr.metadata.ids import record_id
from ehr.metadata.people import differences, person_of
from ehr.metadata.records import Person, RecordMetadata, Version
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

    def __init__(self, chain: Chain, extractor: Extractor, batch: int) -> None:
        self.chain, self.store, self.extractor, self._batch = chain, RecordStore(chain.keys), extractor, batch
        # Read before any record: if they change in between, the edit is found stale and is redone.
        self.revision = revision_of(chain.name)
        self.before: dict[str, RecordMetadata] = {}  # the stored records that have been fetched
        self.records: dict[str, RecordMetadata] = {}  # the same as the write leaves them, and the new ones
        self.is_whole = not self.revision  # whether that is all of them
        self.outcomes: Counter[Outcome] = Counter()
        self.ids: list[str] = []  # of the submissions, in their order
        self.written: dict[str, Submission | None] = {}  # the records that the actor changes, not those that follow
        self.contents: dict[str, Resource] = {}  # of those records, with whatever their author was not shown
        self._arriving: dict[str, str] = {}  # from Type/key to Type/id
        self.bodies: list[NewBody] = []
        self.answered: RecordMetadata | None = None  # what the actor must be able to read, for an act that answers it

    @property
    def is_chart(self) -> bool:
        return self.chain.name != ORGANISATION

    def fetch(self, ids: Iterable[str] = (), types: Collection[str] = ()) -> None:
        if not self.is_whole:
            found = self.store.by_id({*ids} - self.before.keys()) | self.store.by_type(types)
            self.know({id_: record.metadata for id_, record in found.items()})

    def fetch_all(self) -> None:
        if not self.is_whole:
            self.know({id_: record.metadata for id_, record in self.store.by_type(None).items()})
            self.is_whole = True

    def know(self, stored: Mapping[str, RecordMetadata]) -> None:
        self.before, self.records = {**stored, **self.before}, {**stored, **self.records}

    def take(self, submissions: Sequence[Submission]) -> None:
        """Raises `InvalidRecord` with every submission that can't be stored."""
        ids = [self._id_of(submission) for submission in submissions]
        self.ids += ids
        self.fetch([*ids, self.chain.name])
        if any(one.record for one in submissions):
            named = zip(submissions, ids, strict=True)
            self._arriving = {f"{one.type}/{one.key}": f"{one.type}/{id_}" for one, id_ in named}
        # Versions of one record are stored oldest first, whatever their order in the file.
        pairs = sorted(zip(ids, submissions, strict=True), key=lambda p: self.extractor.revised(p[1].resource) or 0)
        if faults := [Fault(one, reason) for id_, one in pairs if (reason := self._take(id_, one))]:
            raise InvalidRecord(*faults)

    def content(self, metadata: RecordMetadata) -> Resource:
        """Of a stored record's latest version, whole."""
        resource: Resource = decode(self.store.content(self.store.at_version(metadata)))
        return resource

    def _id_of(self, submission: Submission) -> str:
        if submission.record:
            return submission.record
        if submission.type == "Patient":
            return self.chain.name
        return record_id(self.store.keys, submission.source, submission.type, submission.key)

    def _take(self, id_: str, submission: Submission) -> str | None:
        """Returns the reason if it can't be stored."""
        earlier = self.records.get(id_)
        if submission.type not in (CHART_TYPES if self.is_chart else DIRECTORY_TYPES):
            return "no record of that type belongs here"
        if not self.chain.actor.may(submission.type, "u" if submission.record else "c"):
            self.chain.refuse("write", "outside the token's scopes", kinds=kinds_of([submission.type]))
        if self.is_chart and (reason := self.extractor.misdated(submission.resource)):
            return reason
        if reason := unreadable_amount(submission.resource):
            return reason
        if submission.record:
            self.shown(submission.type, id_)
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
            self.add_version(id_, whole, body, digest)
        except (TooDeep, RecursionError):
            return TooDeep.reason
        except Unrestorable:
            return Unrestorable.reason
        self.written[id_], self.contents[id_] = submission, whole.resource
        return None

    def _too_long(self, submission: Submission, earlier: RecordMetadata | None) -> str | None:
        """An import keeps whatever another system held, and such a record can still be corrected."""
        if submission.imported or not (reason := too_long(submission.resource)):
            return None
        was_so = earlier and too_long(self.content(earlier))
        return None if was_so else reason

    def add_version(self, id_: str, submission: Submission, body: bytes, digest: bytes) -> None:
        earlier, time, actor = self.records.get(id_), self.chain.context.time, self.chain.actor.id
        version = Version(digest, time, actor, submission.imported, self._batch, submission.labels)
        self.records[id_] = metadata = self.extractor.metadata(id_, submission, version, earlier)
        self.bodies.append(self.store.seal_body(metadata, body))
        self.outcomes["updated" if earlier else "created"] += 1

    @cached_property
    def _access(self) -> ChartAccess:
        return ChartAccess(self.chain, "read", self.store)

    def shown(self, name: str, id_: str) -> RecordMetadata:
        """Nobody changes what they can't see, nor learns from a conflict that it is there."""
        self.fetch([id_])
        metadata = self.before.get(id_)
        if metadata is None or metadata.type != name or not self._access.shows(metadata):
            self.chain.refuse("write", "no such record, or it is withheld", kinds=kinds_of([name]))
        return metadata

    def _amended(self, submission: Submission, earlier: RecordMetadata) -> tuple[Submission, bool]:
        """With what its author was not shown put back, and whether they changed their copy.

        If they did it is a new version, though it be the same: "unchanged" would confirm a guess at a hidden value.
        """
        if earlier.type == "Consent":  # superseded whole, never edited
            return submission, False
        restored = self._access.restore(self.store.at_version(earlier), submission.resource)
        neighbours = {link.key: link.means for link in earlier.links}
        # The record stays in its source, where one that arrives with it is known by its id alone.
        neighbours |= {url: self._arriving.get(name, name) for url, name in submission.neighbours.items()}
        whole = dataclasses.replace(submission, resource=restored or self.content(earlier), neighbours=neighbours)
        return whole, restored is not None

    def _adds_nothing(self, submission: Submission, digest: bytes, earlier: RecordMetadata) -> bool:
        if not submission.imported:
            return digest == earlier.versions[-1].digest and submission.labels in (None, earlier.corrected)
        # Only imported versions count, so that the same file again undoes no correction made since.
        imported = [version.digest for version in earlier.versions if version.imported]
        if digest in (imported if submission.repeated else imported[-1:]):
            return True
        revised = self.extractor.revised(submission.resource)
        is_older = revised is not None and earlier.revised is not None and revised < earlier.revised
        return is_older or (submission.derived and not earlier.derived)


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
