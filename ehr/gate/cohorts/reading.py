"""Reading every consenting patient for a statistic or a model.

Charts are read in batches with no lock held. The members are then logged in short transactions, each of which first
drops whoever has changed their consents since the read began. Only the rows of logged members are returned.

Linked charts are one person, who gets one set of rows from those of their charts that consent. A chart that
was merged into another is left out, since its records have moved.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import msgspec
from django.db.models import Max

from audit import sql
from audit.models import Event as StoredEvent
from audit.tlog.entry import ORGANISATION
from ehr.gate.cohorts.summaries import Candidate, RowRule, Summaries
from ehr.gate.labelling.relabelling import relabel_all_now
from ehr.gate.reading import Query
from ehr.gate.writing import WriteContention
from policies import ledger
from policies.actors import Actor
from policies.engine import Provision, cohorts, links
from policies.engine.acts import ACTS
from policies.engine.cohorts import Form
from policies.engine.context import DecisionContext
from policies.engine.events import CohortRead, ConsentEnded, ConsentSet, Erased
from policies.ledger.history import decode
from policies.models import Relationship
from privacy.keys import masters

BATCH = 2000
_EVENTS_UNDER_ONE_LOCK = 16
_ATTEMPTS = 3
_STEPS = 256
_CHANGING = [name for name, act in ACTS.items() if {ConsentSet, ConsentEnded, Erased} & set(act.changes)]

_CHARTS = """
SELECT c.id, c.revision, k.wrapped, k.master,
       (SELECT seq + 1 FROM audit_event WHERE chain = c.id ORDER BY seq DESC LIMIT 1), s.stamp, s.sealed
  FROM ehr_chart c JOIN privacy_datakey k ON k.owner = c.id
  LEFT JOIN ehr_summary s ON s.recipe = %s AND s.owner = c.id AND s.revision = c.revision
 WHERE c.id > %s AND c.id <> %s ORDER BY c.id LIMIT %s"""
_CONSENTS = "SELECT patient, provision FROM policies_consent WHERE patient > %s AND patient <= %s"


class _Member(NamedTuple):
    patient: str
    position: int
    timed: Form  # their consents, if a period could end or begin during the read
    rows: bytes  # of a person with several charts, the first has them all
    others: tuple[str, ...] = ()  # the other charts that the rows came from


@dataclass
class Cohort(Query[list[bytes]]):
    """The rows of each consenting person, with no ids. Raises `Refused` or `WriteContention`."""

    request: str  # the actor's charge on the records' budget. `actor.purpose` is the one that it was made for.
    rule: RowRule
    _: KW_ONLY
    details: ledger.Details  # shown in each member's log
    progress: Callable[[int, int], None] = lambda done, total: None  # the same 256 steps, whichever charts there are

    def run(self, actor: Actor) -> list[bytes]:
        for _ in range(_ATTEMPTS):
            # While this lock is held no other act is under way, so every later event has a higher id.
            with ledger.organisation(actor, change=True) as home:
                home.record("read-cohort", changes=[CohortRead(self.request, b"")], details=self.details)
                began, purpose = home.context, home.purpose()
                latest = StoredEvent.objects.aggregate(latest=Max("id"))["latest"]
            relabel_all_now()
            members = list(_members(Summaries(actor, self.rule, began, purpose), self.progress))
            if (logged := _log(actor, self.request, members, began, latest, self.details)) is not None:
                return logged
        raise WriteContention


def _members(summaries: Summaries, progress: Callable[[int, int], None]) -> Iterator[_Member]:
    last, reported, relationships = "", 0, list(Relationship.objects.filter(tie="link"))
    person_of = _people_with_several_charts(relationships)
    retired = {one.patient for one in relationships if links.merged_into([one.change])}
    linked: dict[str, list[Candidate]] = defaultdict(list)
    while charts := sql.rows(_CHARTS, [summaries.rule.id, last, ORGANISATION, BATCH]):
        consents: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for patient, text in sql.rows(_CONSENTS, [last, charts[-1][0]]):
            consents[patient] += (text,)
        eligibilities = {texts: summaries.eligibility(_form(texts)) for texts in {(), *consents.values()}}
        unwrap, current, stale = masters.unwrapper(), [], []
        for patient, revision, wrapped, master, position, stamp, sealed in charts:
            eligibility = eligibilities[consents[patient]]
            if not eligibility.member or not position or patient in retired:
                continue
            # A missing master key is no fault of one chart, and stops the job here.
            chart = Candidate(unwrap(patient, wrapped, master), revision, position, eligibility)
            if patient in person_of:
                linked[person_of[patient]].append(chart)
            elif stamp == eligibility.stamp and (rows := summaries.open(chart, sealed)) is not None:
                current.append((chart, rows))
            else:
                stale.append(chart)
        for chart, made in (*current, *summaries.renew(stale)):
            yield _Member(chart.keys.owner, chart.position, chart.eligibility.timed, made)
        last = charts[-1][0]
        if len(charts) == BATCH:  # ids are random, so the first byte of one says how far the read has come
            reported = _advance(progress, reported, int(last[:2], 16))
    for own in linked.values():
        first, *others = (_Member(chart.keys.owner, chart.position, chart.eligibility.timed, b"") for chart in own)
        yield first._replace(rows=summaries.combined(own), others=tuple(one.patient for one in others))
        yield from others
    _advance(progress, reported, _STEPS)


def _people_with_several_charts(relationships: list[Relationship]) -> dict[str, str]:
    """For each linked chart, one chart that stands for all that a run of links leads to, consenting or not."""
    neighbours: dict[str, set[str]] = defaultdict(set)
    for relationship in relationships:
        for other in links.linked([relationship.change]):
            neighbours[relationship.patient].add(other)
            neighbours[other].add(relationship.patient)
    person_of: dict[str, str] = {}
    for first in neighbours:
        reached = [first]
        while reached:
            if (chart := reached.pop()) not in person_of:
                person_of[chart] = first
                reached += neighbours[chart]
    return person_of


def _advance(progress: Callable[[int, int], None], reported: int, reached: int) -> int:
    for step in range(reported + 1, reached + 1):
        progress(step, _STEPS)
    return reached


def _form(texts: tuple[str, ...]) -> Form:
    return tuple(msgspec.json.decode(text, type=Provision) for text in texts)


def _log(
    actor: Actor, request: str, members: list[_Member], began: DecisionContext, latest: int, details: ledger.Details
) -> list[bytes] | None:
    """None if the policy or the actor's account has changed, so that everything must be decided again."""
    members.sort(key=lambda member: member.patient)
    logged: dict[str, _Member] = {}
    changed: set[str] = set()
    for some in sql.chunks(members, _EVENTS_UNDER_ONE_LOCK * cohorts.MEMBERS_IN_AN_EVENT):
        with ledger.organisation(actor, change=True) as home:
            now = home.context
            if (now.policy_version, now.actor) != (began.policy_version, began.actor):
                return None
            latest = _note_changes(latest, changed)
            kept = [
                member
                for member in some
                if member.patient not in changed
                and (not member.timed or all(one.at(began.time) == one.at(now.time) for one in member.timed))
            ]
            for part in sql.chunks(kept, cohorts.MEMBERS_IN_AN_EVENT):
                packed = cohorts.pack(member[:2] for member in part)
                home.record("read-cohort", changes=[CohortRead(request, packed)], details=details)
        logged.update((member.patient, member) for member in kept)
    return [one.rows for one in logged.values() if not one.others or logged.keys() >= set(one.others)]


def _note_changes(after: int, changed: set[str]) -> int:
    """Adds the patients whose consents later events changed, and returns the id of the last event."""
    latest = after
    for id_, act in StoredEvent.objects.filter(id__gt=after).values_list("id", "act"):
        latest = max(latest, id_)
        if act in _CHANGING:
            event = decode(StoredEvent.objects.values_list("data", flat=True).get(id=id_))
            if any(isinstance(change, ConsentSet | ConsentEnded | Erased) for change in event.changes):
                changed.add(event.chain)
    return latest
