from typing import Any

from django.db import migrations


def _move(apps: Any, schema_editor: Any) -> None:
    """Ciphertext is copied as it is. A site that has joined is on the roster of the statistic's present round."""
    study, site, participation = (apps.get_model("mlops", name) for name in ("Study", "StudySite", "Participation"))
    for row in apps.get_model("joint", "JointStatistic").objects.values().iterator(20):
        del row["roster"]
        renamed = _renamed(row, question="query", sealed_order="sealed_plan", sealed_outcome="sealed_progress")
        study.objects.create(kind="joint", **renamed)
    for old in apps.get_model("joint", "JointSeat").objects.iterator(20):
        site.objects.create(
            study_id=old.statistic_id,
            key=old.site,
            state=old.state,
            asked=old.statistic.round if old.state == "joined" else 0,
            answered=old.answered,
            sealed_offer=old.sealed_offer,
            sealed_share=old.sealed_share,
        )
    for row in apps.get_model("joint", "JointPart").objects.values().iterator(20):
        renamed = _renamed(row, sealed_proposal="sealed_plan", sealed_round="sealed_inbox")
        participation.objects.create(kind="joint", **renamed)


def _renamed(row: dict[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in row.items()}


class Migration(migrations.Migration):
    dependencies = [("joint", "0001_initial"), ("mlops", "0003_studies")]

    operations = [
        migrations.RunPython(_move, migrations.RunPython.noop),
        migrations.DeleteModel("JointSeat"),
        migrations.DeleteModel("JointStatistic"),
        migrations.DeleteModel("JointPart"),
    ]
