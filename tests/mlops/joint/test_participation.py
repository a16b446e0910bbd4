"""This hospital as a site in a statistic that another has asked for."""

import math

import pytest
from msgspec.structs import replace

from mlops.datasets.schema import DatasetError
from mlops.federation import peers
from mlops.federation.peers import FederationError
from mlops.joint import masking, participation, status
from mlops.joint.messages import Invitation, Leaving, Proposal, Round, Share, meaning_of
from mlops.models import Participation
from mlops.releases import spending
from mlops.releases.queries import Question, plan
from policies.actors import operator
from policies.models import Spending
from privacy.dp.cost import RHO
from tests.mlops.neighbours import Neighbour, work
from tests.mlops.research import set_budget, uploaded
from tests.mlops.tables import SCHEMA
from tests.ward import user
from tests.wardkey.verifier.logs import check, exported


class Coordinator(Neighbour):
    def tell(self, news):
        """Returns what this hospital then sends."""
        letters, waiting = [], [news]

        def send(call):
            letters.extend(filter(None, [call.letter]))
            return waiting.pop() if waiting and not call.letter else None

        while participation.exchange(self.key, send) or work():
            pass
        return letters

    def invite(self, third, **changes):
        query = plan(question := Question(statistic="count", epsilon="1000", by=("age",)), SCHEMA)
        proposal = Proposal(
            1, "0" * 32, self.key, (self.key, third.key, peers.identity().key), "tests", question, query.epsilon, 0,
            str(query), meaning_of(query, SCHEMA), "Dr Okafor", "",
        )  # fmt: skip
        self.proposal = replace(proposal, **changes)
        return self.proposal.id, self.tell(Invitation(self.proposal))

    def approved(self, id_):
        participation.approve(by=operator(), id_=id_)
        return self.tell(None)[0]


@pytest.fixture
def north(db):
    uploaded("5000")
    return Coordinator("North")


@pytest.fixture
def south(db):
    return Neighbour("South")


def test_a_share_says_nothing_alone_and_is_charged_to_the_hospital_that_asked(north, south):
    id_, _ = north.invite(south)
    asked = Round(id_, 1, (north.approved(id_), north.offer(id_), south.offer(id_)))
    (share,) = north.tell(asked)
    assert min(map(abs, masking.total([share.masked]))) > 10**6
    theirs = [masking.masked([0] * 10, one.secret, asked) for one in (north, south)]
    assert masking.total([share.masked, *theirs]) == [0, 0, 0, 1, 0, 1, 0, 1, 0, 0]
    assert north.tell(asked) == []
    assert [(one.name, one.spent) for one in spending.statement(operator(), "tests").holders] == [("North", 10**9)]
    assert check(exported()).ok
    assert status.recent(user("researcher")) == []


def test_another_hospital_is_held_to_a_researchers_share(north, south):
    set_budget("tests", share="1")
    with pytest.raises(FederationError, match="has 1 left for them"):
        north.approved(north.invite(south)[0])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"wording": "Something harmless"}, "does not fit"), ({"meaning": bytes(32)}, "does not fit"),
     ({"rho": 10**6 * RHO}, "cost more than it says"), ({"dataset": "lost"}, "no dataset"),
     ({"question": Question(statistic="extract", size=5)}, "can't add up"),
     ({"question": Question(statistic="sum", column="x")}, "can't answer it")],
)  # fmt: skip
def test_a_proposal_that_is_not_what_it_says_cannot_be_approved(north, south, changes, cause):
    with pytest.raises(DatasetError, match=cause):
        north.approved(north.invite(south, **changes)[0])


def test_a_proposal_with_a_stranger_cannot_be_approved(north):
    with pytest.raises(FederationError, match="has not been introduced"):
        north.approved(north.invite(Neighbour("Nobody", introduced=False))[0])


@pytest.mark.parametrize("fault", ["two sites", "a site twice", "an unsigned key", "an outsider"])
def test_a_roster_that_would_unmask_the_site_gets_no_share_and_costs_nothing(north, south, fault):
    id_, _ = north.invite(south)
    third = {
        "two sites": [],
        "a site twice": [north.offer(id_)],
        "an unsigned key": [replace(south.offer(id_), masking=bytes(range(32)))],
        "an outsider": [Neighbour("West").offer(id_)],
    }[fault]
    assert north.tell(Round(id_, 1, (north.approved(id_), north.offer(id_), *third))) == [Leaving(id_, "failed")]
    assert not Spending.objects.exists()


def test_a_site_that_has_forgotten_its_draw_does_not_draw_again(north, south):
    id_, _ = north.invite(south)
    assert isinstance(north.tell(Round(id_, 1, (north.approved(id_), north.offer(id_), south.offer(id_))))[0], Share)
    Participation.objects.all().delete()  # as a restore does
    assert north.invite(south)[1] == [Leaving(id_, "declined")]


def test_a_proposal_that_could_not_be_stored_is_declined(north, south):
    id_, letters = north.invite(south, question=Question(statistic="survival", at=(math.nan,)))
    assert (letters, status.recent(operator())) == ([Leaving(id_, "declined")], [])
