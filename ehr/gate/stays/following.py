"""Begins and ends assignments as records are written, in the write's own transaction.

Anyone's write can end an assignment. Only a writer whom `trust.is_trusted` allows can begin one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ehr.fhir import stays
from ehr.fhir.codec import Resource, decode
from ehr.fhir.elements import Element, codes, elements
from ehr.gate.changes.edits import Edit
from ehr.gate.stays import trust
from ehr.gate.stays.places import Places
from ehr.gate.stays.practitioners import Practitioners
from ehr.gate.stays.references import References
from ehr.metadata.records import RecordMetadata
from policies.engine.events import DEPARTMENT, WARD, AssignmentChange, AssignmentEnded, AssignmentSet
from policies.engine.policy import ADMITTING_FEED, OPERATOR
from policies.engine.rules.ward_rules import may_assign, may_unassign
from policies.ledger import Chain
from policies.models import Account
from policies.wards.wards import ward_names

VISIT = trust.DAY  # how long an outpatient's visit counts, if nobody closes it
ORDER = 30 * trust.DAY  # and an order, from when it is placed or is due
_FURTHEST_ORDER = 366 * trust.DAY
MOST_NAMED = 100  # places or people in one record; any more get nothing
_KEPT = 2 * trust.DAY  # after its end, an assignment stays in the table for the longest handover and for explanations

_TYPES = ("Encounter", "CareTeam", "ServiceRequest")

# Why an open stay that was imported lets no ward in. It is empty if it does, and for any other Encounter.
Unheeded = Literal["", "untrusted", "old", "no ward"]


class _Wanted(NamedTuple):
    """An assignment that a record calls for."""

    since: int
    end: int | None
    may_begin: bool
    is_stated: bool  # the end is the record's own, and not one that is counted from this write


def follow_records(edit: Edit, chain: Chain) -> dict[str, Unheeded]:
    """Call it once the edit's records are stored. A write of other types of record costs no statement.

    For the operator's import, it returns what became of each Encounter that is open or has just been closed.
    """
    if not edit.is_chart or not (may_unassign if chain.context.assignments else may_assign)(chain.context):
        return {}
    update = _AssignmentUpdate(edit, chain)
    if changes := update.changes():
        begins = any(
            isinstance(one, AssignmentSet) and (one.end is None or one.end > chain.context.time) for one in changes
        )
        chain.record("assign" if begins else "unassign", changes=changes)
    return update.unheeded


class _AssignmentUpdate:
    def __init__(self, edit: Edit, chain: Chain) -> None:
        self._edit, self._context, self._actor = edit, chain.context, chain.actor
        self._chain, self.unheeded = chain, dict[str, Unheeded]()
        self._now, self._zone = chain.context.time, edit.extractor.zone
        self._is_hl7_feed = chain.actor.admits and chain.actor.id != OPERATOR
        self._submitted = {*edit.ids, *(id_ for id_, submission in edit.written.items() if submission)}
        self._held: dict[str, dict[str, AssignmentSet]] = defaultdict(dict)
        for one in chain.context.assignments:
            self._held[one.record][one.holder] = one

    def changes(self) -> list[AssignmentChange]:
        edit = self._edit
        touched = {id_: one for id_, one in edit.records.items() if one.type in _TYPES and self._is_touched(one)}
        if any(one.type == "CareTeam" for one in touched.values()):
            running = [id_ for id_, held in self._held.items() if any(map(self._is_running, held.values()))]
            stored = edit.store.by_id(set(running) - touched.keys())
            touched |= {id_: one.metadata for id_, one in stored.items()}
        if self._is_hl7_feed:
            touched |= self._reinstated(touched)
        found = [one for _, record in sorted(touched.items()) if record.type != "CareTeam" for one in self._of(record)]
        if self._is_hl7_feed:
            found += self._superseded(found, touched)
        changed = {(one.record, one.holder) for one in found}
        old = (one for one in self._context.assignments if one.end is not None and one.end < self._now - _KEPT)
        pruned = [AssignmentEnded(one.record, one.holder) for one in old if (one.record, one.holder) not in changed]
        return found + pruned if found else []

    def _superseded(self, changes: list[AssignmentChange], touched: Collection[str]) -> list[AssignmentSet]:
        """A feed's admission of an inpatient ends that feed's earlier stays, whose discharges must have been lost."""
        admitted = [
            one.since
            for one in changes
            if isinstance(one, AssignmentSet) and one.holder.startswith(WARD) and one.record not in self._held
            if one.end is None and "IMP" in codes(self._edit.contents.get(one.record, {}), "class")
        ]
        since = max(admitted, default=0)
        return [
            replace(one, end=since)
            for record, held in sorted(self._held.items())
            if record not in touched and all(one.since < since for one in held.values())
            for one in held.values()
            if one.end is None and one.by == self._actor.id
        ]

    def _reinstated(self, touched: Mapping[str, RecordMetadata]) -> dict[str, RecordMetadata]:
        """When such an admission is cancelled, the stays that it ended count as if the feed had sent them again."""
        cancelled = {
            one.since for one in self._context.assignments if one.record in touched and touched[one.record].void
        }
        ended = {one.record for one in self._context.assignments if one.end in cancelled and one.by == self._actor.id}
        stored = (one.metadata for one in self._edit.store.by_id(ended - touched.keys()).values())
        reinstated = {one.id: one for one in stored if one.versions[-1].by == self._actor.id}
        self._submitted |= reinstated.keys()
        return reinstated

    def _is_touched(self, record: RecordMetadata) -> bool:
        before = self._edit.before.get(record.id)
        if before is None or record.id in self._submitted:
            return True
        return (record.version, record.links) != (before.version, before.links)

    def _is_running(self, assignment: AssignmentSet) -> bool:
        return assignment.end is None or assignment.end > self._now

    def _is_vouched_for(self, record: RecordMetadata) -> bool:
        """Whether this write may begin the assignments that the record's latest version calls for."""
        latest, submitted, account = record.versions[-1], record.id in self._submitted, self._context.actor
        if not (account and self._is_touched(record)) or record.id in self._edit.copied:
            return False
        if not trust.is_trusted(self._chain, imported=latest.imported):
            return False
        if not latest.imported:
            return submitted and latest.by == account.id
        # A feed also stands for its earlier record, when a place or a person that it cited has now arrived.
        is_own = account.role == ADMITTING_FEED and latest.by == account.id and latest.may_assign
        return (submitted or is_own) and not trust.is_stale(record, self._now)

    def _is_history(self, record: RecordMetadata, visit: Resource, is_stay: bool) -> bool:
        """Whether an open Encounter is too old to give access. A stay from a census or an HL7 feed never is."""
        if not record.versions[-1].imported:
            return False
        if not is_stay:
            return trust.is_old_visit(record, visit, self._now, self._zone, is_news=self._actor.admits)
        if self._actor.admits:
            return False
        if record.versions[-1].saved < self._now - trust.HISTORY:  # a source that repeats itself brings no news
            return True
        return record.id not in self._held and trust.is_old_stay(record, visit, self._now, self._zone)

    def _is_reported(self, record: RecordMetadata) -> bool:
        is_imported = record.id in self._submitted and record.versions[-1].imported
        return record.type == "Encounter" and is_imported and self._actor.id == OPERATOR

    def _why_unheeded(self, record: RecordMetadata, due: dict[str, _Wanted]) -> Unheeded:
        running = {holder for holder, one in self._held.get(record.id, {}).items() if self._is_running(one)}
        holders = {holder for holder, one in due.items() if one.may_begin or holder in running}
        if any(WARD + id_ in holders for id_ in ward_names()):
            return ""
        if not (holders or trust.is_trusted(self._chain, imported=True)):
            return "untrusted"
        return "old" if not holders and (due or trust.is_stale(record, self._now)) else "no ward"

    def _of(self, record: RecordMetadata) -> Iterator[AssignmentChange]:
        held, vouched = self._held.get(record.id, {}), self._is_vouched_for(record)
        is_reported = self._is_reported(record)
        if is_reported and record.version > 1:
            self.unheeded[record.id] = ""  # an earlier message in the same file may have opened it
        if record.void:
            yield from (AssignmentEnded(record.id, holder) for holder in held)
            return
        is_visit = record.type == "Encounter"
        could_begin = record.stage.strip().lower() in stays.UNDER_WAY if is_visit else bool(record.parties)
        if not held and not ((vouched or is_reported) and could_begin):
            return
        resource = self._edit.contents.get(record.id) or self._edit.content(record)
        places = Places(References(record, resource))
        due = (
            self._of_visit(record, resource, places, vouched) if is_visit else self._of_order(record, resource, vouched)
        )
        if is_reported and stays.is_inpatient(resource) and stays.is_under_way(resource, self._now, self._zone):
            self.unheeded[record.id] = self._why_unheeded(record, due)
        for holder, one in sorted(held.items()):
            if holder not in due and self._is_running(one):
                yield self._ended(one, resource, places) if is_visit else replace(one, end=self._now)
        for holder, (since, end, may_begin, is_stated) in sorted(due.items()):
            running = held[holder] if holder in held and self._is_running(held[holder]) else None
            if running and end != running.end and end == stays.earliest(end, running.end):
                yield replace(running, end=end)
            elif may_begin and (running is None or (is_stated and end != running.end)):
                yield AssignmentSet(record.id, holder, self._actor.id, since, end)

    def _of_order(self, record: RecordMetadata, order: Resource, vouched: bool) -> dict[str, _Wanted]:
        department, dated = stays.department_of(order), record.dates[0] if record.dates else None
        end = min(dated or self._now, self._now + _FURTHEST_ORDER) + ORDER
        if department not in self._context.policy.roles or not stays.is_open_order(order) or end <= self._now:
            return {}
        return {DEPARTMENT + department: _Wanted(self._now, end, vouched, dated is not None)}

    def _of_visit(self, record: RecordMetadata, visit: Resource, places: Places, vouched: bool) -> dict[str, _Wanted]:
        now, zone, inpatient = self._now, self._zone, stays.is_inpatient(visit)
        if not stays.is_under_way(visit, now, zone):
            return {}
        began = min(stays.start_of(visit, zone) or now, now)
        wards = {
            ward: min(stays.start_of(place, zone) or began, now)
            for place in stays.present_locations(visit, now, zone)[:MOST_NAMED]
            for ward in places.wards(place, only_known=inpatient is False)
        }
        is_stay = bool(wards) if inpatient is None else inpatient
        end = None if is_stay else now + VISIT
        due = {ward: _Wanted(since, end, vouched, is_stay) for ward, since in wards.items()}
        for handle, own_end, trusted in self._carers(record, visit, vouched):
            one = _Wanted(began, stays.earliest(end, own_end), trusted, is_stay)
            # Of two mentions, one that may begin the assignment counts, and then the one that lasts longer.
            due[handle] = max(one, due.get(handle, one), key=lambda it: (it.may_begin, it.end is None, it.end or 0))
        if self._is_history(record, visit, is_stay):
            return {holder: one._replace(may_begin=False) for holder, one in due.items()}
        return due

    def _carers(self, record: RecordMetadata, visit: Resource, vouched: bool) -> Iterator[tuple[str, int | None, bool]]:
        """Each handle, with the end of that person's part and whether their assignment may begin."""
        lists = [(record, visit, stays.treating(visit, self._now, self._zone), vouched)]
        for team, resource in self._teams:
            if not team.encounters or record.id in team.encounters:
                trusted = self._is_vouched_for(team) or (vouched and team.versions[-1].may_assign)
                lists.append((team, resource, stays.team_members(resource, self._now, self._zone), trusted))
        for source, content, carers, trusted in lists:
            practitioners = Practitioners(self._chain, References(source, content), trusted=trusted)
            named = list(islice(carers, MOST_NAMED))
            authors, doubtful = (_authors(source), self._doubtful(source)) if named and trusted else (frozenset(), [])
            for reference, end in named:
                handles = practitioners.handles(reference)
                may_begin = trusted and authors.isdisjoint(handles) and reference not in doubtful
                yield from ((handle, end, may_begin) for handle in handles)

    def _doubtful(self, record: RecordMetadata) -> list[Element]:
        """Lists the people whom an untrusted writer added to the record, for example under emergency access.

        A later edit keeps what it finds, and so does an HL7 message, so neither vouches for them. Only a trusted
        import replaces the word of an earlier import.
        """
        versions = record.versions
        untrusted = [
            number
            for number, one in enumerate(versions, 1)
            if not (one.may_assign or (one.imported and versions[-1].imported))
        ]
        if not untrusted:
            return []

        def people(number: int) -> list[Element]:
            body = self._edit.body_of(replace(record, versions=versions[:number])) if number else b"{}"
            return stays.people_in(decode(body))

        before = people(untrusted[0] - 1)[:MOST_NAMED]
        return [one for one in people(untrusted[-1]) if one not in before]

    @cached_property
    def _teams(self) -> list[tuple[RecordMetadata, Resource]]:
        stored = self._edit.store.by_type(["CareTeam"], bodies=True).values()
        return [(one.metadata, decode(self._edit.store.content(one))) for one in stored if not one.metadata.void]

    def _ended(self, assignment: AssignmentSet, visit: Resource, places: Places) -> AssignmentChange:
        """Ends it at the time that the record gives, so that late news does not lengthen the handover."""
        zone, holder = self._zone, assignment.holder
        stated = [stays.end_of(visit, zone)]
        if holder.startswith(WARD):
            visited = elements(visit, "location")[-MOST_NAMED:]
            left = [stays.end_of(one, zone) for one in visited if holder in places.wards(one)]
            if self._is_hl7_feed and visited and not left:  # HL7 keeps each past ward, unless its transfer is cancelled
                return AssignmentEnded(assignment.record, holder)
            stated.append(None if None in left else max(filter(None, left), default=None))
        return replace(assignment, end=min([self._now, *filter(None, stated)]))


def _authors(record: RecordMetadata) -> frozenset[str]:
    """Returns the handles of all who have edited the record, so that nobody gains access by naming themselves."""
    accounts = Account.objects.filter(id__in={version.by for version in record.versions if not version.imported})
    return frozenset[str]().union(*(one.as_logged.handles for one in accounts))
