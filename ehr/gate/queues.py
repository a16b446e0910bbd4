"""Queues of work. The index names the charts in which something waits, and the rules then decide on each record.

Order and count are taken from what the reader may see, so a hidden record changes neither.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.gate import index, unbilled, vault
from ehr.gate.access import ChartAccess
from ehr.gate.release import log_release, refuse
from ehr.metadata.queues import ANYONE, TYPES, Queue, denied_claims, waiting
from ehr.metadata.records import PORTAL, RecordMetadata
from policies import ledger
from policies.actors import Actor
from policies.engine import Role
from policies.engine.terms import Kind, Power
from policies.ledger import Chain
from policies.models import Relationship

MOST_WAITING = 1000
_STEP = 250


class Desk(NamedTuple):
    power: Power | None
    kind: Kind  # as which what waits is judged
    act: str  # under which it is read


DESKS: Mapping[Queue, Desk] = {
    "encounters": Desk(None, "clinical", "search"),
    "declined": Desk("prescribe", "medicine", "search"),
    "prescriptions": Desk("dispense", "medicine", "search"),
    "unbilled": Desk("bill", "claim", "read-unbilled"),
    "claims": Desk("adjudicate", "claim", "search"),
}


class Task(NamedTuple):
    record: Resource  # for billing, an excerpt
    patient: Resource | None  # None for a reader who may not know who it is, such as a former insurer
    since: int
    waits: bool = True
    # Of an unbilled encounter:
    denied: bool = False  # it was billed before, and the insurer refused
    payers: Sequence[unbilled.Payer] = ()
    diagnoses: Sequence[Resource] = ()


class QueuePage(NamedTuple):
    tasks: Sequence[Task]  # oldest first
    total: int
    capped: bool  # more wait than were counted, so an older one may be among those
    earlier: int = 0  # how many still wait before this page
    following: str = ""  # the `after` of the next page, if there is one


def read_queue(actor: Actor, queue: Queue, *, after: str = "", count: int = 25) -> QueuePage:
    """Each patient on the page has this in their log. Raises `Refused`.

    Work that is done between two pages shifts nothing. If none is left `after` that place, the page is the first.
    """
    desk, details = DESKS[queue], {"queue": queue, "types": TYPES[queue][:1]}
    with ledger.organisation(actor) as home:
        if not _staffs(home, queue):
            home.refuse("find-patients", "the role has no such queue", details=details)
        home.record("find-patients", details=details)
    chains = (c for ids in vault.chunks(_candidates(home, queue), _STEP) for c in ledger.unlocked(actor, *ids).values())
    found = list(
        islice((one for chain in chains for one in _visible(ChartAccess(chain, "read"), queue)[1]), MOST_WAITING + 1)
    )
    ordered = sorted((_place(one), one.id) for one in found[:MOST_WAITING])
    rest = [one for one in ordered if one[0] > after] or ordered
    page, following = [id_ for _, id_ in rest[:count]], rest[count - 1][0] if 0 < count < len(rest) else ""
    by_patient = defaultdict(set)
    for id_ in page:
        by_patient[vault.owner_of(id_)].add(id_)
    tasks: dict[str, Task] = {}
    if page:
        # What was read with no lock may be stale, so the page is decided again.
        with ledger.transaction(actor, *by_patient) as locked:
            for patient, ids in by_patient.items():
                access = ChartAccess(locked[patient], "read")
                chart, visible = _visible(access, queue)
                if shown := [one for one in visible if one.id in ids]:
                    tasks |= {one.id: _task(access, queue, chart, one) for one in shown}
                    _log(access, desk, details, chart, shown)
    total = min(len(found), MOST_WAITING) - (len(page) - len(tasks))
    listed = [tasks[id_] for id_ in page if id_ in tasks]
    return QueuePage(listed, total, len(found) > MOST_WAITING, len(ordered) - len(rest), following)


def read_task(actor: Actor, queue: Queue, record: str) -> Task:
    """One record that waits, or has waited, in the actor's queue. Raises `Refused`."""
    patient, desk = vault.owner_of(record), DESKS[queue]
    details = {"queue": queue, "types": TYPES[queue][:1], "record": record[:64]}
    with ledger.transaction(actor, patient) as chains:
        access = ChartAccess(chains[patient], "read")
        types = [*TYPES[queue], *(("Coverage", "Condition") if queue == "unbilled" else ())]
        chart = _facts(access, queue, types)
        if not (task := task_in(access, queue, chart, record)):
            refuse(access, desk.act, "no such record, or it is withheld", [desk.kind], details)
        _log(access, desk, details, chart, [chart[one["id"]] for one in (task.record, *task.diagnoses)])
    return task


def task_in(access: ChartAccess, queue: Queue, chart: Mapping[str, RecordMetadata], record: str) -> Task | None:
    """None unless the record is the reader's to deal with. The caller logs."""
    metadata = chart.get(record)
    if not (
        metadata
        and metadata.type == TYPES[queue][0]
        and _staffs(access.chain, queue)
        and _shows(access, queue, metadata)
    ):
        return None
    waits = any(one.id == record for one in _waiting(access, queue, chart))
    if queue != "unbilled":
        addressed = not access.verdicts.request.handles.isdisjoint(metadata.addressees)
        return _task(access, queue, chart, metadata)._replace(waits=waits) if waits or addressed else None
    if (metadata.source, metadata.stage) != (PORTAL, "finished"):
        return None
    payers = unbilled.payers(access, chart, metadata)
    diagnoses = [unbilled.excerpt(access, one) for one in unbilled.diagnoses(access, chart, metadata, payers)]
    return _task(access, queue, chart, metadata)._replace(waits=waits, payers=payers, diagnoses=diagnoses)


def queues_of(role: Role) -> list[Queue]:
    """A desk is staffed by whoever reads what waits there and has its power, or with no power may write that too."""

    def may(action: str, kind: Kind) -> bool:
        return any(action in rule.actions and kind in rule.kinds for rule in role.rules)

    return [
        queue
        for queue, desk in DESKS.items()
        if may("read", desk.kind) and (desk.power in role.powers if desk.power else may("write", desk.kind))
    ]


def _staffs(chain: Chain, queue: Queue) -> bool:
    return chain.context.role is not None and queue in queues_of(chain.context.role)


def _candidates(home: Chain, queue: Queue) -> list[str]:
    role, account = home.context.role, home.context.actor
    assert role and account  # or the queue would have been refused
    found = index.owners([index.queue_term(queue, holder) for holder in (ANYONE, *account.handles)])
    charts = sorted({patient for patients in found.values() for patient in patients})
    rules = (rule for rule in role.rules if "read" in rule.actions and DESKS[queue].kind in rule.kinds)
    if "staff" in home.context.ties and any("staff" in rule.ties for rule in rules):
        return charts
    tied = Relationship.objects.filter(holder__in=account.handles).values_list("patient", flat=True)
    return sorted({id_ for ids in vault.chunks(charts) for id_ in tied.filter(patient__in=ids)})


def _facts(access: ChartAccess, queue: Queue, types: Iterable[str]) -> dict[str, RecordMetadata]:
    if not access.chain.exists or DESKS[queue].kind not in access.verdicts.kinds:
        return {}
    chart = {id_: one.metadata for id_, one in vault.by_type(access.chain.keys, ["Patient", *types]).items()}
    access.know(chart.values())
    return chart


def _visible(access: ChartAccess, queue: Queue) -> tuple[dict[str, RecordMetadata], list[RecordMetadata]]:
    chart = _facts(access, queue, TYPES[queue])
    return chart, [one for one in _waiting(access, queue, chart) if _shows(access, queue, one)]


def _waiting(access: ChartAccess, queue: Queue, chart: Mapping[str, RecordMetadata]) -> Iterator[RecordMetadata]:
    holders = access.verdicts.request.handles | {ANYONE}
    return (one.record for one in waiting(chart) if one.queue == queue and one.holder in holders)


def _shows(access: ChartAccess, queue: Queue, metadata: RecordMetadata) -> bool:
    return unbilled.billable(access, metadata) if queue == "unbilled" else access.shows(metadata)


def _since(metadata: RecordMetadata) -> int:
    return metadata.versions[0].saved


def _place(metadata: RecordMetadata) -> str:
    """Sorts by time. It goes into links, so a hash stands in for the record's id."""
    return f"{_since(metadata):015}-{hashlib.sha256(metadata.id.encode()).hexdigest()[:12]}"


def _task(access: ChartAccess, queue: Queue, chart: Mapping[str, RecordMetadata], metadata: RecordMetadata) -> Task:
    keys, identity = access.chain.keys, chart[access.chain.name]
    stored = vault.by_id(keys, [metadata.id, identity.id], bodies=True)
    access.follow([metadata, identity])
    patient = access.show(identity, vault.open_body(keys, stored[identity.id])) if access.shows(identity) else None
    if queue != "unbilled":
        return Task(access.show(metadata, vault.open_body(keys, stored[metadata.id])), patient, _since(metadata))
    denied = any(map(access.shows, denied_claims(chart, metadata.id)))
    return Task(unbilled.excerpt(access, stored[metadata.id]), patient, _since(metadata), denied=denied)


def _log(
    access: ChartAccess,
    desk: Desk,
    details: ledger.Details,
    chart: Mapping[str, RecordMetadata],
    shown: list[RecordMetadata],
) -> None:
    identity = chart[access.chain.name]
    log_release(access, desk.act, [desk.kind, "identity"], details, [*shown, *filter(access.shows, [identity])])
