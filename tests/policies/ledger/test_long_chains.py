"""Reading the state of a chain fetches its last event only, however long the chain is."""

import pytest
from django.db import connection

from audit.models import Event
from audit.tlog.entry import ORGANISATION
from policies.engine.policy import OPERATOR
from policies.ledger.state import read_state

_FETCHED = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'audit_event'"


@pytest.mark.skipif(connection.vendor != "postgresql", reason="it is about PostgreSQL's plan for a prepared statement")
def test_a_plan_that_was_made_for_short_chains_does_not_read_the_whole_of_a_long_one(db):
    """After an import nearly every chain has one event, and the organisation's then grows with every search."""
    last = Event.objects.filter(chain=ORGANISATION).latest("seq")
    same = {name: getattr(last, name) for name in ("time", "act", "outcome", "actor", "role", "engine", "hash", "data")}

    def fetched():
        cursor.execute(_FETCHED)
        return cursor.fetchone()[0]

    with connection.cursor() as cursor:
        Event.objects.bulk_create(Event(chain=f"{number:016x}", seq=0, **same) for number in range(3000))
        cursor.execute("ANALYZE audit_event")
        cursor.execute("SET LOCAL plan_cache_mode = force_generic_plan")
        Event.objects.bulk_create(Event(chain=ORGANISATION, seq=last.seq + 1 + one, **same) for one in range(500))
        for _ in range(5):  # it is prepared once it has been used a few times
            before = fetched()
            state = read_state(OPERATOR, [ORGANISATION])
        cursor.execute("SELECT audit_lock_chain(1, 2, 3)")
        assert cursor.fetchone()[0] == state.organisation_seq
        assert fetched() - before < 10
    assert state.organisation_seq == last.seq + 501
