"""Makes the log append-only, and queues each new event for the sequencer.

SQLite drops a table's triggers when Django rebuilds the table, so a migration that alters one must create them again.
"""

from collections.abc import Iterator

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

REFUSAL = "'the log is append-only'"
# Each table, and the rows that a new one would clash with.
TABLES = {
    "audit_event": "id = NEW.id OR (chain = NEW.chain AND seq = NEW.seq)",
    "audit_leaf": "position = NEW.position OR event_id = NEW.event_id",
    "audit_signedcheckpoint": "id = NEW.id OR (origin = NEW.origin AND size = NEW.size)",
}
ENQUEUE = "INSERT INTO audit_unsealed (event_id) VALUES (NEW.id);"


def sqlite() -> Iterator[str]:
    refuse = f"BEGIN SELECT RAISE(ABORT, {REFUSAL}); END"
    for table, clash in TABLES.items():
        yield f"CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} {refuse}"
        yield f"CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} {refuse}"
        # INSERT OR REPLACE deletes without firing the trigger above.
        clashes = f"EXISTS (SELECT 1 FROM {table} WHERE {clash})"
        yield f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} WHEN {clashes} {refuse}"
    yield f"CREATE TRIGGER audit_event_enqueue AFTER INSERT ON audit_event BEGIN {ENQUEUE} END"


def postgresql() -> Iterator[str]:
    function = "CREATE FUNCTION {}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {} END $$".format
    yield function("audit_refuse", f"RAISE integrity_constraint_violation USING MESSAGE = {REFUSAL};")
    for table in TABLES:
        yield (
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
            " FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()"
        )
    yield function("audit_enqueue", f"{ENQUEUE} RETURN NULL;")
    yield "CREATE TRIGGER audit_event_enqueue AFTER INSERT ON audit_event FOR EACH ROW EXECUTE FUNCTION audit_enqueue()"


def create_triggers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in postgresql() if editor.connection.vendor == "postgresql" else sqlite():
        editor.execute(statement, None)
    editor.execute("INSERT INTO audit_unsealed (event_id) SELECT id FROM audit_event")


class Migration(migrations.Migration):
    dependencies = [("audit", "0002_tree")]
    operations = [migrations.RunPython(create_triggers)]
