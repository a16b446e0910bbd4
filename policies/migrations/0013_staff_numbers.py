from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("policies", "0012_apps")]

    operations = [
        migrations.CreateModel(
            "StaffNumber",
            [
                ("id", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("sealed", models.BinaryField()),
            ],
        )
    ]
