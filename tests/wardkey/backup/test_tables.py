"""Rows are copied in an order in which they can be loaded."""

from django.db import connection

from tests import ward
from wardkey.backup import tables


def test_events_are_copied_oldest_first_wherever_the_database_keeps_them(db):
    """Or one of an older version could follow a newer one, and the restore would be refused."""
    ward.user("doctor", ward.admit())
    with connection.cursor() as cursor:
        on_sqlite = connection.vendor == "sqlite"
        cursor.execute("PRAGMA reverse_unordered_selects=ON" if on_sqlite else "CLUSTER audit_event USING event_by_act")
        frames = [frame for frame in tables.dump() if frame.model == "audit.Event"]
        if on_sqlite:
            cursor.execute("PRAGMA reverse_unordered_selects=OFF")
    ids = [row[frame.columns.index("id")] for frame in frames for row in frame.rows]
    assert len(ids) > 3 and ids == sorted(ids)
