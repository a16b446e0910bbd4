"""Prepares a write before any lock is taken: checks each submission, and makes the new versions."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Literal

from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.digests import digest_of
from ehr.fhir.references import TooDeep
from ehr.fhir.status import is_void
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES, kinds_of
from ehr.gate.access import ChartAccess
from ehr.gate.changes.identities import changed_identity
from ehr.gate.filters import within_filters
from ehr.gate.stays import trust
from ehr.gate.store import shredding
from ehr.gate.store.charts import revision_of
from ehr.gate.store.records import NewBody, RecordStore, Stored
from ehr.gate.store.remnants import Move
from ehr.metadata.amounts import unreadable_amount
from ehr.metadata.extraction import Extractor
from ehr.metadata.ids import record_id
from ehr.metadata.records import RecordMetadata, Version
from ehr.metadata.sizes import LONGEST_NOTE, too_long
from ehr.metadata.submissions import Conflict, Fault, InvalidRecord, Submission
from ehr.provisions.limits import oversize
from ehr.redaction import Unrestorable
from policies.engine import links
from policies.ledger import Chain

LARGEST_RESOURCE = 48 * 2**20
MOST_VERSIONS = 10_000

KEPT_BY_A_RETIRED_CHART = ("Patient", "Consent")
RETIRED = "this chart has been merged into another, which now takes the patient's records"

Outcome = Literal["created", "updated", "unchanged", "withdrawn"]


class Edit:
    """Changes to the records of one owner, from one revision. Nothing is stored until it is published."""

    def __init__(self, chain: Chain, extractor: Extractor, batch: int, *, new: bool = False) -> None:
        self.chain, self.store, self.extractor, self._batch = chain, RecordStore(chain.keys), extractor, batch
        # Read before any record: if they change in between, the edit is found stale and is redone.
        self.revision = 0 if new else revision_of(chain.name)
        self.before: dict[str, RecordMetadata] = {}  # the stored records that have been fetched
        self.records: dict[str, RecordMetadata] = {}  # the same as the write leaves them, and the new ones
        self.is_whole = not self.revision  # whether that is all of them
        self.outcomes: Counter[Outcome] = Counter()
        self.ids: list[str] = []  # the record id of each submission, in order
        self.written: dict[str, Submission | None] = {}  # the records that the actor changes, not those that follow
        self.contents: dict[str, Resource] = {}  # their content, including what their author was not shown
        self._arriving: dict[str, str] = {}  # from Type/key to Type/id
        self.bodies: list[NewBody] = []
        self.answered: RecordMetadata | None = None  # what the actor must be able to read, for an act that answers it
        self.peers: Mapping[str, Edit] = {}  # the edits of the other owners in this write
        self.copied: set[str] = set()  # of the written records, those that the actor has no need to see
        self.moves: list[Move] = []  # the records that move away and leave their history here
        self.deleted_elsewhere: list[str] = []  # left in a merge, and do not come back because they were deleted since
        self._revised_from: dict[tuple[str, int], bytes] = {}  # bodies by id and version, so that none is read twice
        self.copied_history: dict[str, str] = {}  # the original of each withdrawn record that is copied in
        self.reidentified: list[Fault] = []  # Patients that now describe someone quite different
        self.catches_up = False  # whether prescriptions and referrals that have ended are to be marked so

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
        ids = [self.id_of(submission) for submission in submissions]
        self.ids += ids
        self.fetch([*ids, self.chain.name])
        if any(one.record for one in submissions):
            named = zip(submissions, ids, strict=True)
            self._arriving = {f"{one.type}/{one.key}": f"{one.type}/{id_}" for one, id_ in named}
        # Versions of one record are stored oldest first, whatever their order in the file.
        pairs = sorted(zip(ids, submissions, strict=True), key=lambda pair: self._order(pair[1]))
        if faults := [Fault(one, reason) for id_, one in pairs if (reason := self._take(id_, one))]:
            raise InvalidRecord(*faults)

    def content(self, metadata: RecordMetadata) -> Resource:
        """The unredacted content of a stored record's latest version."""
        resource: Resource = decode(self.body_of(metadata))
        return resource

    def revised(self, submission: Submission) -> int | None:
        """When its source last changed it, if the source says."""
        return self.extractor.revised(submission.resource) if submission.as_of is None else submission.as_of

    def _order(self, submission: Submission) -> float:
        return self.revised(submission) or (inf if submission.withdrawn else 0)

    def is_late(self, submission: Submission, stored: RecordMetadata) -> bool:
        """Whether the source has said something newer of the record."""
        revised = self.revised(submission)
        return revised is not None and stored.revised is not None and revised < stored.revised

    def id_of(self, submission: Submission) -> str:
        if submission.record:
            return submission.record
        if submission.type == "Patient":
            return self.chain.name
        return record_id(self.store.keys, submission.source, submission.type, submission.key)

    def _take(self, id_: str, submission: Submission) -> str | None:
        """Returns the reason if it can't be stored."""
        earlier = self.records.get(id_)
        if reason := self._check(id_, submission, earlier):
            return reason
        try:
            if submission.withdrawn:
                return self._take_withdrawal(id_, submission)
            return self._take_content(id_, submission, earlier)
        except (TooDeep, RecursionError):
            return TooDeep.reason
        except Unrestorable:
            return Unrestorable.reason

    def _check(self, id_: str, submission: Submission, earlier: RecordMetadata | None) -> str | None:
        if submission.type not in (CHART_TYPES if self.is_chart else DIRECTORY_TYPES):
            return "no record of that type belongs here"
        if not self._is_within_scopes(submission, earlier):
            self.chain.refuse("write", "outside the token's scopes", kinds=kinds_of([submission.type]))
        if self._is_retired and submission.type not in KEPT_BY_A_RETIRED_CHART:
            return RETIRED
        if submission.withdrawn and (submission.type == "Patient" or not self.is_chart):
            return "it can't be withdrawn, since other records depend on it"
        if submission.withdrawn and submission.type == "Consent" and not submission.imported:
            return "a Consent is withdrawn by saving it with the status inactive"
        if submission.record:
            self.shown(submission.type, id_, or_withdrawn=submission.withdrawn)
            if id_ in self.written:
                return "one write changes a record once"
        if submission.type == "Patient" and not earlier and shredding.was_erased(submission.source, submission.key):
            return shredding.ERASED
        if earlier and submission.after not in (None, earlier.version):
            raise Conflict(Fault(submission, "someone else has changed the record in the meantime"))
        return None

    def _is_within_scopes(self, submission: Submission, earlier: RecordMetadata | None) -> bool:
        """A granular scope must cover the record both as its writer saw it and as they leave it."""
        actor, letter = self.chain.actor, "d" if submission.withdrawn else "u" if submission.record else "c"
        if not actor.filters_on(submission.type, letter):
            return actor.may(submission.type, letter)
        before = self._access.redact([self.store.at_version(earlier)]) if earlier else ()
        after = [] if submission.withdrawn else [submission.resource]
        return all(within_filters(actor, one, letter) for one in (*before, *after))

    def _take_content(self, id_: str, submission: Submission, earlier: RecordMetadata | None) -> str | None:
        whole, is_new = submission, False
        if earlier and submission.revise and not earlier.erased:
            if (revised := self._revised(submission, earlier)) is None:
                self.outcomes["unchanged"] += 1
                return None
            whole = revised
        if self.is_chart and (reason := self.extractor.misdated(whole.resource)):
            return reason
        if reason := unreadable_amount(whole.resource):
            return reason
        identity = None
        if earlier and submission.record:
            whole, is_new = self.amended(submission, earlier)
        elif earlier and earlier.person:
            identity = changed_identity(earlier, submission, whole.resource)
            whole = dataclasses.replace(whole, key=earlier.key)  # by which the chart's records cite it
        body, digest = encode(whole.resource), digest_of(whole.resource)
        if len(body) > LARGEST_RESOURCE:
            return f"it is larger than {LARGEST_RESOURCE >> 20} MB"
        if earlier and not is_new and self._adds_nothing(submission, digest, earlier):
            self._leave(submission, earlier)
            return None
        if earlier and earlier.version >= MOST_VERSIONS:
            return f"the record has {MOST_VERSIONS} versions already"
        if submission.type == "Consent" and (reason := oversize(whole.resource, len(body))):
            return reason
        if len(body) > LONGEST_NOTE and (reason := self._too_long(whole, earlier)):
            return reason
        self.add_version(id_, whole, body, digest)
        self.written[id_], self.contents[id_] = submission, whole.resource
        self.reidentified += [identity] if identity else []
        return None

    def _take_withdrawal(self, id_: str, submission: Submission) -> str | None:
        """A deletion with content is stored even for an unknown record, so that a late message can't create it."""
        counted = self.outcomes.copy()
        if id_ not in self.records and submission.resource.keys() - {"resourceType", "id"}:
            if reason := self._take_content(id_, submission, None):
                return reason
            self.outcomes = counted
        if (earlier := self.records.get(id_)) is None:
            self.outcomes["unchanged"] += 1
        elif earlier.withdrawn or self.is_late(submission, earlier):
            self._leave(submission, earlier)
        else:
            self.withdraw(id_, submission)
        return None

    def _leave(self, submission: Submission, record: RecordMetadata) -> None:
        """Counts the record as unchanged, and notes the submission's time so that nothing older can undo it."""
        if submission.as_of is not None and (record.revised or 0) < submission.as_of:
            self.records[record.id] = replace(record, revised=submission.as_of)
        self.outcomes["unchanged"] += 1

    def _revised(self, submission: Submission, earlier: RecordMetadata) -> Submission | None:
        assert submission.revise
        if self.is_late(submission, earlier):
            return None
        body = self._revised_from[earlier.id, earlier.version] = self.body_of(earlier)
        if (resource := submission.revise(decode(body))) is None:
            return None
        neighbours = {link.key: link.means for link in earlier.links} | dict(submission.neighbours)
        url = submission.url or earlier.url  # other records may cite it so
        return dataclasses.replace(submission, resource=resource, neighbours=neighbours, url=url)

    def withdraw(self, id_: str, submission: Submission | None = None) -> None:
        """Takes a record out of the chart. With no submission it is a step of an act that shows the actor nothing."""
        imported = submission is not None and submission.imported
        self._repeat(id_, withdrawn=True, imported=imported)
        if submission is None:
            self.copied.add(id_)
        elif imported and (revised := self.revised(submission)) is not None:
            self.records[id_] = replace(self.records[id_], revised=revised)
        self.written[id_] = submission
        self.outcomes["withdrawn"] += 1

    def restore(self, id_: str) -> None:
        """Puts a withdrawn record back as it was."""
        self._repeat(id_, withdrawn=False, imported=True)
        self.written[id_] = None
        self.copied.add(id_)

    def _repeat(self, id_: str, *, withdrawn: bool, imported: bool) -> None:
        record, time = self.records[id_], self.chain.context.time
        body = self.body_of(record)
        version = replace(
            record.versions[-1], saved=time, by=self.chain.actor.id, imported=imported, withdrawn=withdrawn
        )
        self.append(replace(record, void=withdrawn or is_void(decode(body))), [(version, body)])

    def append(self, record: RecordMetadata, versions: Iterable[tuple[Version, bytes]]) -> None:
        """Stores the metadata with these versions added, each with its content as it is."""
        for version, body in versions:
            record = replace(record, versions=(*record.versions, replace(version, batch=self._batch)))
            self.bodies.append(self.store.seal_body(record, body))
        self.records[record.id] = record

    def body_of(self, record: RecordMetadata) -> bytes:
        """The content of the metadata's last version, which this very write may have made."""
        if body := self._revised_from.get((record.id, record.version)):
            return body
        if record.versions[-1].batch != self._batch:
            return self.store.content(self.store.at_version(record))
        made = next(one for one in reversed(self.bodies) if (one.record, one.version) == (record.id, record.version))
        return self.store.content(Stored(record, made.sealed))

    @cached_property
    def _is_retired(self) -> bool:
        return links.merged_into(self.chain.context.relationships) is not None

    def _too_long(self, submission: Submission, earlier: RecordMetadata | None) -> str | None:
        """An import keeps whatever another system held, and such a record can still be corrected."""
        if submission.imported or not (reason := too_long(submission.resource)):
            return None
        was_so = earlier and too_long(self.content(earlier))
        return None if was_so else reason

    def add_version(self, id_: str, submission: Submission, body: bytes, digest: bytes) -> None:
        earlier, time, actor = self.records.get(id_), self.chain.context.time, self.chain.actor.id
        version = Version(
            digest, time, actor, submission.imported, self._batch, submission.labels, home=submission.home
        )
        if submission.type in ("Encounter", "CareTeam") and trust.is_trusted(self.chain, imported=submission.imported):
            version = replace(version, may_assign=True)
        metadata = self.extractor.metadata(id_, submission, version, earlier)
        self.records[id_] = metadata if submission.as_of is None else replace(metadata, revised=submission.as_of)
        self.bodies.append(self.store.seal_body(metadata, body))
        self.outcomes["updated" if earlier and not earlier.withdrawn else "created"] += 1

    @cached_property
    def _access(self) -> ChartAccess:
        return ChartAccess(self.chain, "read", self.store)

    def shown(self, name: str, id_: str, *, or_withdrawn: bool = False) -> RecordMetadata:
        """Nobody changes what they can't see, nor learns from a conflict that it is there."""
        self.fetch([id_])
        metadata = self.before.get(id_)
        judged = replace(metadata, shadowed=False) if metadata and metadata.withdrawn and or_withdrawn else metadata
        if metadata is None or judged is None or metadata.type != name or not self._access.shows(judged):
            self.chain.refuse("write", "no such record, or it is withheld", kinds=kinds_of([name]))
        return metadata

    def amended(self, submission: Submission, earlier: RecordMetadata) -> tuple[Submission, bool]:
        """Returns the submission with its hidden fields restored, and whether its author changed their copy.

        A changed copy always makes a new version, because the answer "unchanged" would confirm a guessed hidden value.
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
        imported = [None if version.withdrawn else version.digest for version in earlier.versions if version.imported]
        if digest in (imported if submission.repeated else imported[-1:]):
            return True
        if submission.revise and not earlier.withdrawn and digest == earlier.versions[-1].digest:
            return True
        return self.is_late(submission, earlier) or (submission.derived and not earlier.derived)
