import pytest
from fhir.resources.R4B.bundle import Bundle

from audit.models import Event
from ehr.metadata.ids import new_patient_id
from ehr.workflows.emergency import break_glass
from tests.ward import admit, condition, read, seen, user
from tests.wardkey.api.calling import Api, all_of, api, issue
from wardkey.api.endpoint import FORM


@pytest.fixture
def chart(db):
    return admit(condition("asthma"))


@pytest.fixture
def doctor(chart):
    """Has read one record, searched the chart, been refused and broken the glass."""
    doctor = user("doctor", chart, name="Amara Osei")
    read(doctor, chart, "Condition", "asthma")
    seen(doctor, chart)
    seen(doctor, chart, ["Claim"])
    break_glass(by=doctor, patient=chart.id, reason="Unconscious")
    return doctor


def acts(events):
    return [one["subtype"][-1]["code"] for one in events]


def roles(event):
    return [agent["type"]["coding"][0]["code"] for agent in event["agent"]]


@pytest.mark.parametrize("role", ["privacy-officer", "verifier", "admin", "patient", "nurse"])
def test_every_page_is_valid_fhir_and_each_event_can_be_read(chart, doctor, role):
    caller = api(role, chart)
    seen(caller.actor, chart)
    ids = []
    for page in caller.pages("AuditEvent?_count=4"):
        Bundle.model_validate(page)
        ids += [entry["resource"]["id"] for entry in page["entry"]]
    assert len(set(ids)) == len(ids) > 0
    assert [caller.read("AuditEvent", id_)["id"] for id_ in ids] == ids


def test_client_and_server_swap_roles_between_a_read_and_a_query(chart, doctor):
    query, one = api("patient", chart).found(f"AuditEvent?altid={doctor.id}&outcome=0&purpose=TREAT")[-2:]
    assert (one["action"], roles(one)) == ("R", ["110152", "110153", "IRCP"])
    assert (query["action"], roles(query)) == ("E", ["110153", "110152", "IRCP"])
    assert [entity["what"]["reference"] for entity in one["entity"]] == [
        f"Patient/{chart.id}", f"Condition/{chart['asthma']}",
    ]  # fmt: skip
    assert [entity["role"]["code"] for entity in query["entity"]] == ["1", "24"]
    assert one["agent"][2]["name"] == "Amara Osei"


def test_each_caller_gets_their_part(chart, doctor):
    other = admit()
    asked = f"AuditEvent?patient=Patient/{chart.id}&agent-role=doctor"
    everything = ["break-glass", "search", "search", "read"]
    assert acts(api("privacy-officer").found(asked)) == acts(api("patient", chart).found(asked)) == everything
    pseudonymous = api("verifier").found(asked)
    assert acts(pseudonymous) == everything
    assert "Osei" not in str(pseudonymous) and chart["asthma"] not in str(pseudonymous)
    assert acts(Api(doctor).found(asked)) == ["break-glass", "search", "read"]
    for outsider in (api("admin"), api("proxy", chart), api("patient", other), api("nurse", chart)):
        assert outsider.found(asked) == []


def test_what_is_anothers_is_answered_like_what_is_missing(chart, doctor):
    theirs = Event.objects.filter(actor=doctor.id).first().id
    for caller in (api("nurse", chart), api("admin"), api("patient", admit()), api("proxy", chart)):
        answers = [all_of(caller.get(f"AuditEvent/{id_}")) for id_ in (theirs, 10**9, "x", "9" * 30)]
        assert answers[0][0] == 404 and answers.count(answers[0]) == 4
        real, missing = (all_of(caller.get(f"AuditEvent?patient={id_}")) for id_ in (chart.id, new_patient_id()))
        assert real == missing


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("outcome=4", ["search"]),
        ("subtype=http://hl7.org/fhir/restful-interaction|read", ["read"]),
        ("subtype=urn:other|read", []),
        ("date=ge2020&date=lt2199-01-01T00:00:00Z&subtype=break-glass&_sort=-date", ["break-glass"]),
        ("date=2020", []),
        ("patient=org", []),
    ],
)
def test_parameters_narrow_the_search(doctor, query, wanted):
    caller = api("verifier")
    assert acts(caller.found(f"AuditEvent?altid={doctor.id}&{query}")) == wanted
    posted = caller.post("AuditEvent/_search", f"altid={doctor.id}&{query}", content_type=FORM)
    assert len(posted.body.get("entry", ())) == len(wanted)


@pytest.mark.parametrize("query", ["entity=x", "outcome=0,4", "date=ne2020", "date=May", "altid=%00", "_sort=date"])
def test_a_parameter_that_is_not_understood_is_an_error(db, query):
    assert query.partition("=")[0] in issue(api("verifier").get(f"AuditEvent?{query}"), 400)["diagnostics"]


def test_metadata_lists_it_and_it_cannot_be_written(db):
    caller = api("privacy-officer")
    assert "AuditEvent" in [one["type"] for one in caller.get("metadata").body["rest"][0]["resource"]]
    assert {caller.ask(method, "AuditEvent/1").status_code for method in ("PUT", "DELETE")} == {405}
