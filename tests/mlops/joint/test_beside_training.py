"""Joint statistics and training runs share a client, a budget and a patient's accounting."""

import pytest
from django.utils.timezone import localdate

from ehr.oversight.reports import disclosures
from mlops.datasets import catalogue
from mlops.federation import peers
from mlops.federation.peers import FederationError
from mlops.joint import status
from mlops.joint.messages import Round, meaning_of
from mlops.modelling.recipe import make_recipe
from mlops.releases.queries import Question, plan
from mlops.training import participation as training
from mlops.training import run_status
from mlops.training.protocol.plan import Site, new_plan
from policies.actors import operator
from policies.models import Spending
from privacy.dp.cost import EPSILON
from tests.mlops import runs
from tests.mlops.joint.test_participation import Coordinator
from tests.mlops.neighbours import Neighbour, agreed, asked, settle
from tests.mlops.research import agree, set_budget
from tests.ward import admit, user
from tests.wardkey.verifier.logs import check, exported


def test_a_statistic_is_answered_in_the_middle_of_a_run_and_the_researcher_pays_for_both(db):
    runs.upload_markers()
    set_budget("markers", "2000")
    researcher, others = user("researcher"), [Neighbour("North"), Neighbour("South")]
    training.approve(by=operator(), run=(run := runs.proposed(by=researcher)))
    runs.settle(until=Spending.objects.exists)
    agreed(id_ := asked(researcher, "markers"), *others)
    for one in others:
        one.call(one.share(id_, [10]))
    settle()
    assert status.outcome(researcher, status.find(researcher, id_)).answer.cells[0].value == 320
    assert run_status.find(researcher, run).state != "done"
    runs.settle()
    assert run_status.find(researcher, run).state == "done"
    assert sum(Spending.objects.filter(stage="released").values_list("epsilon", flat=True)) == 1003 * EPSILON
    assert check(exported()).ok


def test_another_hospitals_statistic_is_in_the_accounting_and_leaves_less_of_its_share_for_training(db):
    set_budget(share="1002")
    agree(chart := admit())
    north, south, schema = Coordinator("North"), Neighbour("South"), catalogue.by_id("medical-costs").schema
    query = plan(question := Question(statistic="count", epsilon="1000"), schema)
    proposed = {"question": question, "wording": str(query), "meaning": meaning_of(query, schema)}
    id_, _ = north.invite(south, dataset="medical-costs", **proposed)
    north.tell(Round(id_, 1, (north.approved(id_), north.offer(id_), south.offer(id_))))
    period = disclosures.accountable(localdate())
    (entry,) = disclosures.accounting(by=user("privacy-officer"), patient=chart.id, period=period)
    assert (entry.name, entry.organisation) == ("Dr Okafor", "North")

    recipe, us = make_recipe(schema, {"target": "charges"}), Site(peers.identity().key, "Us")
    training.receive_plan(north.key, run := new_plan("m", "medical-costs", recipe, Site(north.key, "North"), [us]))
    with pytest.raises(FederationError, match="has 2 and"):
        training.approve(by=operator(), run=run.id)
