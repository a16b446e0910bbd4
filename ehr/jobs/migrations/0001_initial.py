from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=64)),
                ("actor", models.CharField(max_length=32)),
                ("created", models.BigIntegerField()),
                ("state", models.CharField(default="queued", max_length=8)),
                ("attempt", models.IntegerField(default=0)),
                ("due", models.BigIntegerField()),
                ("done", models.BigIntegerField(default=0)),
                ("total", models.BigIntegerField(default=0)),
                ("cause", models.TextField(blank=True)),
                ("sealed_order", models.BinaryField()),
                ("sealed_result", models.BinaryField(default=b"")),
            ],
            options={
                "indexes": [models.Index(fields=["state", "due"], name="job_by_due")],
            },
        ),
    ]
