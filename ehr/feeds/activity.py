"""Counting what a feed does, and judging its state for the Feeds page, the metrics and `wardkey doctor`."""

from typing import Literal

from django.db.models import F

from audit import sql
from ehr.feeds.models import FHIR, MLLP, Feed
from policies import clock

State = Literal["new", "ok", "failing", "quiet", "down"]

_LONGEST_CAUSE = 500


def note_success(feed: Feed, records: int, *, as_of: int | None, notice: str = "") -> None:
    """Counts one message or one pull. `as_of` is when the message was sent, or how far the pull is complete."""
    now = clock.now()
    sql.execute(
        "UPDATE feeds_feed SET heard = %s, lag = COALESCE(%s, lag), received = received + 1, records = records + %s"
        " WHERE name = %s",
        [now, None if as_of is None else max(now - as_of, 0), records, feed.name],
    )
    if notice:
        note_notice(feed, notice)


def note_notice(feed: Feed, notice: str) -> None:
    Feed.objects.filter(name=feed.name).update(notices=F("notices") + 1, notice=notice[:_LONGEST_CAUSE])


def note_failure(feed: Feed, cause: str) -> None:
    """`cause` is shown to administrators, so it must quote no patient data."""
    sql.execute(
        "UPDATE feeds_feed SET errors = errors + 1, failed = %s, cause = %s WHERE name = %s",
        [clock.now(), cause[:_LONGEST_CAUSE], feed.name],
    )


def note_listening(feed: Feed, is_listening: bool) -> None:
    """It has no effect if the feed's settings have been replaced in the meantime."""
    Feed.objects.filter(name=feed.name, sealed_settings=feed.sealed_settings).update(listening=is_listening)


def silence_of(feed: Feed) -> int:
    """Milliseconds since its last success, or since it was added."""
    return max(clock.now() - (feed.heard or feed.added), 0)


def lag_of(feed: Feed) -> int | None:
    """How far Wardkey is behind, in ms. A mirror falls behind between pulls; a sender may have nothing to say."""
    return feed.lag + silence_of(feed) if feed.kind == FHIR and feed.lag is not None else feed.lag


def state_of(feed: Feed, *, has_listener: bool) -> State:
    """A feed is failing if the last thing that it did was an error, and quiet if nothing has succeeded for too long."""
    if feed.kind == MLLP and not (has_listener and feed.listening):
        return "down"
    if feed.failed is not None and feed.failed > (feed.heard or 0):
        return "failing"
    if silence_of(feed) > feed.quiet_after:
        return "quiet"
    return "new" if feed.heard is None else "ok"
