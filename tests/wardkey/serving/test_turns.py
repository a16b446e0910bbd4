"""The order in which Django's thread serves its clients."""

from functools import partial
from queue import SimpleQueue
from threading import Event

from wardkey.serving.turns import Turns


def test_clients_alternate_and_each_keeps_its_own_order():
    turns, begin, served = Turns(), Event(), SimpleQueue()
    turns.add("first", begin.wait)
    for task in ("a1", "a2", "a3", "b1", "b2", "c1"):
        turns.add(task[0], partial(served.put, task))
    begin.set()
    assert [served.get(timeout=60) for _ in range(6)] == ["a1", "b1", "c1", "a2", "b2", "a3"]
