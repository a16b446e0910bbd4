"""Reading only what a page shows. The reader sorts and counts by headings, and opens the records that they choose."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from ehr.fhir.codec import Resource
from ehr.fhir.types import CHART_TYPES, KINDS_OF
from ehr.filing.facts import Facts
from ehr.filing.gists import Gist
from ehr.gate import vault
from ehr.gate.reading import admitted_to_read
from ehr.gate.release import Release, kinds_of, log_release, release
from ehr.gate.sight import Sight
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
    gist: Gist | None  # None if the record must be opened to tell that and the time


class _Changed(Exception):
    pass


class Shelf:
    """The records of some types that the reader may see. Any other is in no answer, as if it did not exist."""

    def __init__(self, sight: Sight, types: Collection[str] | None) -> None:
        self._sight, self._types = sight, CHART_TYPES if types is None else CHART_TYPES & {*types}
        self._visible: dict[str, dict[str, Facts]] = {}  # by type and id
        self._opened: dict[str, tuple[Facts, Resource]] = {}
        self.readable = frozenset(name for name, kinds in KINDS_OF.items() if kinds & sight.verdicts.kinds)
        self.types = self._types & self.readable

    def headings(self, types: Collection[str]) -> list[Heading]:
        """In order of id."""
        told = self._sight.verdicts.fields >= _FOR_GISTS
        return [
            Heading(one.id, one.type, _time(one), one.gist) if told else Heading(one.id, one.type, None, None)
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
        wanted, sight = list(wanted), self._sight
        self._list({name for name, _ in wanted})
        found = [facts for name, id_ in wanted if (facts := self._visible.get(name, {}).get(id_))]
        if closed := {facts.id: facts for facts in found if facts.id not in self._opened}:
            stored = vault.by_id(sight.chain.keys, closed, bodies=True)
            if {id_: record.facts for id_, record in stored.items()} != closed:
                raise _Changed
            sight.follow(closed.values())
            for id_, facts in closed.items():
                self._opened[id_] = facts, sight.show(facts, vault.open_body(sight.chain.keys, stored[id_]))
        return [self._opened[facts.id][1] for facts in found]

    def _of(self, types: Collection[str]) -> list[Facts]:
        self._list(types)
        return [facts for name in set(types) for facts in self._visible.get(name, {}).values()]

    def _list(self, types: Collection[str]) -> None:
        """Decides on each record of these types, by its facts. No content is fetched."""
        if not (new := self.types.intersection(types) - self._visible.keys()):
            return
        # The Patient holds the national ids that are masked in every other record.
        stored = vault.by_type(self._sight.chain.keys, new if self._visible else new | {"Patient"})
        self._sight.know(record.facts for record in stored.values())
        visible: dict[str, dict[str, Facts]] = defaultdict(dict)
        for id_, record in stored.items():
            if self._sight.shows(record.facts):
                visible[record.facts.type][id_] = record.facts
        self._visible |= {name: visible[name] for name in new}


def browse(
    actor: Actor, patient: str, types: Collection[str] | None, look: Callable[[Shelf], _T]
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
        shelf = Shelf(admitted_to_read(early, "search", kinds, details), types)
        ahead = shelf, look(shelf)
    with ledger.transaction(actor, patient) as chains:
        sight = admitted_to_read(chains[patient], "search", kinds, details)
        if ahead is None or _grounds(early) != _grounds(sight.chain) or revision != vault.revision(patient):
            shelf = Shelf(sight, types)
            ahead = shelf, look(shelf)
        shelf, seen = ahead
        opened = [one for _, one in sorted(shelf._opened.items())]
        log_release(sight, "search", kinds, details, (facts for facts, _ in opened))
    return release(sight, [resource for _, resource in opened], len(opened)), seen


def _grounds(chain: Chain) -> object:
    """All that a decision rests on, but for the records."""
    return chain.situation.policy_version, chain.situation.request("read", chain.purpose("read")), chain.sealed_terms


def _time(facts: Facts) -> int | None:
    return next((time for time in facts.dates or () if time is not None), None)
