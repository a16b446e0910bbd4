"""The other hospitals of `wardkey demo --federation` have no portal, so they must answer by themselves."""

import pytest

from mlops.joint import status
from policies.actors import operator
from tests.mlops.joint.test_participation import Coordinator
from tests.mlops.neighbours import Neighbour
from tests.mlops.research import uploaded
from wardkey.demo.neighbour import decide_joint_statistics


@pytest.mark.parametrize(("table", "decision"), [("our-tests", "joined"), ("our-costs", "declined")])
def test_a_joint_question_is_approved_if_a_table_fits_it_and_is_never_left_waiting(db, table, decision):
    uploaded("5000", table)
    id_, _ = Coordinator("North").invite(Neighbour("South"))
    decide_joint_statistics()
    assert status.find(operator(), id_).part == decision
