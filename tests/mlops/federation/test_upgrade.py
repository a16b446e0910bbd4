"""A training run and a joint statistic that were under way in 0.4.0's tables finish after the upgrade."""

from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from mlops.joint import status
from mlops.models import Participation, Study, StudySite, unseal
from mlops.training import participation, run_status
from policies.actors import operator
from tests.mlops import runs
from tests.mlops.neighbours import Neighbour, agreed, asked, settle
from tests.mlops.research import set_budget


def migrate(targets=None):
    executor = MigrationExecutor(connection)
    return executor.migrate(targets or executor.loader.graph.leaf_nodes()).apps


def as_in_0_4_0(id_):
    """Moves the statistic to the tables of 0.4.0. Each value must open with the associated data of that version."""
    study, part, sites = (
        Study.objects.get(id=id_),
        Participation.objects.get(id=id_),
        StudySite.objects.filter(study=id_),
    )
    sites = list(sites)
    Study.objects.filter(id=id_).delete(), Participation.objects.filter(id=id_).delete()
    old = migrate([("joint", "0001_initial"), ("mlops", "0002_federation")]).get_model

    def same(row, names):
        return {name: getattr(row, name) for name in names.split()}

    def opens(sealed, context):
        assert unseal(sealed, context, object)
        return sealed

    old("joint.JointStatistic").objects.create(
        **same(study, "id by time dataset state round due"), question=study.query, roster=3,
        sealed_order=opens(study.sealed_plan, f"joint/{id_}/order"),
    )  # fmt: skip
    for one in sites:
        old("joint.JointSeat").objects.create(
            **same(one, "state answered"), statistic_id=id_, site=one.key,
            sealed_offer=opens(one.sealed_offer, f"joint/{id_}/offer/{one.key}"),
            sealed_share=one.sealed_share and opens(one.sealed_share, f"joint/{id_}/share/{one.key}"),
        )  # fmt: skip
    old("joint.JointPart").objects.create(
        **same(part, "id coordinator time state asked answered job"),
        sealed_proposal=opens(part.sealed_plan, f"joint-part/{id_}/proposal"),
        sealed_approval=opens(part.sealed_approval, f"joint-part/{id_}/approval"),
        sealed_round=opens(part.sealed_inbox, f"joint-part/{id_}/round"),
    )
    run, own = old("mlops.Run").objects.get(), old("mlops.Part").objects.get()
    opens(run.sealed_plan, f"run/{run.id}/plan"), opens(run.sealed_course, f"run/{run.id}/course")
    opens(own.sealed_approval, f"part/{run.id}/approval"), opens(own.sealed_inbox, f"part/{run.id}/turn")


def finish_across_an_upgrade():
    runs.upload_markers()
    set_budget("markers", "2000")
    north, south = Neighbour("North"), Neighbour("South")
    participation.approve(by=operator(), run=runs.proposed())
    runs.settle(until=Participation.objects.filter(answered=2).exists)
    agreed(id_ := asked(operator(), "markers"), north, south)
    north.call(north.share(id_, [10]))
    as_in_0_4_0(id_)
    migrate()
    south.call(south.share(id_, [10]))
    settle(), runs.settle()
    return {
        "count": status.outcome(operator(), status.find(operator(), id_[:8])).answer.cells[0].value,
        "asking again is free": asked(operator(), "markers") == id_,
        "runs": [one.state for one in run_status.runs(operator())],
    }


def test_both_go_on_where_they_were(installation):
    assert installation.call(finish_across_an_upgrade) == {"count": 320, "asking again is free": True, "runs": ["done"]}
