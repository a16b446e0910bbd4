from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0002_queue"),
    ]

    operations = [
        migrations.CreateModel(
            name="Piece",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("parcel", models.CharField(db_index=True, max_length=32)),
                ("job", models.CharField(blank=True, max_length=32)),
                ("file", models.IntegerField()),
                ("number", models.IntegerField()),
                ("stored", models.BigIntegerField()),
                ("sealed", models.BinaryField()),
            ],
        ),
    ]
