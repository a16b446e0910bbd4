"""Has `audit_lock_chain` find the end of the organisation's chain by one step in its index.

For max(), PostgreSQL reads the whole chain if its statistics say that the chain is short, as they do after an import.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

FUNCTION = """
CREATE OR REPLACE FUNCTION audit_lock_chain(state_class integer, chain_class integer, chain_key integer)
RETURNS bigint VOLATILE LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_advisory_xact_lock_shared(state_class, 0), pg_advisory_xact_lock(chain_class, chain_key);
    RETURN coalesce((SELECT seq + 1 FROM audit_event WHERE chain = 'org' ORDER BY seq DESC LIMIT 1), 0);
END $$"""


def replace_function(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(FUNCTION, None)


class Migration(migrations.Migration):
    dependencies = [("audit", "0006_lock_chain")]
    operations = [migrations.RunPython(replace_function)]
