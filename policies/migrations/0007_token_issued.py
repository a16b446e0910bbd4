from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("policies", "0006_clients"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="issued",
            field=models.BigIntegerField(db_default=0),
        ),
    ]
