"""Queues of work. The index names the charts in which something waits, and the rules then decide on each record.

Order and count are taken from what the reader may see, so a hidden record changes neither.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.filing.facts import PORTAL, Facts
from ehr.filing.waiting import ANYONE, TYPES, Queue, denied_claims, waiting
from ehr.gate import index, unbilled, vault
from ehr.gate.release import log_release, refuse
from ehr.gate.sight import Sight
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
        islice((one for chain in chains for one in _visible(Sight(chain, "read"), queue)[1]), MOST_WAITING + 1)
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
                sight = Sight(locked[patient], "read")
                chart, visible = _visible(sight, queue)
                if shown := [one for one in visible if one.id in ids]:
                    tasks |= {one.id: _task(sight, queue, chart, one) for one in shown}
                    _log(sight, desk, details, chart, shown)
    total = min(len(found), MOST_WAITING) - (len(page) - len(tasks))
    listed = [tasks[id_] for id_ in page if id_ in tasks]
    return QueuePage(listed, total, len(found) > MOST_WAITING, len(ordered) - len(rest), following)


def read_task(actor: Actor, queue: Queue, record: str) -> Task:
    """One record that waits, or has waited, in the actor's queue. Raises `Refused`."""
    patient, desk = vault.owner_of(record), DESKS[queue]
    details = {"queue": queue, "types": TYPES[queue][:1], "record": record[:64]}
    with ledger.transaction(actor, patient) as chains:
        sight = Sight(chains[patient], "read")
        types = [*TYPES[queue], *(("Coverage", "Condition") if queue == "unbilled" else ())]
        chart = _facts(sight, queue, types)
        if not (task := task_in(sight, queue, chart, record)):
            refuse(sight, desk.act, "no such record, or it is withheld", [desk.kind], details)
        _log(sight, desk, details, chart, [chart[one["id"]] for one in (task.record, *task.diagnoses)])
    return task


def task_in(sight: Sight, queue: Queue, chart: Mapping[str, Facts], record: str) -> Task | None:
    """None unless the record is the reader's to deal with. The caller logs."""
    facts = chart.get(record)
    if not (facts and facts.type == TYPES[queue][0] and _staffs(sight.chain, queue) and _shows(sight, queue, facts)):
        return None
    waits = any(one.id == record for one in _waiting(sight, queue, chart))
    if queue != "unbilled":
        addressed = not sight.verdicts.request.handles.isdisjoint(facts.addressees)
        return _task(sight, queue, chart, facts)._replace(waits=waits) if waits or addressed else None
    if (facts.source, facts.stage) != (PORTAL, "finished"):
        return None
    payers = unbilled.payers(sight, chart, facts)
    diagnoses = [unbilled.excerpt(sight, one) for one in unbilled.diagnoses(sight, chart, facts, payers)]
    return _task(sight, queue, chart, facts)._replace(waits=waits, payers=payers, diagnoses=diagnoses)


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
    return chain.situation.role is not None and queue in queues_of(chain.situation.role)


def _candidates(home: Chain, queue: Queue) -> list[str]:
    role, account = home.situation.role, home.situation.actor
    assert role and account  # or the queue would have been refused
    found = index.owners([index.queue_term(queue, holder) for holder in (ANYONE, *account.handles)])
    charts = sorted({patient for patients in found.values() for patient in patients})
    rules = (rule for rule in role.rules if "read" in rule.actions and DESKS[queue].kind in rule.kinds)
    if "staff" in home.situation.ties and any("staff" in rule.ties for rule in rules):
        return charts
    tied = Relationship.objects.filter(holder__in=account.handles).values_list("patient", flat=True)
    return sorted({id_ for ids in vault.chunks(charts) for id_ in tied.filter(patient__in=ids)})


def _facts(sight: Sight, queue: Queue, types: Iterable[str]) -> dict[str, Facts]:
    if not sight.chain.exists or DESKS[queue].kind not in sight.verdicts.kinds:
        return {}
    chart = {id_: one.facts for id_, one in vault.by_type(sight.chain.keys, ["Patient", *types]).items()}
    sight.know(chart.values())
    return chart


def _visible(sight: Sight, queue: Queue) -> tuple[dict[str, Facts], list[Facts]]:
    chart = _facts(sight, queue, TYPES[queue])
    return chart, [one for one in _waiting(sight, queue, chart) if _shows(sight, queue, one)]


def _waiting(sight: Sight, queue: Queue, chart: Mapping[str, Facts]) -> Iterator[Facts]:
    holders = sight.verdicts.request.handles | {ANYONE}
    return (one.record for one in waiting(chart) if one.queue == queue and one.holder in holders)


def _shows(sight: Sight, queue: Queue, facts: Facts) -> bool:
    return unbilled.billable(sight, facts) if queue == "unbilled" else sight.shows(facts)


def _since(facts: Facts) -> int:
    return facts.versions[0].saved


def _place(facts: Facts) -> str:
    """Sorts by time. It goes into links, so a hash stands in for the record's id."""
    return f"{_since(facts):015}-{hashlib.sha256(facts.id.encode()).hexdigest()[:12]}"


def _task(sight: Sight, queue: Queue, chart: Mapping[str, Facts], facts: Facts) -> Task:
    keys, identity = sight.chain.keys, chart[sight.chain.name]
    stored = vault.by_id(keys, [facts.id, identity.id], bodies=True)
    sight.follow([facts, identity])
    patient = sight.show(identity, vault.open_body(keys, stored[identity.id])) if sight.shows(identity) else None
    if queue != "unbilled":
        return Task(sight.show(facts, vault.open_body(keys, stored[facts.id])), patient, _since(facts))
    denied = any(map(sight.shows, denied_claims(chart, facts.id)))
    return Task(unbilled.excerpt(sight, stored[facts.id]), patient, _since(facts), denied=denied)


def _log(sight: Sight, desk: Desk, details: ledger.Details, chart: Mapping[str, Facts], shown: list[Facts]) -> None:
    identity = chart[sight.chain.name]
    log_release(sight, desk.act, [desk.kind, "identity"], details, [*shown, *filter(sight.shows, [identity])])
