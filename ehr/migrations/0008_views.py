"""Adds the parts of views and link indexes, and the revisions by which they are kept up to date."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ehr", "0007_usage"),
    ]

    operations = [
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
