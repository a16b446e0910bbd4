"""A value set labels every chart, in a job that can be cut off."""

import json

import pytest

from ehr import gate
from ehr.jobs import attempts
from ehr.jobs.models import Job
from ehr.metadata.labels import ValueSetError
from ehr.models.records import Record
from ehr.models.value_sets import ValueSet, vocabulary
from ehr.oversight import relabelling
from policies.actors import operator
from tests.ward import admit, concept, condition, events, prescription, ref, seen, user

pytestmark = pytest.mark.django_db

LOCAL = concept("urn:local", "K7", "Clinic code 7")
VALUE_SET = {
    "resourceType": "ValueSet",
    "title": "Local HIV codes",
    "compose": {"include": [{"system": "urn:local", "concept": [{"code": "K7"}]}]},
}
DOCUMENT = json.dumps(VALUE_SET).encode()


@pytest.fixture(autouse=True)
def forget_editions():
    """A rolled-back value set's id is given out again."""
    yield
    vocabulary.cache_clear()


@pytest.fixture
def officer():
    return user("privacy-officer")


def work(show=None):
    attempts.perform(attempts.claim(Job.objects.get(state="queued").id), show)


def coded_chart():
    return admit(condition("coded", LOCAL), prescription("drug", reasonReference=[ref("Condition/coded")]))


@pytest.mark.parametrize("by", [lambda: user("privacy-officer"), operator])
def test_stored_charts_take_the_label_once_the_job_has_run_and_new_ones_at_once(by):
    old = coded_chart()
    relabelling.add_value_set(by=by(), document=DOCUMENT, category="HIV")
    new = coded_chart()
    partner = user("partner", old, new)
    assert (seen(partner, old), seen(partner, new)) == ({"p", "coded", "drug"}, {"p"})
    assert relabelling.unfinished() == (0, 2, "queued", "")
    work()
    assert seen(partner, old) == {"p"}
    assert relabelling.unfinished() is None


def test_the_log_does_not_show_who_has_the_code(officer):
    charts = [admit(condition("one", LOCAL)), admit(condition("one"))]
    relabelling.add_value_set(by=officer, document=DOCUMENT, category="HIV")
    work()
    for chart in charts:
        written, refiled = ({*event.changes[0].records} for event in events(chart))
        assert {id_ for id_, _, _ in refiled} == {*chart.ids.values()}
        assert written.isdisjoint(refiled)


def test_a_clinicians_correction_outlasts_it(officer):
    chart = coded_chart()
    gate.write(user("doctor", chart), [gate.CorrectLabels("Condition", chart["coded"], [])])
    relabelling.add_value_set(by=officer, document=DOCUMENT, category="HIV")
    work()
    assert "coded" in seen(user("partner", chart), chart)


def test_a_failed_job_stays_unfinished_until_a_retry_does_the_rest(officer):
    charts = [coded_chart() for _ in range(3)]
    relabelling.add_value_set(by=officer, document=DOCUMENT, category="HIV")

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work(interrupt)
    assert relabelling.unfinished() == (1, 3, "failed", "interrupted")
    Job.objects.all().delete()  # as the sweeper does in time
    assert relabelling.unfinished() == (1, 3, "failed", "")
    another, shown = user("privacy-officer"), []
    relabelling.resume(by=another)
    relabelling.resume(by=another)
    work(lambda *progress: shown.append(progress))
    assert shown == [(2, 3), (3, 3)]
    partner = user("partner", *charts)
    assert [seen(partner, chart) for chart in charts] == [{"p"}] * 3


def test_a_corrupt_chart_holds_up_no_other_and_is_not_called_done(officer):
    broken, sound = sorted((coded_chart(), coded_chart()), key=lambda chart: chart.id)
    Record.inside_the_gate.filter(id=broken["coded"]).update(facts=b"\x01" * 40)
    relabelling.add_value_set(by=officer, document=DOCUMENT, category="HIV")
    with pytest.raises(relabelling.JobFailed, match="audit compare"):
        work()
    assert seen(user("partner", sound), sound) == {"p"}
    assert relabelling.unfinished()[:3] == (0, 2, "failed")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it_and_added_once(officer, encoding):
    saved = json.dumps(VALUE_SET, indent=2).replace("\n", "\r\n").encode(encoding)
    assert relabelling.add_value_set(by=officer, document=saved, category="HIV").name == "Local HIV codes"
    with pytest.raises(ValueSetError, match="already"):
        relabelling.add_value_set(by=officer, document=DOCUMENT, category="HIV")


@pytest.mark.parametrize(
    ("document", "cause"),
    [(b"code\nK7", "not JSON"), (b"\xff", "not JSON"), (b"[" * 99_999, "not JSON"), (b"[]", "not a FHIR ValueSet")],
    ids=["csv", "bytes", "deep", "array"],
)
def test_a_bad_file_stores_nothing(officer, document, cause):
    with pytest.raises(ValueSetError, match=cause):
        relabelling.add_value_set(by=officer, document=document, category="HIV")
    assert not ValueSet.objects.exists() and not Job.objects.exists()


def test_a_doctor_adds_none():
    with pytest.raises(gate.Refused):
        relabelling.add_value_set(by=user("doctor"), document=DOCUMENT, category="HIV")
    assert not ValueSet.objects.exists()
