"""A query's only way to a chart. It gives out redacted records alone, and notes each, for `gate.read` to log."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from django.utils.timezone import get_default_timezone
from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource, decode
from ehr.fhir.search import Position
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES, KINDS_OF
from ehr.gate.access import ChartAccess, DirectoryAccess
from ehr.gate.notes.documents import Content, Document, may_review
from ehr.gate.notes.versions import for_earlier_version
from ehr.gate.rendering import ReleasedRecord, Renderer
from ehr.gate.store.charts import revision_of
from ehr.gate.store.directory import Directory
from ehr.gate.store.link_index import LinkIndex
from ehr.gate.store.records import RecordStore, Stored
from ehr.gate.store.shards import Shard
from ehr.gate.views import View
from ehr.metadata.columns import KIND
from ehr.metadata.extraction import Extractor
from ehr.metadata.neighbours import TooMany, identified_by
from ehr.metadata.notes import review_of
from ehr.metadata.records import RecordMetadata
from ehr.metadata.reviews import NoteReview
from ehr.metadata.submissions import Submission
from ehr.models.value_sets import vocabulary, vocabulary_edition
from policies.engine.terms import Action, Kind
from policies.ledger import Chain
from privacy.models import organisation_keys


class ChartReader:
    def __init__(
        self, chain: Chain, action: Action, *, marked: bool = False, earlier: "ChartReader | None" = None
    ) -> None:
        """`earlier` read this chart for the same query, before a write or a change of the rules overtook it."""
        self.permissions = chain.keyless()
        self.released: dict[str, int] = {}  # the version of each record that has been given out
        self.details: dict[str, object] = {}  # for the event, beside those of the query
        self._store, self._action, self._marked = RecordStore(chain.keys), action, marked
        self._access = DirectoryAccess(self._store) if chain.name == ORGANISATION else self.access
        self._renderer = Renderer(self._store, self._access, chain.actor, marked=marked)
        self._seq, self._earlier, self._derived = chain.head.seq, earlier, list[View | LinkIndex]()

    @staticmethod
    def fetch_ahead(charts: Collection["ChartReader"], types: Collection[str]) -> None:
        """The Patient, and the metadata of these types, for many charts at once."""
        RecordStore.fetch_ahead([chart._store for chart in charts], types, bodies=False)

    @cached_property
    def access(self) -> ChartAccess:
        """For judging a record by its metadata."""
        return ChartAccess(self.permissions, self._action, self._store)

    def readable(self, types: Collection[str] | None = None) -> list[str]:
        """Those of the types, or of all, of which the rules and the token's scopes let the reader see any record."""
        held = DIRECTORY_TYPES if self._store.owner == ORGANISATION else CHART_TYPES
        names = [name for name in (held if types is None else held.intersection(types)) if self._in_scope(name)]
        if held is CHART_TYPES:
            kinds = self.access.verdicts.kinds
            return [name for name in names if not kinds.isdisjoint(KINDS_OF[name])]
        return names

    def metadata(self, types: Collection[str]) -> dict[str, RecordMetadata]:
        """Of hidden records too. It is for deciding what to open, and must not be in an answer."""
        return {id_: record.metadata for id_, record in self._store.by_type(types).items()}

    def metadata_of(self, id_: str) -> RecordMetadata | None:
        """Likewise."""
        return next((record.metadata for record in self._store.by_id([id_]).values()), None)

    def open(
        self, ids: Collection[str], *, types: Collection[str] | None = None, judged_as: Kind | None = None
    ) -> list[ReleasedRecord]:
        """Those of the records, in their order, that the reader may see and that have one of the types."""
        stored = [one for one in self._access.fetch(ids, bodies=True) if types is None or one.metadata.type in types]
        if judged_as:
            stored = [Stored(replace(metadata, kind=judged_as), body) for metadata, body in stored]
        return self._give(self._renderer.render(self._access.visible(stored)))

    def open_all(self, types: Collection[str]) -> list[ReleasedRecord]:
        """In order of id, and without a view: for a chart that is read once, as in an export."""
        stored = self._store.by_type(self.readable(types), bodies=True)
        return self._give(self._renderer.render(self._access.visible(stored[id_] for id_ in sorted(stored))))

    def peek_at_patient(self, only: Collection[str] | None = None) -> Resource | None:
        """The redacted Patient, to match and sort by. It is not given out, so it must not be in an answer."""
        stored = self._access.fetch([self._store.owner], bodies=True) if self.readable(["Patient"]) else []
        return next(self.access.redact(self.access.visible(stored), only), None)

    def open_version(self, name: str, id_: str, number: int | None) -> tuple[ReleasedRecord, RecordMetadata] | None:
        """With the latest metadata. An earlier version is shown only if the latest is."""
        visible = self._access.visible(self._access.fetch([id_], bodies=True))
        if not visible or (latest := visible[0].metadata).type != name:
            return None
        if number is not None and number != latest.version:
            visible = self._access.visible(
                [self._earlier_version(latest, number)] if 0 < number < latest.version else []
            )
        return next(((record, latest) for record in self._give(self._renderer.render(visible))), None)

    def open_for_review(self, document: Document) -> tuple[ReleasedRecord, Content] | None:
        """None unless the reader may review it. The texts are not masked, so they must pass through `as_shown`."""
        if not (self.permissions.can("read-for-review") and may_review(self.access, document)):
            return None
        stored = self.access.fetch([one.id for one in document.members], bodies=True)
        if tuple(one.metadata for one in stored) != document.members:
            raise KeyError("a write has overtaken the read")  # which is then made again under the lock
        bodies = {one.metadata.id: self._store.content(one) for one in stored}
        given = self._give(self._renderer.render(stored))
        return (
            (given[0], Content.of(document, lambda one: decode(bodies[one.id]))) if len(given) == len(stored) else None
        )

    def withdrawn(self, records: Iterable[RecordMetadata]) -> list[RecordMetadata]:
        """Those of the records that have left the chart, and that the reader would see if they had not."""
        gone = (one for one in records if one.withdrawn and self._in_scope(one.type))
        gone = (one for one in gone if not self.permissions.actor.filters_on(one.type, "rs"))
        return [one for one in gone if self.access.shows(replace(one, shadowed=False))]

    def open_withdrawn(self, latest: RecordMetadata, number: int) -> list[ReleasedRecord]:
        """An earlier version of such a record. It may be another patient's, so only the hospital's staff get it."""
        if "staff" not in self.permissions.context.ties or not self.withdrawn([latest]):
            return []
        metadata, body = self._earlier_version(latest, number)
        return self._give(self._renderer.render(self._access.visible([Stored(metadata, body)])))

    @cached_property
    def view(self) -> View:
        """It lists, counts and searches the visible records. `open_listed` gives them out."""
        earlier = self._earlier
        resumable = earlier and "view" in vars(earlier) and earlier._renderer.fingerprint == self._renderer.fingerprint
        view = (
            earlier.view.resume(self._renderer)
            if earlier and resumable
            else View(self._store, self._renderer, self._seq)
        )
        self._derived.append(view)
        return view

    def open_listed(self, wanted: Sequence[Position]) -> list[ReleasedRecord]:
        """Records that the view has listed, from its blocks where it has them."""
        found = self.view.open(wanted)
        if rest := [one.id for one in wanted if one.id not in found]:
            found |= {one.id: one for one in self._renderer.release(rest)}
        return self._give(found[one.id] for one in wanted)

    def index_of(self, name: str, ids: Collection[str], columns: Collection[str]) -> Shard:
        """For a search among a few records of one type, which needs no view."""
        own = [one.metadata.id for one in self._access.fetch(ids, bodies=False) if one.metadata.type == name]
        rows, _ = self._renderer.index(dict.fromkeys(own, columns), render=False)
        return Shard(name).changed(columns, (), rows)

    def identified_by(self, values: Collection[str]) -> set[str] | None:
        """The ids of all records that may have one of these identifiers. None if they are very many."""
        self._derived.append(index := LinkIndex(self._store))
        try:
            return index.having(list(map(identified_by, values)))
        except TooMany:
            return None

    def open_cited(self, records: Iterable[ReleasedRecord], types: Collection[str]) -> list[ReleasedRecord]:
        """The directory's records of these types that the records cite, and what those cite in turn.

        This chart's event covers them, since one in the organisation's chain would put all charts' reads in one queue.
        """
        store, found, asked = RecordStore(organisation_keys(), keep=True), list[ReleasedRecord](), set[str]()
        renderer = Renderer(store, DirectoryAccess(store), self.permissions.actor, marked=self._marked)
        while cited := {one for record in records for one in record.cites} - asked:
            asked |= cited
            named = (one.partition("/") for one in cited)
            records = renderer.release([id_ for name, _, id_ in named if name in types and self._in_scope(name)])
            found += sorted(records, key=lambda record: record.id)
        return found

    def withheld_from(self, other: ChartAccess, types: Collection[str]) -> set[str]:
        """The ids of the records that this reader may see, and one with that access may not."""
        renderer, withheld = Renderer(self._store, other, other.permissions.actor, marked=False), set[str]()
        if renderer.fingerprint != self._renderer.fingerprint:
            self._derived.append(view := View(self._store, renderer, self._seq))
            self.view.prepare(types, [KIND])
            view.prepare(types, [KIND])
            for name in types:
                own, theirs = ([shard.ids for shard in one.shards(name)] for one in (self.view, view))
                # Most shards are the same in both views, and comparing lists is much quicker than making sets.
                only_own = set[str]().union(*(ids for ids in own if ids not in theirs))
                withheld |= only_own.difference(*(ids for ids in theirs if ids not in own))
        return withheld

    def shown_otherwise(self, ids: Collection[str], other: ChartAccess) -> set[str]:
        """Which of these visible records would be hidden, or would look different, with that access."""
        shared = other.visible(self.access.fetch(ids, bodies=True))
        pairs = zip(self.access.redact(shared), other.redact(shared), strict=True)
        return set(ids) - {own["id"] for own, theirs in pairs if own == theirs}

    def identity_for_comparison(self) -> Resource:
        """The Patient, unredacted, for the act "compare-household". Only the names of shared traits may be answered."""
        if not self.permissions.can("compare-household"):
            raise RuntimeError("only the comparison of households reads a Patient unredacted")
        identity: Resource = decode(
            self._store.content(self._store.by_id([self._store.owner], bodies=True)[self._store.owner])
        )
        return identity

    def seal_export(self, content: bytes, place: str) -> bytes:
        """Under the chart's key, so that an erasure ends it."""
        return self._store.cipher.seal(content, f"export/{place}")

    def open_export(self, sealed: bytes, place: str) -> bytes:
        return self._store.cipher.open(sealed, f"export/{place}")

    @property
    def revision(self) -> int:
        return revision_of(self._store.owner)

    @property
    def unsaved(self) -> list[View | LinkIndex]:
        return [one for one in self._derived if one.unsaved]

    def _give(self, records: Iterable[ReleasedRecord]) -> list[ReleasedRecord]:
        scoped = self.permissions.actor.scopes is not None
        given = [record for record in records if not scoped or self._in_scope(record.type)]
        self.released.update((record.id, record.version) for record in given)
        return given

    def _in_scope(self, name: str) -> bool:
        return self.permissions.actor.may(name, "rs")

    def _earlier_version(self, latest: RecordMetadata, number: int) -> Stored:
        """Judged as if it were in today's chart: with today's value sets, and today's links."""
        stored = self._store.at_version(replace(latest, versions=latest.versions[:number]))
        # The fullUrls of the bundle that it came in are gone, and most mean what the latest version's do.
        meanings = {link.key: link.means for link in latest.links}
        submission = Submission(decode(self._store.content(stored)), latest.key, latest.source, latest.url, meanings)
        extractor = Extractor(vocabulary(vocabulary_edition()), get_default_timezone())
        own = extractor.metadata(latest.id, submission, latest.versions[number - 1], None)
        own = replace(own, versions=latest.versions[:number], person=latest.person)
        self._derived.append(index := LinkIndex(self._store))
        _, chart = index.resolve({own.id: latest}, {own.id: own}, Directory().around(self._store.keys))
        resolved = chart[own.id]
        if review_of(latest) != NoteReview():
            now = decode(self._store.content(self._store.at_version(latest)))
            resolved = for_earlier_version(resolved, submission.resource, latest, now)
        return Stored(replace(resolved, categories=resolved.categories | latest.categories), stored.body)
