"""Decides whose records can give access, and which of another system's open records are too old to."""

from datetime import tzinfo

from ehr.fhir import stays
from ehr.fhir.codec import Resource
from ehr.metadata.records import RecordMetadata
from policies.engine.policy import ADMITTING_FEED
from policies.engine.rules.ward_rules import may_assign
from policies.ledger import Chain

DAY = 86_400_000
HISTORY = 90 * DAY  # an open record of which its source has had no news for this long was never closed
LONGEST_STAY = 366 * DAY  # in one place. Past this a recent `meta.lastUpdated` more likely tells of a migration.
_LATEST_NEWS_OF_A_VISIT = 2 * DAY  # a start may be a date alone, and a message may be late


def is_trusted(chain: Chain, *, imported: bool) -> bool:
    """Whether the actor can give access by what they enter themselves, or by what they import."""
    account, actor = chain.context.actor, chain.actor
    if account is None or not may_assign(chain.context):
        return False
    return not imported or account.role == ADMITTING_FEED or actor.admits or actor.for_admitting_feed


def is_stale(record: RecordMetadata, now: int) -> bool:
    return record.revised is not None and record.revised < now - HISTORY


def is_old_stay(record: RecordMetadata, encounter: Resource, now: int, zone: tzinfo) -> bool:
    arrived = stays.last_arrival(encounter, now, zone)
    return arrived is not None and arrived < now - (HISTORY if record.revised is None else LONGEST_STAY)


def is_old_visit(record: RecordMetadata, encounter: Resource, now: int, zone: tzinfo, *, is_news: bool) -> bool:
    """An outpatient's visit is sent again whenever it is coded or billed, long after the patient has gone home.

    With `is_news`, the visit was current when it was first stored, whatever its dates.
    """
    arrived, stored = stays.last_arrival(encounter, now, zone), record.versions[0].saved
    return (max(arrived or 0, stored) if is_news else arrived or stored) < now - _LATEST_NEWS_OF_A_VISIT
