"""Adds the function with which `audit.chains.append_if_next` locks a chain on PostgreSQL."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

FUNCTION = """
CREATE OR REPLACE FUNCTION audit_lock_chain(state_class integer, chain_class integer, chain_key integer)
RETURNS bigint VOLATILE LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_advisory_xact_lock_shared(state_class, 0), pg_advisory_xact_lock(chain_class, chain_key);
    RETURN (SELECT coalesce(max(seq) + 1, 0) FROM audit_event WHERE chain = 'org');
END $$"""


def create_function(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(FUNCTION, None)


class Migration(migrations.Migration):
    dependencies = [("audit", "0005_versions")]
    operations = [migrations.RunPython(create_function)]
