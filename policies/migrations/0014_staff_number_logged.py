from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("policies", "0013_staff_numbers")]

    operations = [migrations.AddField("StaffNumber", "logged", models.BooleanField(default=False))]
