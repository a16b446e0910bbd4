"""Reading only what a page shows. The reader sorts and counts by headings, and opens the records that they choose."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from ehr.fhir.codec import Resource
from ehr.fhir.types import CHART_TYPES, KINDS_OF
from ehr.gate import vault
from ehr.gate.access import ChartAccess
from ehr.gate.reading import admitted_to_read
from ehr.gate.release import Release, kinds_of, log_release, release
from ehr.metadata.records import RecordMetadata
from ehr.metadata.summaries import ListSummary
from policies import ledger
from policies.actors import Actor
from policies.ledger import Chain, Refused

_T = TypeVar("_T")
# A gist is taken from the whole record, so it is for those who lack no element that it draws on.
_FOR_GISTS = frozenset({"unnamed", "notes"})


class Heading(NamedTuple):
    id: str
    type: str
    time: int | None  # when it happened
    summary: ListSummary | None  # None if the record must be opened to tell that and the time


class _Changed(Exception):
    pass


class LazyChart:
    """The records of some types that the reader may see. Any other is in no answer, as if it did not exist."""

    def __init__(self, access: ChartAccess, types: Collection[str] | None) -> None:
        self._sight, self._types = access, CHART_TYPES if types is None else CHART_TYPES & {*types}
        self._visible: dict[str, dict[str, RecordMetadata]] = {}  # by type and id
        self._opened: dict[str, tuple[RecordMetadata, Resource]] = {}
        self.readable = frozenset(name for name, kinds in KINDS_OF.items() if kinds & access.verdicts.kinds)
        self.types = self._types & self.readable

    def headings(self, types: Collection[str]) -> list[Heading]:
        """In order of id."""
        told = self._sight.verdicts.fields >= _FOR_GISTS
        return [
            Heading(one.id, one.type, _time(one), one.summary) if told else Heading(one.id, one.type, None, None)
            for one in sorted(self._of(types), key=lambda one: one.id)
        ]

    def citing(self, name: str, id_: str) -> list[Resource]:
        """Opens the records that refer to this one."""
        everything = self._of(self.types)
        if id_ not in self._visible.get(name, ()):
            return []
        citing = (one for one in everything if any(link.id == id_ for link in one.links))
        return self.open(sorted((one.type, one.id) for one in citing))

    def open(self, wanted: Iterable[tuple[str, str]]) -> list[Resource]:
        """Redacted copies, by type and id, in one statement. What is missing or withheld is left out."""
        wanted, access = list(wanted), self._sight
        self._list({name for name, _ in wanted})
        found = [metadata for name, id_ in wanted if (metadata := self._visible.get(name, {}).get(id_))]
        if closed := {metadata.id: metadata for metadata in found if metadata.id not in self._opened}:
            stored = vault.by_id(access.chain.keys, closed, bodies=True)
            if {id_: record.metadata for id_, record in stored.items()} != closed:
                raise _Changed
            access.follow(closed.values())
            for id_, metadata in closed.items():
                self._opened[id_] = metadata, access.show(metadata, vault.open_body(access.chain.keys, stored[id_]))
        return [self._opened[metadata.id][1] for metadata in found]

    def _of(self, types: Collection[str]) -> list[RecordMetadata]:
        self._list(types)
        return [metadata for name in set(types) for metadata in self._visible.get(name, {}).values()]

    def _list(self, types: Collection[str]) -> None:
        """Decides on each record of these types, by its facts. No content is fetched."""
        if not (new := self.types.intersection(types) - self._visible.keys()):
            return
        # The Patient holds the national ids that are masked in every other record.
        stored = vault.by_type(self._sight.chain.keys, new if self._visible else new | {"Patient"})
        self._sight.know(record.metadata for record in stored.values())
        visible: dict[str, dict[str, RecordMetadata]] = defaultdict(dict)
        for id_, record in stored.items():
            if self._sight.shows(record.metadata):
                visible[record.metadata.type][id_] = record.metadata
        self._visible |= {name: visible[name] for name in new}


def browse(
    actor: Actor, patient: str, types: Collection[str] | None, look: Callable[[LazyChart], _T]
) -> tuple[Release, _T]:
    """What `look` makes of the shelf, and the release of the records that it opened. Raises `Refused`.

    `look` first runs with no lock held, and again under the lock if the chart or the rules changed meanwhile. What it
    sees is not logged until it returns, so it must have no other effect, and must not keep the shelf.
    """
    kinds, details = kinds_of(types), {"types": None if types is None else sorted(types)}
    revision = vault.revision(patient) if patient.isalnum() else 0
    early, ahead = ledger.unlocked(actor, patient)[patient], None
    # A KeyError is of a record that came between two statements. Any that persists is raised under the lock.
    with suppress(Refused, _Changed, KeyError):
        shelf = LazyChart(admitted_to_read(early, "search", kinds, details), types)
        ahead = shelf, look(shelf)
    with ledger.transaction(actor, patient) as chains:
        access = admitted_to_read(chains[patient], "search", kinds, details)
        if ahead is None or _grounds(early) != _grounds(access.chain) or revision != vault.revision(patient):
            shelf = LazyChart(access, types)
            ahead = shelf, look(shelf)
        shelf, seen = ahead
        opened = [one for _, one in sorted(shelf._opened.items())]
        log_release(access, "search", kinds, details, (metadata for metadata, _ in opened))
    return release(access, [resource for _, resource in opened], len(opened)), seen


def _grounds(chain: Chain) -> object:
    """All that a decision rests on, but for the records."""
    return chain.context.policy_version, chain.context.request("read", chain.purpose("read")), chain.sealed_terms


def _time(metadata: RecordMetadata) -> int | None:
    return next((time for time in metadata.dates or () if time is not None), None)
