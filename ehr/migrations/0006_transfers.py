from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ehr", "0005_openings"),
    ]

    operations = [
        migrations.CreateModel(
            name="Transfer",
            fields=[
                ("id", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("account", models.CharField(max_length=32)),
                ("recipient", models.CharField(blank=True, max_length=32)),
                ("time", models.BigIntegerField()),
                ("transcript", models.TextField()),
                ("jwks", models.TextField()),
                ("sent", models.BigIntegerField(default=0)),
                ("claim", models.TextField(blank=True)),
                ("opening", models.TextField(blank=True)),
                ("implicates", models.CharField(blank=True, max_length=16)),
            ],
        ),
        migrations.CreateModel(
            name="TransferRequirement",
            fields=[
                ("organisation", models.CharField(max_length=32, primary_key=True, serialize=False)),
            ],
        ),
    ]
