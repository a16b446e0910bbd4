"""Admissions, transfers, shifts and a leaver against concurrent reads, and what is slipped into the tables."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from msgspec import json, structs

from audit.models import Event
from ehr import gate
from ehr.gate.merges.merging import BY_A_SOURCE, merge
from policies import clock as time_source
from policies import ledger
from policies.accounts.users import change_account
from policies.actors import operator
from policies.editing import versions
from policies.engine import default_policy
from policies.engine.events import WARD, AssignmentSet, Duty
from policies.engine.policy import FEED
from policies.ledger import reconciling
from policies.ledger.history import decode
from policies.models import Account, Assignment, Rota
from policies.wards import rotas
from tests import stays, ward
from tests.stays import HOUR, member, reaches, send, stay

CODES, READERS, ROUNDS = ("A", "B"), 6, 24


@pytest.fixture(autouse=True)
def clock():
    """The real one. These tests check the log themselves."""


def busy_ward():
    """Each mover notes what it did, with the position in the log at which it held. Nothing here asks the engine."""
    versions.publish(by=operator(), policy=structs.replace(default_policy(), handover_minutes=0), base=1)
    ids, adt, charts = dict(zip(CODES, stays.add(*CODES), strict=True)), stays.feed(), [ward.admit() for _ in range(3)]
    nurses = {member(code): code for code in CODES for _ in range(2)}
    shift = time_source.now() - HOUR, time_source.now() + 12 * HOUR
    deeds, done, read, count = [], threading.Event(), threading.Condition(), Counter()

    def note(subject, state, chain, *acts):
        last = Event.objects.filter(chain=chain, act__in=acts, outcome="permit").order_by("id").last()
        deeds.append((last.id, subject, state))
        with read:  # so that reads fall between the changes however the threads are scheduled
            target = count["reads"] + READERS
            read.wait_for(lambda: count["reads"] >= target, timeout=120)

    def move(chart):
        for place in ["A", "B", None] * (ROUNDS // 3):
            send(adt, chart, stay(place) if place else stay(status="finished"))
            note(chart.id, place, chart.id, "assign", "unassign")

    def roster():
        for turn in range(ROUNDS):
            nurse, code = list(nurses.items())[turn % 3]
            rotas.set_shifts(by=operator(), shifts=[rotas.Shift(nurse.id, ids[code], *shift)])
            note(nurse.id, True, "org", "set-rota")
            if turn % 2:
                rotas.remove_shift(by=operator(), account=nurse.id, ward=ids[code], start=shift[0])
                note(nurse.id, False, "org", "set-rota")
            if turn == ROUNDS // 2:
                change_account(by=operator(), account=ward.account_of(leaver := list(nurses)[3]), active=False)
                note(leaver.id, False, "org", "administer")

    def look(seed):
        chance, released = random.Random(seed), 0
        while not done.is_set():
            try:
                gate.read(chance.choice(list(nurses)), gate.Search(chance.choice(charts).id, ["Patient"]))
                released += 1
            except gate.Refused:
                pass
            with read:
                count["reads"] += 1
                read.notify_all()
        return released

    def in_thread(work, *arguments):
        try:
            return work(*arguments)
        finally:
            connection.close()

    with ThreadPoolExecutor(READERS + len(charts) + 1) as pool:
        readers = [pool.submit(in_thread, look, seed) for seed in range(READERS)]
        try:
            for mover in [pool.submit(in_thread, roster), *(pool.submit(in_thread, move, one) for one in charts)]:
                mover.result()
        finally:
            done.set()
    ward_of, found = {nurse.id: code for nurse, code in nurses.items()}, Counter()
    state = dict.fromkeys(ward_of, True)
    reads = Event.objects.filter(act="search", outcome="permit").values_list("id", "data")
    for _, subject, what in sorted([*deeds, *((id_, "", decode(data)) for id_, data in reads)], key=lambda one: one[0]):
        if subject:
            state[subject] = what
        else:
            found["inside" if state[what.actor] and state.get(what.chain) == ward_of[what.actor] else "outside"] += 1
    return {
        **found,
        "released": sum(one.result() for one in readers),
        "reads": count["reads"],
        "problems": stays.replay_problems(),
    }


def test_nobody_reads_outside_a_stay_or_a_shift_and_the_log_replays(installation):
    found = installation.call(busy_ward)
    assert found["problems"] == ""
    assert "outside" not in found
    assert 0 < found["released"] == found["inside"] < found["reads"]


def slip_in_a_stay(nurse, chart, ward_id):
    Assignment.objects.create(patient=chart.id, record="x", holder=WARD + ward_id, by="operator", since=0)


def slip_in_a_shift(nurse, chart, ward_id):
    duty = Duty(WARD + stays.add("5E")[0], ((0, 2**50),), guest=True)
    Rota.objects.update_or_create(account=nurse.id, defaults={"duties": json.encode([duty]).decode()})


def slip_in_a_member(nurse, chart, ward_id):
    Account.objects.filter(id=nurse.id).update(wards=stays.add("5E")[0])


@pytest.mark.parametrize(
    ("slip", "table"), [(slip_in_a_stay, "assignment"), (slip_in_a_shift, "rota"), (slip_in_a_member, "account")]
)
def test_what_is_slipped_into_a_table_is_caught_by_replay_and_undone_by_a_rebuild(db, chart, adt, slip, table):
    nurse = member("4W")
    send(adt, chart, stay("5E"))
    slip(nurse, chart, stays.add("4W")[0])
    assert reaches(nurse, chart)
    assert "it was decided with the ties [care, staff], but the log gives [staff]" in stays.replay_problems()
    assert [one.what for one in reconciling.rebuild(by=operator(), progress=lambda *_: None)] == [table]
    assert not reaches(nurse, chart)


def test_a_merge_can_carry_over_no_stay_that_the_other_chart_lacks(db, chart):
    other, plain = ward.admit(), stays.feed(FEED)
    invented = [AssignmentSet("x", WARD + stays.add("4W")[0], "operator", 0)]
    with pytest.raises(gate.Refused, match="between linked charts"), ledger.transaction(plain, chart.id) as chains:
        chains[chart.id].record("carry-assignments", changes=invented)
    merge(plain, other.id, chart.id, act=BY_A_SOURCE, details={"source": "adt"})
    with ledger.transaction(plain, chart.id) as chains:
        chains[chart.id].record("carry-assignments", changes=invented)
    assert "that no linked chart has" in stays.replay_problems()
