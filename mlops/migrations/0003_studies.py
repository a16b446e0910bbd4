from django.db import migrations, models


class Migration(migrations.Migration):
    """Makes the tables of training runs hold joint statistics too. `joint.0002` then moves those in."""

    dependencies = [("mlops", "0002_federation")]

    operations = [
        migrations.RemoveConstraint("seat", "one_seat_for_a_site"),
        migrations.RenameModel("Run", "Study"),
        migrations.RenameModel("Seat", "StudySite"),
        migrations.RenameModel("Part", "Participation"),
        migrations.RenameField("study", "turn", "round"),
        migrations.RenameField("study", "sealed_course", "sealed_progress"),
        migrations.RenameField("studysite", "run", "study"),
        migrations.RenameField("studysite", "site", "key"),
        migrations.RenameField("registeredmodel", "sealed_standing", "sealed_status"),
        migrations.AlterField(
            "studysite", "study", models.ForeignKey("mlops.study", models.CASCADE, related_name="sites")
        ),
        migrations.AddField("study", "kind", models.CharField(max_length=8, default="run"), preserve_default=False),
        migrations.AddField("study", "query", models.CharField(max_length=32, blank=True)),
        migrations.AddField(
            "participation", "kind", models.CharField(max_length=8, default="run"), preserve_default=False
        ),
        migrations.AddConstraint(
            "studysite", models.UniqueConstraint(fields=("key", "study"), name="one_row_for_a_site_in_a_study")
        ),
    ]
