"""Adds the parts of views and link indexes, and the revisions by which they are kept up to date."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def drop_pattern_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Django makes a second index, for LIKE, on a text key in PostgreSQL. No statement uses this one."""
    editor.execute("DROP INDEX IF EXISTS ehr_record_id_4f3065e2_like")


class Migration(migrations.Migration):
    dependencies = [
        ("ehr", "0007_usage"),
    ]

    operations = [
        migrations.RunPython(drop_pattern_index),
        migrations.CreateModel(
            name="Part",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "owner", "family", "name", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("owner", models.CharField(max_length=32)),
                ("family", models.CharField(max_length=32)),
                ("name", models.CharField(max_length=64)),
                ("saved", models.BigIntegerField()),
                ("sealed", models.BinaryField()),
            ],
        ),
        migrations.RemoveIndex(
            model_name="record",
            name="record_by_type",
        ),
        migrations.AddField(
            model_name="chart",
            name="views_from",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="record",
            name="revision",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddIndex(
            model_name="record",
            index=models.Index(fields=["owner", "type", "revision"], name="record_by_revision"),
        ),
    ]
