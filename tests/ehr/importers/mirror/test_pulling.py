"""A mirror misses nothing, whatever its server's habits, and keeps its credentials to itself."""

import random
from contextlib import ExitStack
from email.utils import formatdate

import msgspec
import pytest
from joserfc.jwk import ECKey

from ehr.feeds import register
from ehr.feeds.models import Feed
from ehr.importers.mirror import client, deletions, pulling, retrying
from ehr.importers.mirror.client import PullError
from ehr.importers.mirror.settings import Settings
from ehr.jobs import attempts
from ehr.jobs.models import Job
from ehr.models.records import Chart
from policies import clock
from policies.actors import operator
from tests import ward
from tests.ehr.importers.importing import load
from tests.ehr.importers.mirror.upstream import Upstream
from tests.partner import new_key
from tests.ward import observation, patient, ref, resource

pytestmark = pytest.mark.django_db

TYPES = ("DocumentReference", "Observation", "Patient")
HOUR = 3_600_000


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda **habits: stack.enter_context(Upstream(**habits).serving())


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(client, "time", type("Time", (), {**vars(client.time), "sleep": (slept := []).append}))
    return slept


def follow(server, **more):
    settings = Settings(**{"url": server.base, "token": "secret", "types": TYPES} | more)
    register.set_feed(by=operator(), name="up", settings=msgspec.to_builtins(settings))


def pull():
    return pulling.pull(Feed.objects.get(), lambda *_: None)


def stored():
    charts = Chart.inside_the_gate.exclude(id="org").values_list("id", flat=True)
    return {f"{one.type}/{one.key}": one for chart in charts for one in ward.stored(chart).values() if not one.shadowed}


def converged(server):
    return {name: one.revised for name, one in stored().items()} == {
        name: server.changed(one) for name, one in server.records.items()
    }


@pytest.mark.parametrize(
    "habits",
    [{"exports": True}, {}, {"links": False}, {"links": False, "totals": False}, {"sorts": False}],
    ids=["export", "search", "no links", "no links or totals", "no order"],
)
def test_the_mirror_converges_through_ties_moves_and_late_commits(serve, habits):
    server, chance = serve(**habits), random.Random(7)
    server.put(patient(), patient("q", "Bertil", "Vask"))
    follow(server)
    for _ in range(5):
        server.now += chance.choice([1000, HOUR])
        for number in chance.sample(range(20), 8):
            late, subject = chance.choice([0, 0, 0, 1, 500]), ref(f"Patient/{chance.choice('ppq')}")
            server.put(observation(f"o{number}", chance.randrange(9), subject=subject), ago=late)
        server.delete(f"Observation/o{number}")
        assert not pull().rejected and converged(server)
        server.put(observation(f"late{server.now}"), ago=60_000)
    pull()
    assert converged(server) and set(pull().outcomes) == {"unchanged"}


@pytest.mark.parametrize("says_gone", [True, False], ids=["410", "404"])
def test_searches_find_deletions_a_few_charts_at_a_time(serve, monkeypatch, says_gone):
    monkeypatch.setattr(deletions, "MOST_RECORDS", 1)
    server = serve()
    server.says_gone = says_gone
    server.put(patient(), patient("q", "Bertil", "Vask"), observation("kept"), ago=HOUR)
    server.put(*(observation(key, subject=ref(f"Patient/{key}")) for key in "pq"), ago=HOUR)
    follow(server)
    pull()
    server.delete("Observation/p")
    server.delete("Observation/q")
    assert sorted(pull().outcomes["withdrawn"] for _ in range(3)) == [0, 1, 1] and converged(server)


def test_a_404_deletes_nothing_that_the_server_never_had_or_whose_patient_it_has_lost(serve):
    server = serve()
    server.put(patient(), observation("mirrored"))
    follow(server)
    load(patient(), observation("archived"), source="up")
    pull()
    server.records.clear()
    pull()
    assert set(stored()) == {"Patient/p", "Observation/archived", "Observation/mirrored"}


def test_records_that_can_never_be_placed_neither_hold_the_cursor_nor_come_for_ever(serve, monkeypatch):
    monkeypatch.setattr(retrying, "MOST_WAITING", 2)
    server = serve(exports=True)
    faulty = ward.note("d", date="May", content=[{"attachment": {"url": "Binary/b"}}])
    server.put(patient(), faulty, *(resource("Task", f"t{n}", status="ready") for n in range(3)), ago=HOUR)
    server.answers["Binary/b"] = [(200, {"Content-Type": "text/plain"}, b"Seen.")] * 9
    follow(server)
    assert [len(pull().rejected) for _ in range(3)] == [5, 2, 0]


def test_a_record_that_changes_during_a_search_hides_no_other(serve):
    server = serve()
    server.put(patient(), ago=HOUR)
    for number in range(9):
        server.put(observation(f"o{number}"), ago=(9 - number) * HOUR)
    follow(server)
    pages = []

    def edit_the_first(path):
        pages.append(path)
        if pages.count("Observation") == 2:
            server.put(observation("o0", 1))

    server.before = edit_the_first
    pull()
    assert converged(server)


def test_what_is_stored_is_not_fetched_for_ever_and_a_date_in_the_future_skips_nothing(serve, monkeypatch):
    server, real = serve(), clock.now
    server.put(patient(), observation("old"), ago=HOUR)
    server.put(observation("future"), ago=-1000 * HOUR)
    follow(server)
    pull()
    monkeypatch.setattr(clock, "now", lambda: real() + 301_000)
    pull()
    server.now += HOUR
    server.put(observation("new"))
    assert pull().outcomes == {"created": 1, "unchanged": 1}


def test_a_record_whose_patient_is_late_is_fetched_again_and_a_faulty_one_blocks_nothing(serve):
    server = serve()
    server.put(observation("early"), observation("faulty", "x"), ago=HOUR)
    follow(server, types=("Observation",))
    assert len(pull().rejected) == 2 and not stored()
    server.now += HOUR
    server.put(observation("new"))
    server.put(patient(), ago=9 * HOUR)
    pull()
    assert set(stored()) == {"Patient/p", "Observation/early", "Observation/new"}
    assert "unplaced" not in Feed.objects.get().cursor


@pytest.mark.parametrize("fault", ["cut off", "cut between chunks", "garbled", "refused", "incomplete"])
def test_the_cursor_stays_when_an_export_is_not_whole(serve, fault):
    server = serve(exports=True)
    server.put(patient(), observation("o"), ago=HOUR)
    follow(server)

    def spoil(path):
        if path == "status" and fault == "incomplete":
            server.manifest["error"] = [{"type": "OperationOutcome", "url": f"{server.base}/errors"}]

    server.before = spoil
    server.answers["errors"] = [(200, {}, {"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]})]
    server.answers["files/Observation"] = [
        {
            "cut off": (200, {"Content-Length": 999}, b""),
            "cut between chunks": (200, {"Transfer-Encoding": "chunked"}, b"1\r\n\n\r\n"),
            "garbled": (200, {}, b'{"resou'),
            "refused": (500, {}, b""),
        }.get(fault, (200, {}, b""))
    ]
    try:
        assert pull().rejected
    except PullError:
        assert not stored()
    assert "Observation/o" not in stored() and Feed.objects.get().errors == 1
    server.before = lambda path: None
    assert not pull().rejected and converged(server)
    assert [one[0] for one in server.requests].count("DELETE") == 2


def test_a_search_that_fails_half_way_keeps_what_came_and_loses_nothing(serve, monkeypatch):
    monkeypatch.setattr(pulling, "BATCH", 2)
    server = serve()
    server.put(patient(), ago=HOUR)
    for number in range(9):
        server.put(observation(f"o{number}"), ago=(9 - number) * HOUR)
    follow(server)

    def fail_the_third(path):
        if path == "Observation" and [one[1] for one in server.requests].count(path) == 3:
            server.answers[path] = [(500, {}, {"issue": [{"diagnostics": "Odalys Quennell"}]})]

    server.before = fail_the_third
    with pytest.raises(PullError, match="500"):
        pull()
    assert len(stored()) == 6 and "Odalys" not in Feed.objects.get().cause
    assert pull().outcomes["created"] == 4 and converged(server)


def test_retry_after_is_honoured_and_a_long_one_ends_the_pull(serve, pauses):
    server = serve()
    server.put(patient())
    follow(server, by="search")
    as_date = formatdate(server.now / 1000 + 30, usegmt=True)
    server.answers["Patient"] = [(429, {"Retry-After": 7}, b""), (503, {"Retry-After": as_date}, b"")]
    pull()
    assert pauses == [7, 30] and converged(server)
    server.answers["Patient"] = [(429, {"Retry-After": 3600}, b"")]
    for _ in range(2):
        server.requests.clear()
        with pytest.raises(PullError, match="not to be called again"):
            pull()
    pulling.schedule()
    assert not server.requests and not Job.objects.exists()


def test_a_scheduled_pull_leaves_its_worker_while_the_export_is_made_and_comes_back(serve, monkeypatch):
    server, real = serve(exports=True), clock.now
    server.put(patient())
    server.answers["status"] = [(202, {"Retry-After": 60}, b"")]
    follow(server)
    for later, jobs in ((0, 1), (1000, 0), (61_000, 1), (62_000, 0)):
        monkeypatch.setattr(clock, "now", lambda later=later: real() + later)
        pulling.schedule()
        pulling.schedule()
        queued = [attempts.perform(attempts.claim(job.id)) for job in Job.objects.filter(state="queued")]
        assert len(queued) == jobs
    assert converged(server) and [one[1] for one in server.requests].count("$export") == 1
    assert {event.actor for event in ward.events(stored()["Patient/p"].id)} == {Feed.objects.get().account_id}


def test_a_pull_that_another_has_taken_over_moves_no_cursor(serve):
    server = serve(exports=True)
    server.put(patient())
    follow(server)

    def take_over(*_):
        Feed.objects.update(cursor={"turn": "another"})

    with pytest.raises(pulling.Superseded):
        pulling.pull(Feed.objects.get(), take_over)
    assert Feed.objects.get().cursor == {"turn": "another"}


@pytest.mark.parametrize(
    ("path", "as_content"), [("Binary", True), ("Binary", False), ("$export-content/Binary", False)]
)
def test_an_attachments_binary_is_fetched_and_one_that_is_missing_is_a_notice(serve, path, as_content):
    server = serve(exports=True)
    files = [{"attachment": {"url": url}} for url in (f"{server.base}/{path}/b", "Binary/missing")]
    server.put(patient(), ward.note("d", content=files), resource("Binary", "b", **ward.attachment("Seen.")))
    server.answers["Binary/b"] = [(200, {"Content-Type": "text/plain"}, b"Seen.")] * as_content
    follow(server)
    assert [one.file for one in pull().notices] == ["Binary/missing"]
    chart = stored()["Patient/p"].id
    found = ward.gate.read(ward.user("doctor", chart), ward.gate.Search(chart, ["Binary", "DocumentReference"]))
    file, document = found.resources
    assert "Seen." in ward.as_text(file) and document["content"][0]["attachment"]["url"] == f"Binary/{file['id']}"


@pytest.mark.parametrize("way", ["file", "open file", "redirect", "status", "next", "attachment", "token endpoint"])
@pytest.mark.parametrize("is_named", [True, False])
def test_credentials_go_to_no_origin_that_was_not_named(serve, way, is_named):
    server, other = serve(exports=way != "next"), serve()
    server.put(
        patient(), ward.note("d", content=[{"attachment": {"url": f"{other.base}/Binary/b"}}] * (way == "attachment"))
    )
    there, key = f"{other.base}/Patient/x", msgspec.json.encode(ECKey.import_key(new_key()).as_dict(True)).decode()
    other.put(patient("x"))
    manifest = {"transactionTime": "2026-01-01T00:00:00Z", "output": [{"type": "Patient", "url": there}]}
    following = {"resourceType": "Bundle", "link": [{"relation": "next", "url": there}]}
    server.answers = {
        "file": {"status": [(200, {}, manifest)]},
        "open file": {"status": [(200, {}, manifest | {"requiresAccessToken": False})]},
        "redirect": {"files/Patient": [(307, {"Location": there}, b"")]},
        "status": {"$export": [(202, {"Content-Location": there}, b"")]},
        "next": {"Patient": [(200, {}, following)] * 2},
        "token endpoint": {".well-known": [(200, {}, {"token_endpoint": there})]},
    }.get(way, {})
    smart = {"client": "us", "private_key": key, "kid": "1"} if way == "token endpoint" else {}
    follow(server, origins=(other.base,) * is_named, by="search" if way == "next" else "auto", **smart)
    try:
        said = " ".join(one.reason for one in pull().notices)
    except PullError as error:
        said = str(error)
    assert ("named as trusted" in said) == (not is_named and way not in ("open file", "redirect"))
    got_credentials = any(token or method == "POST" for method, _, token in other.requests)
    assert got_credentials == (is_named and way != "open file")
    assert ("Patient/x" in stored()) == (way in ("open file", "redirect") or (way == "file" and is_named))
