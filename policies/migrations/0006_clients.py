import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("policies", "0005_home_address"),
    ]

    operations = [
        migrations.CreateModel(
            name="Assertion",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("expires", models.BigIntegerField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Client",
            fields=[
                (
                    "account",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("keys", models.JSONField(default=list)),
                ("jwks_url", models.TextField(blank=True)),
                ("purposes", models.TextField()),
                ("scopes", models.TextField()),
                ("per_minute", models.IntegerField()),
                ("edition", models.IntegerField(default=0)),
                ("minute", models.BigIntegerField(default=0)),
                ("used", models.IntegerField(default=0)),
                ("last_token", models.BigIntegerField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="token",
            name="purpose",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="token",
            name="scopes",
            field=models.TextField(db_default=""),
        ),
    ]
