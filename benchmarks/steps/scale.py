"""The steps of `benchmarks.scale`. Django is set up before this is imported."""

from django.db import connection

from audit import sequencer, sql, tallies
from audit.models import Bookmark
from benchmarks.steps.cohort import fill, release
from ehr.oversight.alerts import screening
from ehr.workflows import emergency
from policies.accounts.users import add_account
from policies.actors import Actor, operator
from policies.oauth.tokens import issue_token
from privacy.models import DataKey

__all__ = ["break_glass", "grow", "release"]


def grow(patients: int) -> tuple[int, int]:
    """Returns the numbers of records and events. No backlog is left for the server to work off while it is timed."""
    fill(patients - DataKey.objects.count(), events=4)
    events = sequencer.sequence().size
    while tallies.advance():
        pass
    Bookmark.advance(screening.FOLLOWER, Bookmark.of(screening.FOLLOWER), events)
    if connection.vendor == "postgresql":  # as autovacuum would have, in the years that such a database takes
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
            cursor.execute("CHECKPOINT")
    return sql.rows("SELECT count(*) FROM ehr_record", [])[0][0], events


def break_glass(patient: str) -> str:
    """Returns the Authorization header of a doctor who reaches this patient by emergency access alone."""
    doctor = add_account(by=operator(), username="stranger", role="doctor")
    emergency.break_glass(by=Actor(doctor.id, "benchmark"), patient=patient, reason="Found unconscious at home")
    return f"Bearer {issue_token(by=operator(), account=doctor, minutes=600)}"
