"""Each table is whole: every state has a row, every move has a mover and a goal, and the manual agrees."""

from pathlib import Path
from typing import get_args

import pytest

from ehr.metadata import queues
from ehr.metadata.states import bills, encounters, prescriptions, referrals
from ehr.oversight import review_states
from ehr.workflows.queues.listing import RULES
from policies.accounts import invitations
from policies.engine.acts import ACTS
from policies.states import FOLLOWS, TIME
from tests import ward
from tests.ehr.metadata.charts import resolved

TABLES = {
    "Encounters": encounters,
    "Prescriptions": prescriptions,
    "Referrals": referrals,
    "Bills": bills,
    "Reviews": review_states,
    "Invitations": invitations,
}
each_table = pytest.mark.parametrize("heading", TABLES)


@each_table
def test_every_state_has_a_row_and_every_move_a_mover_and_a_state_to_lead_to(heading):
    states = TABLES[heading].STATES
    assert list(states) == list(get_args(TABLES[heading].Name))
    moves = [move for state in states.values() for move in state.moves.items()]
    assert {to for to, _ in moves} <= states.keys()
    assert {mover for _, mover in moves} <= {*ACTS, TIME, FOLLOWS}


@each_table
def test_from_every_state_there_is_a_way_to_one_that_is_final(heading):
    states = TABLES[heading].STATES
    ending = {name for name, state in states.items() if not state.moves}
    while more := {name for name, state in states.items() if ending & state.moves.keys()} - ending:
        ending |= more
    assert ending == states.keys()


@each_table
def test_the_manual_lists_the_same_states(heading):
    manual = (Path(__file__).parents[4] / "docs/reference/states.md").read_text()
    section = manual.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    assert [line.split("`")[1] for line in section.splitlines() if line.startswith("| `")] == list(
        TABLES[heading].STATES
    )


def test_every_queue_is_fed_by_a_state_and_worked_by_someone():
    fed = {state.queue for table in (encounters, prescriptions, bills) for state in table.STATES.values()} - {None}
    assert fed | {"ward-orders"} == set(get_args(queues.Queue)) == RULES.keys() == queues.TYPES.keys()


@pytest.mark.parametrize(
    ("make", "state_of", "expected"),
    [
        (
            ward.encounter,
            encounters.state_of,
            "planned:planned arrived:open triaged:open in-progress:open onleave:open finished:finished"
            " cancelled:cancelled entered-in-error:retracted unknown:planned Cancelled:cancelled",
        ),
        (
            ward.prescription,
            lambda record: prescriptions.state_of(record, ()),
            "active:noted on-hold:noted cancelled:stopped completed:finished entered-in-error:retracted"
            " stopped:stopped draft:noted unknown:noted Stopped:stopped",
        ),
        (
            ward.claim,
            lambda record: bills.state_of(record, ()),
            "active:submitted cancelled:cancelled draft:cancelled entered-in-error:retracted",
        ),
    ],
)
def test_every_status_that_a_source_can_send_has_a_state(make, state_of, expected):
    expected = dict(pair.split(":") for pair in expected.split())
    chart = resolved(ward.patient(), *(make(f"r-{n}", status=status) for n, status in enumerate(expected)))
    found = {one.key: state_of(one) for one in chart.values() if one.type != "Patient"}
    assert [found[f"r-{n}"] for n in range(len(expected))] == list(expected.values())
