"""A database that fails at the commit of one act. Needs the `db` fixture."""

from contextlib import contextmanager
from unittest.mock import patch

from django.db import OperationalError, connection
from django.db.transaction import atomic

from audit.models import Event
from policies.ledger import transactions


@contextmanager
def database_lost(act, *, acknowledged=True):
    """The next permitted `act` commits, and every later statement fails. Unless `acknowledged`, so does its commit."""
    logged, lost = Event.objects.filter(act=act, outcome="permit"), []
    before = logged.count()

    @contextmanager
    def committing(**options):
        with atomic(**options):
            yield
        if logged.count() > before:
            lost.append(act)
            if not acknowledged:
                raise OperationalError("server closed the connection unexpectedly")

    def execute(run, sql, *arguments):
        if lost and "SAVEPOINT" not in sql:
            raise OperationalError("the connection is lost")
        return run(sql, *arguments)

    with patch.object(transactions, "atomic", committing), connection.execute_wrapper(execute):
        yield
    assert lost, f"no {act} was committed"
