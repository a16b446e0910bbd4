"""A value set labels every chart, in a job that can be cut off."""

import json

import pytest

from ehr import gate
from ehr.gate.merges.merging import BY_AN_OFFICER, merge
from ehr.jobs import attempts
from ehr.jobs.models import Job
from ehr.metadata.labels import ValueSetError
from ehr.metadata.submissions import Submission
from ehr.models.records import Record
from ehr.models.value_sets import Edition, ValueSet
from ehr.oversight import relabelling
from ehr.oversight.vocabulary import add_value_set, remove_value_set
from policies.actors import operator
from privacy.keys.cipher import Unreadable
from tests.mlops import research
from tests.ward import HIV, admit, concept, condition, consent, events, prescription, read, ref, resource, seen, user
from wardkey import upgrade

pytestmark = pytest.mark.django_db

LOCAL = concept("urn:local", "K7", "Clinic code 7")
VALUE_SET = {
    "resourceType": "ValueSet",
    "title": "Local HIV codes",
    "compose": {"include": [{"system": "urn:local", "concept": [{"code": "K7"}]}]},
}
DOCUMENT = json.dumps(VALUE_SET).encode()


@pytest.fixture
def officer():
    return user("privacy-officer")


def work(show=None):
    attempts.perform(attempts.claim(Job.objects.get(state="queued").id), show)


def coded_chart():
    return admit(condition("coded", LOCAL), prescription("drug", reasonReference=[ref("Condition/coded")]))


@pytest.mark.parametrize("by", [lambda: user("privacy-officer"), operator])
def test_the_job_labels_stored_charts_and_new_ones_need_none(by):
    old = coded_chart()
    add_value_set(by=by(), document=DOCUMENT, category="HIV")
    new = coded_chart()
    assert relabelling.unfinished() == (1, 2, "queued", "")
    work()
    assert relabelling.unfinished() is None
    partner, logged = user("partner", old, new), len(events(old))
    assert (seen(partner, old), seen(partner, new)) == ({"p"}, {"p"})
    assert [event.act for event in events(old)[logged:]] == ["search"]


def test_a_chart_that_is_read_before_its_turn_is_judged_by_the_new_rules(officer):
    searched, opened, listed = charts = [coded_chart() for _ in range(3)]
    partner = user("partner", *charts)
    assert seen(partner, searched) == {"p", "coded", "drug"}  # which leaves a view behind
    add_value_set(by=officer, document=DOCUMENT, category="HIV")
    assert seen(partner, searched) == {"p"}
    with pytest.raises(gate.Refused):
        read(partner, opened, "MedicationRequest", "drug")
    assert read(partner, listed, "Patient", "p") and seen(user("partner", org="Another Clinic"), listed) == set()
    assert relabelling.unfinished()[:2] == (2, 3)
    assert [(event.act, event.actor) for event in events(searched)[-2:]] == [
        ("relabel", operator().id),
        ("search", partner.id),
    ]


def test_a_medicine_in_the_directory_takes_a_new_code_too(officer):
    chart = admit()
    product = Submission(resource("Medication", "m", code=LOCAL), "m", chart.source)
    gate.write(operator(), [gate.ChartChanges("org", [product])])
    chart.add(prescription("before", None, medicationReference=ref("Medication/m")))
    add_value_set(by=officer, document=DOCUMENT, category="HIV")
    chart.add(prescription("after", None, medicationReference=ref("Medication/m")))
    assert seen(user("partner", chart), chart) == {"p"}


def test_a_merge_brings_no_old_labels_and_keeps_corrections_and_the_retired_chart_takes_later_turns(officer):
    retired, survivor = coded_chart().add(condition("cleared", HIV)), admit()
    gate.write(user("doctor", retired), [gate.CorrectLabels("Condition", retired["cleared"], [])])
    added, partner = add_value_set(by=officer, document=DOCUMENT, category="HIV"), user("partner", survivor)
    assert seen(partner, survivor) == {"p"}
    merge(officer, retired.id, survivor.id, act=BY_AN_OFFICER, details={})
    [shown] = gate.read(partner, gate.Search(survivor.id, ["Condition", "MedicationRequest"])).resources
    assert shown["code"] == HIV
    remove_value_set(by=operator(), number=added.id)
    assert gate.read(partner, gate.Search(survivor.id, ["Condition", "MedicationRequest"])).total == 3
    work()
    assert relabelling.unfinished() is None


def test_a_cohort_is_read_by_the_new_rules(officer):
    research.set_budget()
    research.agree(chart := admit(condition("asthma")))
    consent(chart, "deny", categories=("HIV",), purposes=("HRESCH",))
    researcher, asthma = user("researcher"), [{"system": "http://snomed.info/sct", "concept": [{"code": "195967001"}]}]
    assert research.exact(researcher, by=("comorbidities",)) == {"asthma": 1}
    document = json.dumps(VALUE_SET | {"compose": {"include": asthma}}).encode()
    add_value_set(by=officer, document=document, category="HIV")
    assert research.exact(researcher, by=("comorbidities",)) == {}


def test_a_value_set_can_be_removed_once(officer):
    chart = coded_chart()
    partner, added = user("partner", chart), add_value_set(by=officer, document=DOCUMENT, category="HIV")
    assert seen(partner, chart) == {"p"}
    with pytest.raises(gate.Refused):
        remove_value_set(by=user("doctor"), number=added.id)
    remove_value_set(by=officer, number=added.id)
    assert seen(partner, chart) == {"p", "coded", "drug"}
    with pytest.raises(ValueSetError, match="no value set"):
        remove_value_set(by=officer, number=added.id)


def test_an_upgrade_with_another_starter_list_relabels_every_chart():
    coded_chart()
    assert not upgrade.is_due()
    Edition.objects.update(starter="of an earlier release")
    assert upgrade.is_due()
    upgrade.upgrade()
    assert not upgrade.is_due() and relabelling.unfinished() == (0, 1, "queued", "")
    work()
    assert relabelling.unfinished() is None


def test_the_log_does_not_show_who_has_the_code(officer):
    charts = [admit(condition("one", LOCAL)), admit(condition("one"))]
    add_value_set(by=officer, document=DOCUMENT, category="HIV")
    work()
    for chart in charts:
        written, refiled = ({*event.changes[0].records} for event in events(chart))
        assert {id_ for id_, _, _ in refiled} == {*chart.ids.values()}
        assert written.isdisjoint(refiled)


def test_a_clinicians_correction_outlasts_it(officer):
    chart = coded_chart()
    gate.write(user("doctor", chart), [gate.CorrectLabels("Condition", chart["coded"], [])])
    add_value_set(by=officer, document=DOCUMENT, category="HIV")
    work()
    assert "coded" in seen(user("partner", chart), chart)


def test_a_failed_job_stays_unfinished_until_a_retry_does_the_rest(officer):
    charts = [coded_chart() for _ in range(3)]
    add_value_set(by=officer, document=DOCUMENT, category="HIV")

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
    add_value_set(by=officer, document=DOCUMENT, category="HIV")
    with pytest.raises(relabelling.JobFailed, match="audit compare"):
        work()
    assert seen(user("partner", sound), sound) == {"p"}
    assert relabelling.unfinished()[:3] == (1, 2, "failed")
    assert read(user("doctor", broken), broken, "MedicationRequest", "drug")
    with pytest.raises(Unreadable):  # rather than be judged by its old labels
        read(user("partner", broken), broken, "MedicationRequest", "drug")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it_and_added_once(officer, encoding):
    saved = json.dumps(VALUE_SET, indent=2).replace("\n", "\r\n").encode(encoding)
    assert add_value_set(by=officer, document=saved, category="HIV").name == "Local HIV codes"
    with pytest.raises(ValueSetError, match="already"):
        add_value_set(by=officer, document=DOCUMENT, category="HIV")


@pytest.mark.parametrize(
    ("document", "cause"),
    [(b"code\nK7", "not JSON"), (b"\xff", "not JSON"), (b"[" * 99_999, "not JSON"), (b"[]", "not a FHIR ValueSet")],
    ids=["csv", "bytes", "deep", "array"],
)
def test_a_bad_file_stores_nothing(officer, document, cause):
    with pytest.raises(ValueSetError, match=cause):
        add_value_set(by=officer, document=document, category="HIV")
    assert not ValueSet.objects.exists() and not Job.objects.exists()


def test_a_doctor_adds_none():
    with pytest.raises(gate.Refused):
        add_value_set(by=user("doctor"), document=DOCUMENT, category="HIV")
    assert not ValueSet.objects.exists()
