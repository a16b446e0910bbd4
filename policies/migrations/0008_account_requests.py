from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("policies", "0007_token_issued"),
    ]

    operations = [
        migrations.CreateModel(
            name="AccountRequest",
            fields=[
                ("account", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("seq", models.BigIntegerField()),
                ("by", models.CharField(max_length=32)),
                ("time", models.BigIntegerField()),
                ("text", models.TextField()),
            ],
        ),
    ]
