"""Merges one person's two charts, reverses a merge, and undoes one.

The retired chart keeps its Patient, its consents and every record's history. Its records and its care team go to the
survivor. The two are linked, so whatever the patient has refused in either is refused in both.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from ehr.fhir.codec import encode
from ehr.fhir.digests import digest_of
from ehr.fhir.elements import elements, text
from ehr.fhir.subjects import REPLACED_BY
from ehr.fhir.types import kinds_of
from ehr.gate.changes.edits import KEPT_BY_A_RETIRED_CHART, Edit
from ehr.gate.changes.records import Change
from ehr.gate.dependents.referrals import follow_care
from ehr.gate.merges import linking, merge_access
from ehr.gate.merges.copying import home_of, note_deletions, transfer_records
from ehr.gate.merges.linking import LinkError
from ehr.gate.reading import Asked
from ehr.gate.source_lookups import AwaitedMerge
from ehr.gate.stays.carrying import carry_assignments
from ehr.gate.store import blind_index
from ehr.gate.store.remnants import Move
from ehr.gate.writing import WriteContention, write
from ehr.metadata.ids import record_id
from ehr.metadata.notes import choice_of, with_choice
from ehr.metadata.submissions import Submission
from ehr.notifications import Link, notify, own_accounts, with_power
from ehr.review_queue import open_review, review_id
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.engine.events import RelationshipEnded
from policies.ledger import Chain, Details, flags, history, linked_charts
from policies.wards import referrals

BY_A_SOURCE, BY_AN_OFFICER = "merge", "correct-charts"

Step = Callable[[Mapping[str, Chain]], None]  # it commits with the act, and is given every chart that is locked


class NeedsOfficer(LinkError):
    """A feed that may grant no access has asked for a merge that would grant some. Nothing was merged."""


def merge(
    actor: Actor,
    retired: str,
    survivor: str,
    *,
    act: str,
    details: Details,
    then: Step | None = None,
    may_reverse: bool = False,
) -> None:
    """Raises `LinkError`, `Refused` or `WriteContention`. A source's merge opens a review for the privacy officer.

    With `may_reverse`, the survivor may be a chart that was merged into the other one before. The two then swap roles
    in one transaction, and stay linked throughout.
    """
    charts = charts_to_merge(actor, retired, survivor)
    write(actor, [_Merge(retired, survivor, charts, act, details, then, may_reverse)])


def charts_to_merge(actor: Actor, retired: str, survivor: str) -> set[str]:
    """The two, and those that are linked to either. Raises `LinkError` if they are too many."""
    charts = {*linked_charts.charts_of(actor, retired), *linked_charts.charts_of(actor, survivor)}
    linking.check_room(charts)
    return charts


def unmerge(actor: Actor, retired: str, *, details: Details, then: Step | None = None) -> None:
    """Gives the chart back its records as they now are, with those that were sent for it since, and unlinks it."""
    charts = linked_charts.charts_of(actor, retired)
    survivors = {name: links.merged_into(chain.context.relationships) for name, chain in charts.items()}
    if (survivor := survivors[retired]) is None:
        raise LinkError("this chart has not been merged into another")
    if survivors.get(survivor):
        raise LinkError("the chart that it was merged into has been merged in turn; undo that merge first")
    own = {retired}
    while more := {name for name, into in survivors.items() if into in own} - own:
        own |= more
    write(actor, [_Unmerge(retired, survivor, set(charts), BY_AN_OFFICER, details, then, own)])


def was_undone(chart: str, other: str) -> bool:
    """Whether an officer has undone a merge of these two, whichever of them survived it."""
    for retired, survivor in ((chart, other), (other, chart)):
        mark = links.retired_for(survivor)
        changes = (change for event in history.logged(retired, [BY_AN_OFFICER]) for change in event.changes)
        if RelationshipEnded(mark.tie, mark.holder) in changes:
            return True
    return False


def ask_officer(
    actor: Actor, retired: str, survivor: str, details: Details, *, undone: bool, then: Step | None = None
) -> None:
    """Reports the two charts as duplicates, once. Either the merge has been `undone` before, or it `NeedsOfficer`."""
    if undone:
        cause, reason = f"{survivor} merged again", "still has these two as one person"
    else:
        cause = merge_access.review_cause(survivor)
        reason = "has merged these two. That waits for you, because staff who have only one of them would read both"
    with ledger.transaction(actor, retired, survivor) as chains:
        chain, about = chains[retired], {"other": survivor, "reason": f"The source {details['source']} {reason}."}
        is_new = chain.exists and chains[survivor].exists
        is_new = is_new and (undone or not merge_access.was_referred(chain, chains[survivor]))
        if is_new and open_review(chain, "link", cause, about, subject=actor.id):
            chain.record(BY_A_SOURCE, details={**details, "asked": True})
            link = Link("review", (review_id(chain, "link", cause),))
            notify(chain, with_power(chain, "review"), "A source's merge of two charts waits for your decision.", link)
        if then:
            then(chains)


def stop_awaiting(source: str, merge: AwaitedMerge) -> None:
    blind_index.update({merge.entry(source)}, set())


@dataclass
class _Between(Change):
    retired: str
    survivor: str
    charts: Collection[str]
    act: str
    details: Details
    step: Step | None

    @property
    def asked(self) -> Asked:
        return Asked(self.retired, self.act, kinds_of(["Patient"]), self.details)

    @property
    def others(self) -> Collection[str]:
        return {*self.charts} - {self.retired}

    def _locked(self, chains: Mapping[str, Chain]) -> dict[str, Chain]:
        """Adds the erased charts that these are still linked to. It gives up if a link has been made meanwhile."""
        linked = {other for name in self.charts for other in links.linked(chains[name].context.relationships)}
        rest = ledger.unlocked(chains[self.retired].actor, *(linked - chains.keys())) if linked - chains.keys() else {}
        if any(chain.exists for chain in rest.values()):
            raise WriteContention
        return {**rest, **chains}


@dataclass
class _Merge(_Between):
    may_reverse: bool = False

    def apply(self, edit: Edit) -> None:
        survivor = edit.peers[self.survivor]
        self._reverses = self.may_reverse and _last_survivor(self.survivor, edit.peers) == self.retired
        if _merged_into(edit.chain) or (_merged_into(survivor.chain) and not self._reverses):
            raise LinkError("one of the two charts has been merged into another already")
        edit.fetch_all()
        moving = [one for one in edit.records.values() if one.type not in KEPT_BY_A_RETIRED_CHART]
        self._guarded = merge_access.guarded_charts(edit, moving, survivor)
        self._copies = transfer_records(edit, survivor, moving)
        point(edit, self.survivor)
        if self._reverses:
            point(survivor, None)
        pass_on_protections(edit, survivor)

    def across(self, chains: Mapping[str, Chain]) -> None:
        chains = self._locked(chains)
        retired, survivor = chains[self.retired], chains[self.survivor]
        if self._reverses:
            self._reinstate(survivor, retired)
        if merge_access.needs_officer(retired, survivor, self._guarded):
            raise NeedsOfficer("the merge would widen someone's access, so the privacy officer decides")
        retired.record(self.act, changes=[links.retired_for(self.survivor)], details=self.details)
        linking.join(chains, self.retired, self.survivor, self.details, self.act)
        linking.lend(retired, chains)  # if they were linked before, its consents now name the copies too
        gaining = merge_access.gaining(retired, survivor)
        flags.carry(retired, survivor)
        carry_assignments(retired, survivor, self._copies)
        team = merge_access.carry_care_team(retired, survivor, self.act, self.details)
        if referrals.carry(retired, survivor, self._copies, team, self.act):
            follow_care(survivor)
        if self._reverses:
            merge_access.send_back_care_team(self.survivor, retired, self.act, self.details)
        if self.act == BY_A_SOURCE:
            about = {**self.details, "other": self.survivor, "gaining": gaining}
            open_review(retired, "merge", str(retired.head.seq), about, subject=retired.actor.id)
        news = "This record has been merged into your other one. Ask reception for an invitation to that one."
        notify(retired, own_accounts(retired), news, Link("chart", (self.retired,)))
        if self.step:
            self.step(chains)

    def _reinstate(self, survivor: Chain, retired: Chain) -> None:
        """The survivor stops being a retired chart. Care that has ended since it was retired does not come back."""
        mark = links.retired_for(_merged_into(survivor) or "")
        ended = [RelationshipEnded(mark.tie, mark.holder), *merge_access.outdated_care(survivor, retired)]
        survivor.record(self.act, changes=ended, details=self.details)


@dataclass
class _Unmerge(_Between):
    own: Collection[str] = field(default_factory=set)  # the retired chart, and those that were merged into it

    def apply(self, edit: Edit) -> None:
        survivor = edit.peers[self.survivor]
        if _merged_into(edit.chain) != self.survivor:
            raise LinkError("this merge has been undone already")
        survivor.fetch_all()
        note_deletions(survivor, edit, self.own)
        moving = [one for one in survivor.records.values() if home_of(one) in self.own]
        self._copies = transfer_records(survivor, edit, moving)
        point(edit, None)

    def across(self, chains: Mapping[str, Chain]) -> None:
        chains = self._locked(chains)
        retired, survivor, mark = chains[self.retired], chains[self.survivor], links.retired_for(self.survivor)
        retired.record(self.act, changes=[RelationshipEnded(mark.tie, mark.holder)], details=self.details)
        carry_assignments(survivor, retired, self._copies)
        for name in sorted(self.own):
            for other in sorted({*links.linked(chains[name].context.relationships)} - {*self.own}):
                linking.separate(chains[name], chains[other], {})
        merge_access.send_back_care_team(self.retired, survivor, self.act, self.details)
        if self.step:
            self.step(chains)


@dataclass
class Refile(Change):
    """An officer decides which of two charts holds the records that a source has sent for both."""

    patient: str
    source: str
    names: Collection[tuple[str, str]]  # each a type, and an id in the source
    holds: bool
    holder: str  # the chart that has them, if this one does not

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, BY_AN_OFFICER, kinds_of(["Patient"]), {"source": self.source})

    def apply(self, edit: Edit) -> None:
        if _merged_into(edit.chain):
            raise LinkError("one of the two charts has been merged into another since")
        ids = [record_id(edit.store.keys, self.source, name, key) for name, key in self.names]
        edit.fetch(ids)
        for id_ in (id_ for id_ in ids if id_ in edit.records and edit.records[id_].withdrawn == self.holds):
            if not self.holds:
                edit.withdraw(id_)
                edit.moves.append(Move(id_, self.holder))
            elif not edit.records[id_].erased:
                edit.restore(id_)


def pass_on_protections(retired: Edit, survivor: Edit) -> None:
    """The national ids of either are masked in every record, and the stricter choice about the scanner holds."""
    for edit in (retired, survivor):
        edit.fetch([edit.chain.name])
    old, kept = retired.records[retired.chain.name].person, survivor.records[survivor.chain.name]
    if old and kept.person:
        survivor.records[kept.id] = replace(
            kept, person=replace(kept.person, secrets=kept.person.secrets | old.secrets)
        )
    if choice_of(retired.records[retired.chain.name]) is False:
        survivor.records[kept.id] = with_choice(survivor.records[kept.id], trusted=False)


def point(edit: Edit, survivor: str | None) -> None:
    """Sets or removes the Patient's `replaced-by` link, by which an API client or a mirror follows the merge."""
    edit.fetch([edit.chain.name])
    record = edit.records[edit.chain.name]
    patient = edit.content(record)
    kept = [link for link in elements(patient, "link") if text(link, "type") != REPLACED_BY]
    pointer = [{"other": {"reference": f"Patient/{survivor}"}, "type": REPLACED_BY}] if survivor else []
    patient = {name: value for name, value in patient.items() if name != "link"} | {"active": survivor is None}
    if kept or pointer:
        patient["link"] = kept + pointer
    submission = Submission(patient, "", neighbours={link.key: link.means for link in record.links}, record=record.id)
    edit.add_version(record.id, submission, encode(patient), digest_of(patient))
    edit.written[record.id] = None


def _merged_into(chain: Chain) -> str | None:
    return links.merged_into(chain.context.relationships)


def _last_survivor(chart: str, edits: Mapping[str, Edit]) -> str:
    """Follows merges in a row to the chart that holds this one's records."""
    while chart in edits and (into := _merged_into(edits[chart].chain)):
        chart = into
    return chart
