"""What a merge does to access: who gains it, whether a feed may cause that, and how the care team follows."""

from collections.abc import Collection

from ehr.gate.changes.edits import Edit
from ehr.gate.dependents.referrals import follow_care
from ehr.metadata.records import RecordMetadata
from ehr.models import Review
from ehr.review_queue import review_id
from policies.engine.events import RelationshipEnded, RelationshipSet
from policies.engine.policy import FEED
from policies.ledger import Chain, Details, history
from policies.ledger.chain import open_details

_TEAM_OF = "care team of"  # a key in the sealed details of an event, so it can't be renamed
_STAFF_TIES, _OTHER_TIES = ("care", "referral"), ("self", "proxy", "emergency")


def gaining(retired: Chain, survivor: Chain) -> list[str]:
    """The staff, wards and partners who have only one of the charts, and will read the records of both."""
    return sorted((_holders(survivor) - _holders(retired)) | _following(retired, survivor))


def guarded_charts(retired: Edit, moving: Collection[RecordMetadata], survivor: Edit) -> set[str]:
    """Those of the two charts that the actor may not open to anyone new.

    A feed that does not admit may grant no access. It may still merge a chart that it alone has written, since it could
    have sent the same records for the other patient.
    """
    account = retired.chain.context.actor
    if account is None or account.role != FEED:
        return set()
    survivor.fetch_all()
    charts = {retired.chain.name: moving, survivor.chain.name: survivor.records.values()}
    return {
        chart
        for chart, records in charts.items()
        if any(version.by != account.id for record in records for version in record.versions)
    }


def needs_officer(retired: Chain, survivor: Chain, guarded: Collection[str]) -> bool:
    """Whether the merge would open a guarded chart to someone. Once the officer has been asked, only they decide."""
    if not guarded:
        return False
    if was_referred(retired, survivor):
        return True
    ties = (*_STAFF_TIES, *_OTHER_TIES)
    opens_retired = retired.name in guarded and _holders(survivor, ties) - _holders(retired, ties)
    return bool(opens_retired or (survivor.name in guarded and _following(retired, survivor)))


def was_referred(one: Chain, other: Chain) -> bool:
    """Whether a merge of the two, in either direction, has been left to the officer before."""
    ids = [review_id(retired, "link", review_cause(into.name)) for retired, into in ((one, other), (other, one))]
    return Review.objects.filter(id__in=ids).exists()


def review_cause(survivor: str) -> str:
    """Identifies the retired chart's review of a merge that needs the officer."""
    return f"{survivor} widens access"


def carry_care_team(retired: Chain, survivor: Chain, act: str, details: Details) -> list[str]:
    """Adds the retired chart's care team to the survivor's, and returns the handles of those who have joined."""
    actor = retired.context.actor
    already = {*_care_team(survivor), *(actor.handles if actor else ())}
    joining = [tie for holder, tie in sorted(_care_team(retired).items()) if holder not in already]
    if joining:
        survivor.record(act, changes=joining, details={**details, _TEAM_OF: retired.name})
    return [tie.holder for tie in joining]


def send_back_care_team(retired: str, survivor: Chain, act: str, details: Details) -> None:
    """Ends the care ties that the survivor got from that chart's merge, unless someone has set them again since."""
    joined: dict[str, RelationshipSet | None] = {}
    for event in history.changes_to(survivor.name):
        for tie in (one for one in event.changes if isinstance(one, RelationshipSet) and one.tie == "care"):
            joined[tie.holder] = tie if open_details(event, survivor.keys).get(_TEAM_OF) == retired else None
    ties = (tie for tie in survivor.context.relationships if joined.get(tie.holder) == tie)
    if ended := [RelationshipEnded(tie.tie, tie.holder) for tie in ties]:
        survivor.record(act, changes=ended, details=details)
        follow_care(survivor)


def outdated_care(retired: Chain, survivor: Chain) -> list[RelationshipEnded]:
    """Ends each care tie that a retired chart still has, and that has since been ended or changed in its survivor."""
    current = _care_team(survivor)
    outdated = (tie for holder, tie in sorted(_care_team(retired).items()) if current.get(holder) != tie)
    return [RelationshipEnded(tie.tie, tie.holder) for tie in outdated]


def _following(retired: Chain, survivor: Chain) -> set[str]:
    """Those whom the merge lets into the survivor. A partner does not follow."""
    return {holder for holder in _holders(retired) - _holders(survivor) if not holder.startswith("org:")}


def _holders(chain: Chain, ties: Collection[str] = _STAFF_TIES) -> set[str]:
    """Who reaches the chart by one of these ties, by a stay or by an order."""
    context = chain.context
    lasting = {one.holder for one in context.relationships if one.tie in ties and _lasts(one, context.time)}
    handed_over = context.time - context.policy.handover
    return lasting | {one.holder for one in context.assignments if one.end is None or one.end > handed_over}


def _care_team(chain: Chain) -> dict[str, RelationshipSet]:
    context = chain.context
    return {one.holder: one for one in context.relationships if one.tie == "care" and _lasts(one, context.time)}


def _lasts(tie: RelationshipSet, time: int) -> bool:
    return tie.end is None or tie.end > time
