"""Listing a work queue. The blind index finds the charts with waiting work, and the rules decide on each record.

Order and count are taken from what the reader may see, so a hidden record changes neither.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from itertools import islice
from typing import NamedTuple

from ehr.fhir.claims import Money, amounts_of, money, remainder_of
from ehr.fhir.codec import Resource
from ehr.fhir.orders.allergies import clashes, medicine_named
from ehr.gate.access import ChartAccess
from ehr.gate.lookups import charts_with_work
from ehr.gate.queries.reach import reachable
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery, Query, answer_each, survey
from ehr.metadata.ids import owner_of
from ehr.metadata.queues import ANYONE, TYPES, Queue, denied_claims, waiting
from ehr.metadata.records import PORTAL, RecordMetadata
from ehr.metadata.states import bills, encounters
from ehr.metadata.states.stages import answered_by, answers_in
from ehr.periods import day_of
from ehr.workflows.queues import unbilled
from policies import ledger
from policies.actors import Actor
from policies.engine import Role
from policies.engine.terms import Kind, Power, Tie
from policies.ledger import Permissions
from policies.models import Account

MOST_WAITING = 1000
_TO_DISPENSE = ("prescriptions", "ward-orders")


class QueueRule(NamedTuple):
    power: Power | None
    kind: Kind  # as which what waits is judged
    act: str  # under which it is read
    through: Tie | None = None  # with which a role that has no power for it must write that kind


RULES: Mapping[Queue, QueueRule] = {
    "encounters": QueueRule(None, "clinical", "search"),
    "declined": QueueRule("prescribe", "medicine", "search"),
    "prescriptions": QueueRule("dispense", "medicine", "search"),
    "ward-orders": QueueRule(None, "medicine", "search", through="inpatient"),
    "unbilled": QueueRule("bill", "claim", "read-unbilled"),
    "remainders": QueueRule("bill", "claim", "search"),
    "claims": QueueRule("adjudicate", "claim", "search"),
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
    replaces: Resource | None = None  # the bill that is being corrected
    # Of a prescription:
    allergies: Sequence[str] = ()  # that it matches
    has_new_allergy: bool = False  # one of them has been recorded or changed since it was written
    # Of a claim that is paid in part:
    remainder: Money | None = None


class QueuePage(NamedTuple):
    tasks: Sequence[Task]  # oldest first
    total: int
    capped: bool  # more wait than were counted, so an older one may be among those
    earlier: int = 0  # how many still wait before this page
    following: str = ""  # the `after` of the next page, if there is one


@dataclass
class WorkQueue(Query[QueuePage]):
    """One page of a queue, by cursor, so finished work shifts no page. With nothing `after`, it is the first page."""

    queue: Queue
    after: str = ""
    count: int = 25

    def run(self, actor: Actor) -> QueuePage:
        queue, count = self.queue, self.count
        with ledger.organisation(actor) as home:
            if not _works_on(home, queue):
                home.refuse("find-patients", "the role has no such queue", details=_details(queue))
            home.record("find-patients", details=_details(queue))
        charts = survey(actor, _candidates(home, queue), "read", TYPES[queue])
        found = list(islice((one for chart in charts for one in _visible(chart, queue)[1]), MOST_WAITING + 1))
        ordered = sorted((_place(one), one.id) for one in found[:MOST_WAITING])
        rest = [one for one in ordered if one[0] > self.after] or ordered
        page, following = [id_ for _, id_ in rest[:count]], rest[count - 1][0] if 0 < count < len(rest) else ""
        each = [_Tasks(patient, queue, page) for patient in dict.fromkeys(map(owner_of, page))]
        tasks = {task.record["id"]: task for some in answer_each(actor, each, TYPES[queue]) for task in some}
        total = len(ordered) - (len(page) - len(tasks))
        listed = [tasks[id_] for id_ in page if id_ in tasks]
        return QueuePage(listed, total, len(found) > MOST_WAITING, len(ordered) - len(rest), following)


@dataclass
class _Tasks(ChartQuery[list[Task] | None]):
    """The records of a page that belong to this patient and still wait."""

    patient: str
    queue: Queue
    page: Collection[str]

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, RULES[self.queue].act, _kinds(self.queue), _details(self.queue))

    def answer(self, chart: ChartReader) -> list[Task] | None:
        records, visible = _visible(chart, self.queue)
        return [_task(chart, self.queue, records, one) for one in visible if one.id in self.page] or None


@dataclass
class QueuedTask(ChartQuery[Task]):
    """One record that waits, or has waited, in the actor's queue. A bill stands for its encounter in "unbilled"."""

    queue: Queue
    record: str

    @property
    def asked(self) -> Asked:
        rule, details = RULES[self.queue], _details(self.queue) | {"record": self.record[:64]}
        return Asked(owner_of(self.record), rule.act, _kinds(self.queue), details)

    def answer(self, chart: ChartReader) -> Task:
        return self.task(chart) or self.refuse(chart.permissions, "no such record, or it is withheld")

    def task(self, chart: ChartReader) -> Task | None:
        """None unless the record is the reader's to deal with."""
        queue, access = self.queue, chart.access
        records = _metadata(chart, queue, ("Coverage", "Condition") if queue == "unbilled" else ())
        metadata = records.get(self.record)
        if not metadata or not _works_on(chart.permissions, queue):
            return None
        if (queue, metadata.type) == ("unbilled", "Claim"):
            return _correction(chart, records, metadata) if access.shows(metadata) else None
        if metadata.type != TYPES[queue][0] or not _shows(access, queue, metadata):
            return None
        waits = any(one.id == self.record for one in _waiting(access, queue, records))
        if queue == "unbilled":
            return _to_bill(chart, records, metadata)._replace(waits=waits) if _is_billed_here(metadata) else None
        is_theirs = queue in ("ward-orders", "remainders") or access.verdicts.request.handles & {*metadata.addressees}
        return _task(chart, queue, records, metadata)._replace(waits=waits) if waits or is_theirs else None


def _is_billed_here(visit: RecordMetadata) -> bool:
    return visit.source == PORTAL and encounters.STATES[encounters.state_of(visit)].queue == "unbilled"


def _to_bill(chart: ChartReader, records: Mapping[str, RecordMetadata], visit: RecordMetadata) -> Task:
    payers = unbilled.payers(chart.access, records, visit)
    diagnoses = unbilled.diagnoses(chart, records, visit, payers)
    return _task(chart, "unbilled", records, visit)._replace(payers=payers, diagnoses=diagnoses)


def _correction(chart: ChartReader, records: Mapping[str, RecordMetadata], bill: RecordMetadata) -> Task:
    """A bill can be corrected if it is still valid, and is for one encounter that could be billed again."""
    shown, state = chart.open([bill.id])[0].resource, bills.state_of(bill, answers_in(records.values())[bill.id])
    visit = records.get(bill.encounters[0]) if len(bill.encounters) == 1 else None
    stands = bills.STATES[state].allows("cancelled") and state != "remainder"
    if stands and visit and _is_billed_here(visit) and unbilled.billable(chart.access, visit):
        return _to_bill(chart, records, visit)._replace(replaces=shown, denied=False)
    return Task(shown, None, _since(bill), waits=False, replaces=shown)


def queues_of(role: Role) -> list[Queue]:
    """A role works on a queue if it reads what waits there and has the queue's power or, with none, may write that."""
    return [
        queue
        for queue, (power, kind, _, through) in RULES.items()
        if role.rules_for("read", [kind]) and (power in role.powers if power else writes_any(role, kind))
        if through is None or through in role.ties_for("write", [kind])
    ]


def writes_any(role: Role, kind: Kind) -> bool:
    """Whether the role writes any record of the kind. A department writes only those that are addressed to it."""
    return any(not rule.addressed for rule in role.rules_for("write", [kind]))


def _works_on(permissions: Permissions, queue: Queue) -> bool:
    return permissions.context.role is not None and queue in queues_of(permissions.context.role)


def _kinds(queue: Queue) -> list[Kind]:
    kinds: list[Kind] = [RULES[queue].kind, "identity"]
    return [*kinds, "allergy"] if queue in _TO_DISPENSE else kinds


def _details(queue: Queue) -> dict[str, object]:
    return {"queue": queue, "types": TYPES[queue][:1]}


def _candidates(home: Permissions, queue: Queue) -> Iterable[str]:
    holders = (ANYONE, *(home.context.actor.handles if home.context.actor else ()))
    return reachable(home, "read", [RULES[queue].kind], among=charts_with_work(queue, holders))


def _metadata(chart: ChartReader, queue: Queue, also: Iterable[str] = ()) -> dict[str, RecordMetadata]:
    return chart.metadata([*TYPES[queue], *also]) if RULES[queue].kind in chart.access.verdicts.kinds else {}


def _visible(chart: ChartReader, queue: Queue) -> tuple[dict[str, RecordMetadata], list[RecordMetadata]]:
    records = _metadata(chart, queue)
    return records, [one for one in _waiting(chart.access, queue, records) if _shows(chart.access, queue, one)]


def _waiting(access: ChartAccess, queue: Queue, chart: Mapping[str, RecordMetadata]) -> Iterator[RecordMetadata]:
    handles, today = access.verdicts.request.handles, day_of(access.permissions.context.time).isoformat()
    found = {
        one.record.id: one.record
        for one in waiting(chart, today)
        if one.queue == queue and one.holder in handles | {ANYONE}
    }
    return (one for one in found.values() if queue != "declined" or _falls_to(access, one))


def _falls_to(access: ChartAccess, declined: RecordMetadata) -> bool:
    """A declined prescription goes to its prescriber, or to the other doctors if the prescriber has lost access."""
    if (author := declined.versions[0].by) == access.permissions.actor.id:
        return True
    return not any(
        access.of(one).shows(declined) for one in access.permissions.as_each(Account.objects.filter(id=author)).values()
    )


def _shows(access: ChartAccess, queue: Queue, metadata: RecordMetadata) -> bool:
    return unbilled.billable(access, metadata) if queue == "unbilled" else access.shows(metadata)


def _since(metadata: RecordMetadata) -> int:
    return metadata.versions[0].saved


def _place(metadata: RecordMetadata) -> str:
    """Returns a cursor that sorts by time. It appears in links, so it holds a hash of the record's id."""
    return f"{_since(metadata):015}-{hashlib.sha256(metadata.id.encode()).hexdigest()[:12]}"


def _task(chart: ChartReader, queue: Queue, records: Mapping[str, RecordMetadata], metadata: RecordMetadata) -> Task:
    patient = next((one.resource for one in chart.open([owner_of(metadata.id)])), None)
    if queue == "unbilled":
        denied = any(map(chart.access.shows, denied_claims(records, metadata.id)))
        return Task(unbilled.excerpts(chart, [metadata.id])[0], patient, _since(metadata), denied=denied)
    task = Task(chart.open([metadata.id])[0].resource, patient, _since(metadata))
    if queue == "remainders":
        return task._replace(remainder=_remainder(chart, records, task.record))
    return _with_allergies(chart, task, metadata) if queue in _TO_DISPENSE else task


def _remainder(chart: ChartReader, records: Mapping[str, RecordMetadata], claim: Resource) -> Money | None:
    answers = [one.id for one in records.values() if one.stage == bills.PART_PAID and claim["id"] in answered_by(one)]
    paid = next((money(one.resource, "payment.amount") for one in chart.open(answers)), None)
    charged = amounts_of(claim, UTC)
    return remainder_of(charged.total or charged.lines, paid)


def _with_allergies(chart: ChartReader, task: Task, prescription: RecordMetadata) -> Task:
    cited = (link.name for link in prescription.links if link.element == "medicationReference")
    medicine = medicine_named(task.record) or next(cited, "")
    found = [
        (one, name) for one in chart.open_all(["AllergyIntolerance"]) for name in clashes(medicine, [one.resource])
    ]
    is_new = any(one.saved > task.since for one, _ in found)
    return task._replace(allergies=sorted({name for _, name in found}), has_new_allergy=is_new)
