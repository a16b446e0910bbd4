import pytest

from audit.models import Event
from audit.search import Search
from policies.engine import VERSION


@pytest.mark.parametrize(
    ("search", "wanted"),
    [
        (Search(end=100), range(20)),
        (Search(start=2, end=4), range(6, 12)),
        (Search(act="odd"), range(1, 20, 2)),
        (Search(act="odd", outcome="deny"), [5, 15]),
        (Search(actor="", end=100), range(20)),
        (Search(chain="c", role="r1"), range(1, 20, 3)),
    ],
)
def test_pages_give_each_match_once_newest_first_even_within_one_millisecond(db, search, wanted):
    Event.objects.bulk_create(
        Event(
            chain="c", seq=n, time=n // 3, act="odd" if n % 2 else "even", outcome="permit" if n % 5 else "deny",
            role=f"r{n % 3}", engine=VERSION, hash=b"", data=b"",
        )
        for n in range(20)
    )  # fmt: skip
    found = search.page(size=4)
    while more := search.page(found[-1], size=4):
        found += more
    assert [event.seq for event in found] == list(reversed(wanted))
