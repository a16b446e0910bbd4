import random
from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from audit import sequencer, tallies
from audit.models import Bookmark, Event
from audit.search import Search
from audit.tallies import QUARTER
from policies.engine import VERSION

END = 40 * QUARTER


def append(first, count):
    draw = random.Random(first)
    Event.objects.bulk_create(
        Event(
            chain="c", seq=n, time=draw.randrange(END), act=draw.choice("ab"), role=draw.choice("rs"), actor="u",
            outcome=draw.choice(["permit", "deny"]), purpose="BTG" if n % 7 == 0 else "TREAT", hash=bytes(32), data=b"",
            engine=VERSION,
        )
        for n in range(first, first + count)
    )  # fmt: skip


@pytest.fixture
def log(db, monkeypatch):
    """Some events are tallied, some only sequenced and some not even that. Their times are in no order."""
    monkeypatch.setattr(tallies, "_BATCH", 64)
    append(0, 300)
    sequencer.sequence()
    while tallies.advance():
        pass
    append(300, 3)
    sequencer.sequence()
    append(303, 3)


def test_counts_are_of_the_sequenced_events_however_far_the_job_has_got(log):
    start, end = 3 * QUARTER, 33 * QUARTER
    sequenced = Event.objects.filter(leaf__isnull=False, time__gte=start, time__lt=end)
    for _ in range(2):
        counts = tallies.count(start, end)
        assert counts.by_sort == Counter(sequenced.values_list("role", "purpose", "act", "outcome"))
        assert counts.by_quarter == Counter((one.time // QUARTER * QUARTER, one.outcome) for one in sequenced)
        assert counts.checkpoint.size == tallies.tree_size()
        tallies.advance()


def test_a_batch_that_another_worker_has_tallied_is_not_counted_again(log, monkeypatch):
    before, stale = tallies.count(0, END), Bookmark.of(tallies.FOLLOWER)
    tallies.advance()
    with monkeypatch.context() as patch:
        patch.setattr(Bookmark, "of", lambda follower: stale)
        tallies.advance()
    assert tallies.count(0, END) == before


@pytest.mark.parametrize(
    "search", [Search(purpose="BTG"), Search(QUARTER + 5, END - 9, "a", "deny", purpose="TREAT"), Search(purpose="X")]
)
@pytest.mark.parametrize("caught_up", [False, True])
def test_a_search_by_purpose_finds_what_a_scan_would(log, search, caught_up):
    if caught_up:
        sequencer.sequence()
        tallies.advance()
    found = more = search.page(size=7)
    while more:
        found = found + (more := search.page(found[-1], size=7))
    assert found == list(search.events().order_by("-time", "-id"))


@pytest.mark.parametrize(
    "search",
    [
        Search(), Search(0, END), Search(act="a"), Search(role="r"), Search(outcome="deny"), Search(actor="u"),
        Search(chain="c"), Search(purpose="BTG"), Search(role="r", purpose="BTG"), Search(besides="v"),
    ],
    ids=repr,
)  # fmt: skip
def test_no_page_or_count_scans_the_log(log, search):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL rightly scans a table this small")
    first = search.page(size=5)
    with CaptureQueriesContext(connection) as asked:
        search.page(first[-1], size=5)
        tallies.count(0, END)
    with connection.cursor() as cursor:
        steps = [row[-1] for query in list(asked) for row in cursor.execute(f"EXPLAIN QUERY PLAN {query['sql']}")]
    assert any(step.startswith("SEARCH audit_event") for step in steps)
    assert [
        step for step in steps if step.startswith(("SCAN audit_event", "SCAN audit_leaf", "SCAN audit_tally"))
    ] == []
    assert "USE TEMP B-TREE FOR ORDER BY" not in steps
