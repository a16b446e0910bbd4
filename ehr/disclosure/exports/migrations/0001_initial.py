from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Export",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("account", models.CharField(db_index=True, max_length=32)),
                ("job", models.CharField(max_length=32)),
                ("event", models.BigIntegerField()),
                ("expires", models.BigIntegerField()),
                ("sealed_order", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Parcel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("export", models.CharField(max_length=32)),
                ("file", models.CharField(max_length=80)),
                ("owner", models.CharField(db_index=True, max_length=32)),
                ("sealed", models.BinaryField()),
            ],
            options={
                "indexes": [models.Index(fields=["export", "file"], name="parcel_by_file")],
            },
        ),
    ]
