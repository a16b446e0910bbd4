"""What the gate hands out, and how it logs that."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from ehr.fhir.codec import Resource
from ehr.fhir.types import KINDS_OF
from ehr.gate.access import ChartAccess
from ehr.metadata.records import RecordMetadata
from policies.engine.terms import BREAK_GLASS, Kind
from policies.ledger import Details, Refused


@dataclass(frozen=True, slots=True)
class Saved:
    """When a version of a record was stored, and by which account."""

    version: int
    time: int
    by: str


@dataclass(frozen=True, slots=True)
class Release:
    """Redacted copies, which share nothing with what is stored. All but `resources` follows from the rules alone."""

    patient: str
    resources: Sequence[Resource]
    total: int  # of the records that the reader may see and that matched, on all pages
    more: bool
    kinds: frozenset[Kind]  # that the reader may see in this chart
    restricted: bool  # the reader must be told that a restriction applies
    emergency_until: int | None
    event: int  # the place in the patient's chain at which this was logged
    history: Sequence[Saved] = ()  # of a record that was read by its id
    cited: Sequence[Resource] = ()  # the directory's records that `resources` cite, if those were asked for

    @property
    def readable(self) -> frozenset[str]:
        """The resource types that the reader may see."""
        return frozenset(name for name, kinds in KINDS_OF.items() if not kinds.isdisjoint(self.kinds))


def kinds_of(types: Collection[str] | None) -> frozenset[Kind]:
    return frozenset().union(*(KINDS_OF.get(name, ()) for name in (KINDS_OF if types is None else types)))


def must_be_told(access: ChartAccess) -> bool:
    role = access.chain.context.role
    return role is not None and role.clinical and access.verdicts.restricted


def refuse(access: ChartAccess, act: str, reason: str, kinds: Collection[Kind], details: Details) -> NoReturn:
    refusal = Refused(reason if access.chain.exists else "no such patient", access.chain.name, act, kinds, details)
    refusal.restricted = access.chain.exists and must_be_told(access)
    raise refusal


def log_release(
    access: ChartAccess, act: str, kinds: Collection[Kind], details: Details, released: Iterable[RecordMetadata]
) -> None:
    versions = " ".join(sorted(f"{metadata.id}/{metadata.version}" for metadata in released))
    access.chain.record(act, details=details, kinds=kinds, verdicts=access.verdicts, released=versions.encode())


def release(
    access: ChartAccess,
    resources: Sequence[Resource],
    total: int,
    *,
    more: bool = False,
    history: Sequence[Saved] = (),
    cited: Sequence[Resource] = (),
) -> Release:
    chain, request = access.chain, access.verdicts.request
    grants = (one for one in chain.context.relationships if one.tie == "emergency" and one.holder in request.handles)
    until = next(grants).end if request.purpose == BREAK_GLASS else None
    told, event = must_be_told(access), chain.head.seq - 1
    return Release(chain.name, resources, total, more, access.verdicts.kinds, told, until, event, history, cited)
