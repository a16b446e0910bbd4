import hashlib
from datetime import date

import pytest
from django.urls import reverse
from msgspec.structs import replace

from audit.signing import signer
from audit.tlog.statements import Statement
from ehr.jobs import attempts
from ehr.jobs.models import Job
from ehr.notifications import read_notifications
from mlops.datasets import catalogue
from mlops.datasets.rows import load
from mlops.datasets.schema import DatasetError
from mlops.models import StoredRelease, UploadedRows
from mlops.releases import requesting, spending, statistics
from mlops.releases.job import compute
from mlops.releases.queries import QueryError
from policies import budgets, ledger
from policies.actors import operator
from policies.engine.events import Released, Requested
from policies.ledger import Refused
from privacy.dp.cost import EPSILON
from tests import stays
from tests.mlops.research import ask, set_budget, uploaded
from tests.ward import account_of, events, user


@pytest.fixture
def dataset(db):
    return uploaded("10")


@pytest.fixture
def researcher(db):
    return user("researcher")


@pytest.fixture
def officer(db):
    return user("privacy-officer")


def spent():
    return spending.statement(operator(), "tests").spent.epsilon / EPSILON


def work():
    for job_id in Job.objects.filter(state="queued").values_list("id", flat=True):
        attempts.perform(attempts.claim(job_id))


def test_a_release_is_charged_signed_and_logged_by_its_hash(dataset, researcher):
    release, charged = ask(researcher, "tests", "count", "0.25")
    assert (charged, spent(), release.state) == (250_000, 0.25, "released")
    signed = release.outcome.statement
    assert Statement.open(signed, signer().key).body.endswith(release.outcome.answer.csv())
    assert events("org")[-1].changes == (Released(release.id, hashlib.sha256(signed.encode()).hexdigest()),)


def test_the_same_query_is_free_and_gives_the_same_answer_until_the_month_ends(dataset, researcher, monkeypatch):
    first = ask(researcher, "tests", "sum", column="charges")
    again = ask(user("researcher"), "tests", "sum", "1.0", column="Charges")
    assert (again.release.outcome, again.charged, spent()) == (first.release.outcome, 0, 1)
    monkeypatch.setattr(requesting, "localdate", lambda: date(2100, 1, 1))
    draws, real = [], statistics.answer
    monkeypatch.setattr(statistics, "answer", lambda *arguments: draws.append(real(*arguments)) or draws[-1])
    later = ask(researcher, "tests", "sum", column="charges").release  # whose noise may round to the same value
    assert ([one.cells for one in draws], spent()) == ([later.outcome.answer.cells], 2)


def test_a_budget_can_be_spent_to_the_last_millionth_and_no_further(db):
    uploaded("0.3")
    for where in ("age>1", "age>2", "age>3"):
        ask(operator(), "tests", epsilon="0.1", where=(where,))
    with pytest.raises(Refused, match=r"costs epsilon 0\.000001, and the budget has 0 left"):
        ask(operator(), "tests", epsilon="0.000001")
    assert (spent(), StoredRelease.objects.count(), events("org")[-1].outcome) == (0.3, 3, "deny")
    assert ask(operator(), "tests", epsilon="0.1", where=("age>1",)).release.state == "released"


def test_each_researcher_is_held_to_their_share(dataset, researcher, officer):
    set_budget("tests", None, None, share="1", by=officer)
    ask(researcher, "tests", epsilon="0.8")
    with pytest.raises(Refused, match=r"has 0\.2 left"):
        ask(researcher, "tests", epsilon="0.3")
    ask(user("researcher"), "tests", epsilon="0.9")
    spending.set_share(by=officer, name="tests", account=account_of(researcher), epsilon=2 * EPSILON)
    ask(researcher, "tests", epsilon="0.3")
    assert sorted(one.spent for one in spending.statement(officer, "tests").holders) == [900_000, 1_100_000]
    assert [len(spending.charges(who, "tests")) for who in (officer, researcher)] == [3, 2]


def test_delta_is_capped_too(dataset, researcher):
    with pytest.raises(Refused, match="costs delta"), ledger.organisation(researcher) as home:
        budgets.request(home, Requested("run", dataset.id, "training", 1, budgets.USUAL_DELTA + 1), {})


def test_a_large_request_costs_nothing_until_an_officer_approves(dataset, researcher, officer):
    release, charged = ask(researcher, "tests", epsilon="2")
    assert (release.state, charged, spent()) == ("waiting", 0, 0)
    assert [one.id for one in requesting.waiting(officer)] == [release.id]
    assert len(read_notifications(by=officer)) == 1
    with pytest.raises(Refused, match="lacks the power"):
        requesting.review(by=researcher, release_id=release.id, approve=True)
    with pytest.raises(Refused, match="nothing has been charged"):
        load(researcher, dataset, release.id)
    requesting.review(by=officer, release_id=release.id, approve=True)
    work()
    assert (requesting.read(researcher, release.id).state, spent()) == ("released", 2)
    with pytest.raises(Refused, match="is released, not waiting"):
        requesting.review(by=officer, release_id=release.id, approve=True)


@pytest.mark.parametrize("change", [{"active": False}, {"role": "nurse"}])
def test_the_request_of_someone_who_is_no_longer_a_researcher_is_not_charged(
    dataset, researcher, officer, client, change
):
    release = ask(researcher, "tests", epsilon="2").release
    stays.change(researcher, **change)
    with pytest.raises(QueryError, match="can only be declined"):
        requesting.review(by=officer, release_id=release.id, approve=True)
    client.force_login(account_of(officer))
    page = client.get(reverse("release-review", args=[release.id])).text
    assert "can only be declined" in page and "Approve and charge" not in page
    requesting.review(by=officer, release_id=release.id, approve=False)
    assert (spent(), requesting.waiting(officer)) == (0, [])


def test_approval_cannot_overspend_and_a_declined_request_can_be_made_again(dataset, researcher, officer):
    first, second = (ask(researcher, "tests", epsilon=epsilon).release for epsilon in ("6", "7"))
    requesting.review(by=officer, release_id=first.id, approve=True)
    with pytest.raises(Refused, match="has 4 left"):
        requesting.review(by=officer, release_id=second.id, approve=True)
    requesting.review(by=officer, release_id=second.id, approve=False, reply="Too dear")
    assert (requesting.read(researcher, second.id).order.reply, spent()) == ("Too dear", 6)
    set_budget("tests", "20", None)
    assert ask(researcher, "tests", epsilon="7").release.state == "waiting"


def test_an_extract_needs_someone_elses_approval_and_goes_to_its_requester_alone(dataset, researcher, officer):
    release = ask(operator(), "tests", "extract", "0.1", size=5).release
    with pytest.raises(Refused, match="nobody reviews their own"):
        requesting.review(by=operator(), release_id=release.id, approve=True)
    requesting.review(by=officer, release_id=release.id, approve=True)
    work()
    assert len(requesting.read(operator(), release.id).outcome.answer.rows) == 5
    for other in (researcher, officer):
        with pytest.raises(Refused):
            requesting.read(other, release.id)
    assert requesting.recent(researcher) == []
    assert ask(researcher, "tests", "extract", "0.1", size=5).release.state == "waiting"


@pytest.mark.parametrize("role", ["doctor", "admin", "verifier"])
def test_other_roles_get_nothing(dataset, role):
    release, actor = ask(operator(), "tests").release, user(role)
    for attempt in (
        lambda: catalogue.datasets(actor),
        lambda: requesting.ask(by=actor, dataset=dataset, query=release.query),
        lambda: requesting.read(actor, release.id),
        lambda: set_budget("tests", by=actor),
    ):
        with pytest.raises(Refused):
            attempt()


def test_a_researcher_sets_no_budget_and_a_bad_query_costs_nothing(dataset, researcher):
    with pytest.raises(Refused):
        set_budget("tests", by=researcher)
    with pytest.raises(QueryError):
        ask(researcher, "tests", "sum", column="sex")
    with pytest.raises(Refused, match="no privacy budget has been set"):
        ask(researcher, "medical-costs")
    assert (spent(), StoredRelease.objects.count()) == (0, 0)


def test_a_failed_job_keeps_its_charge_and_is_tried_again_for_nothing(dataset, researcher, monkeypatch):
    release = ask(researcher, "tests", queued=True).release
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(statistics, "answer", lambda *_: 1 / 0)
        work()
    assert (requesting.read(researcher, release.id).state, spent()) == ("failed", 1)
    assert (ask(researcher, "tests").release.state, spent()) == ("released", 1)


def test_of_two_attempts_that_both_drew_only_the_first_to_finish_is_stored(dataset, researcher, monkeypatch):
    release, real, draws = ask(researcher, "tests", "sum", column="charges", queued=True).release, statistics.answer, []

    def overtaken(query, table):
        drawn = real(query, table)  # two draws can be rounded to one value, so each is marked with its number
        draws.append(drawn := replace(drawn, cells=[replace(drawn.cells[0], n=len(draws))]))
        if len(draws) == 1:
            compute(researcher, print, release.id)
        return drawn

    monkeypatch.setattr(statistics, "answer", overtaken)
    work()
    assert draws[0].cells != draws[1].cells == list(requesting.read(researcher, release.id).outcome.answer.cells)


def test_uploaded_rows_are_sealed_and_go_with_their_dataset(dataset, researcher):
    release = ask(researcher, "tests", queued=True).release
    clear = load(researcher, dataset, release.id).rows[:1].tobytes()
    assert clear not in bytes(UploadedRows.objects.get().sealed)
    with pytest.raises(DatasetError, match="is taken"):
        uploaded()
    work()
    catalogue.remove(by=operator(), name="tests")
    assert not UploadedRows.objects.exists()
    assert requesting.read(researcher, release.id).outcome.answer.cells


def test_an_answer_that_a_restore_has_lost_is_not_drawn_again(dataset, researcher):
    ask(researcher, "tests")
    StoredRelease.objects.update(sealed_outcome=b"")
    assert ask(researcher, "tests").release.state == "lost"
    StoredRelease.objects.all().delete()
    with pytest.raises(Refused, match="made already"):
        ask(researcher, "tests")
