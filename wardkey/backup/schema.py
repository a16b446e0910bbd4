"""Moving a database through migrations, so that a backup's rows are loaded into the tables that they came from.

All of it runs in one transaction, so no migration may need to run outside one, as `CREATE INDEX CONCURRENTLY` does.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import StateApps
from django.db.transaction import atomic

from policies.engine import VERSION
from wardkey.backup.archive import BackupError, Manifest
from wardkey.postgresql.base import without_time_limits

Migration = tuple[str, str]  # its app and its name


def latest() -> list[Migration]:
    """The last migration of each app, Django's and allauth's included."""
    return sorted(MigrationLoader(None).graph.leaf_nodes())


def require_known(manifest: Manifest) -> None:
    if manifest.engine > VERSION:
        raise BackupError("a later version of Wardkey made this backup; install that version or a newer one")
    if unknown := set(manifest.migrations) - MigrationLoader(None).graph.nodes.keys():
        raise BackupError(
            "a later version of Wardkey, or of a library that it uses, made this backup; install that version or a"
            f" newer one. This one lacks the migrations {', '.join(sorted(map('.'.join, unknown)))}"
        )


@contextmanager
def transaction() -> Iterator[None]:
    """A transaction in which migrations can run. To alter tables, SQLite must turn foreign keys off beforehand."""
    with without_time_limits(), connection.constraint_checks_disabled(), atomic(durable=True):
        yield
        connection.check_constraints()


def is_past(targets: Sequence[Migration]) -> bool:
    """Whether the database has had a migration that comes after these."""
    loader = MigrationLoader(connection)
    needed = {one for target in targets for one in loader.graph.forwards_plan(target)}
    return not needed.issuperset(loader.applied_migrations)


def migrate(targets: Sequence[Migration]) -> StateApps:
    """Migrates forwards, inside `transaction`. Returns the models as they are after those migrations."""
    return MigrationExecutor(connection, _check_before_each).migrate(targets).apps


def _check_before_each(step: str, *_: object) -> None:
    """PostgreSQL alters no table while the check of a row's foreign key is still deferred."""
    if step == "apply_start":
        connection.check_constraints()
