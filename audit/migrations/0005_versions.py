"""Makes the database refuse an event of an older version than the last.

A process of an earlier Wardkey that is left running, or started again, would otherwise break the log for good.
"""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

REFUSAL = "'a later Wardkey has upgraded this database'"
IS_OLDER = "COALESCE(NEW.engine, 1) < (SELECT engine FROM audit_event ORDER BY id DESC LIMIT 1)"


def create_trigger(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    trigger = "CREATE TRIGGER audit_event_no_fallback BEFORE INSERT ON audit_event"
    if editor.connection.vendor == "sqlite":
        editor.execute(f"{trigger} WHEN {IS_OLDER} BEGIN SELECT RAISE(ABORT, {REFUSAL}); END", None)
        return
    body = f"IF {IS_OLDER} THEN RAISE integrity_constraint_violation USING MESSAGE = {REFUSAL}; END IF; RETURN NEW;"
    editor.execute(f"CREATE FUNCTION audit_no_fallback() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$")
    editor.execute(f"{trigger} FOR EACH ROW EXECUTE FUNCTION audit_no_fallback()", None)


class Migration(migrations.Migration):
    dependencies = [("audit", "0004_tallies")]
    operations = [
        migrations.AddField("event", "engine", models.SmallIntegerField(null=True)),
        migrations.RunPython(create_trigger),
    ]
