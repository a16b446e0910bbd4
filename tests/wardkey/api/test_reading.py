import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from audit.models import Event
from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.consent.drafting import Named
from ehr.fhir.codec import decode, encode
from ehr.metadata.submissions import Submission
from policies import ledger
from policies.actors import operator
from policies.engine import read_policy
from policies.engine.events import PolicySet
from tests import ward
from tests.marks import unmarked
from tests.ward import HIV, SSN, admit, as_text, claim, condition, consent, encounter, events, note, observation, ref
from tests.wardkey.api.calling import all_of, api, issue, resources

pytestmark = pytest.mark.django_db
MISSING = "0123456789abcdef"


def test_a_read_gives_what_the_gate_gives_the_portal_with_its_version():
    chart = admit(condition("asthma"), claim("bill"))
    for role, name, key in (
        ("doctor", "Patient", "p"),
        ("doctor", "Condition", "asthma"),
        ("insurer", "Claim", "bill"),
    ):
        caller = api(role, chart)
        answer = caller.get(f"{name}/{chart[key]}")
        assert unmarked(answer.body) == ward.read(caller.actor, chart, name, key)
        assert (answer["ETag"], answer["Content-Type"]) == ('W/"1"', "application/fhir+json; charset=utf-8")
        assert answer["Cache-Control"] == "no-store"


def test_trailing_zeros_come_back():
    chart = admit(claim("bill"))
    for query in ("", "?_pretty=true"):
        assert b"431.40" in api("insurer").get(f"Claim/{chart['bill']}{query}").content


def test_a_doctor_and_an_insurer_get_different_fields_of_one_chart():
    chart = admit(observation("weight"), note("note", f"Her SSN is {SSN}."), claim("bill"))
    doctors, insurers = (as_text(api(r, chart).found(f"Patient/{chart.id}/$everything")) for r in ("doctor", "insurer"))
    for words, for_doctor in ((SSN, False), ("431.40", False), ("Body weight", True), ("Her SSN is", True)):
        assert (words in doctors, words in insurers) == (for_doctor, not for_doctor)


@pytest.mark.parametrize(
    "path",
    [
        "Patient/{patient}",
        "Patient/{patient}/$everything",
        "Condition/{record}",
        "Condition/{record}/_history",
        "Condition/{record}/_history/1",
        "Condition?patient={patient}",
        "Condition?subject=Patient/{patient}&_summary=count",
        "Condition?_id={record}",
        "Patient?_id={patient}&_revinclude=Condition:patient",
    ],
)
def test_what_is_missing_and_what_is_not_allowed_get_the_same_bytes(path):
    chart, stranger = admit(condition("asthma")), api("doctor")
    real = path.format(patient=chart.id, record=chart["asthma"])
    refused = stranger.get(real)
    assert all_of(refused) == all_of(stranger.get(path.format(patient=MISSING, record=f"{MISSING}-{MISSING}")))
    assert refused.status_code == (200 if "?" in path else 404)
    assert api("doctor", chart).get(real).content != refused.content


def test_a_refusal_is_in_the_patients_log():
    chart, stranger = admit(), api("doctor")
    stranger.get(f"Patient/{chart.id}")
    assert (events(chart)[-1].actor, events(chart)[-1].outcome) == (stranger.actor.id, "deny")


def test_history_and_vread_give_earlier_versions_but_none_that_is_withheld():
    chart = admit(condition("problem", onsetDateTime="2001"))
    chart.add(condition("problem", HIV)).add(condition("problem", onsetDateTime="2003"))
    doctor, partner, path = api("doctor", chart), api("partner", chart), f"Condition/{chart['problem']}/_history"
    assert [one["meta"]["versionId"] for one in doctor.found(f"{path}?_count=2")] == ["3", "2", "1"]
    assert doctor.get(f"{path}/1").body["onsetDateTime"] == "2001"
    assert doctor.found(f"{path}?_since=2999") == []
    history = partner.get(path).body
    assert (history["total"], [one["response"]["etag"] for one in history["entry"]]) == (2, ['W/"3"', 'W/"1"'])
    assert all_of(partner.get(f"{path}/2")) == all_of(partner.get(f"{path}/9"))


def test_everything_is_paged_and_narrowed_by_type_and_time():
    chart = admit(condition("asthma"), *(observation(f"o{n}") for n in range(5)))
    doctor, path = api("doctor", chart), f"Patient/{chart.id}/$everything"
    pages = list(doctor.pages(f"{path}?_count=3"))
    assert [(page["total"], len(page["entry"])) for page in pages] == [(7, 3), (7, 3), (7, 1)]
    assert chart.keys_of(one for page in pages for one in resources(page)) == set(chart.ids)
    assert chart.keys_of(doctor.found(f"{path}?_type=Condition,Claim")) == {"p", "asthma"}
    assert doctor.found(f"{path}?_since=2999-01-01T00:00:00Z") == []
    asked = {"resourceType": "Parameters", "parameter": [{"name": "_count", "valueInteger": 2}]}
    assert len(doctor.post(path, asked).body["entry"]) == 2
    assert "'start'" in issue(doctor.get(f"{path}?start=2020"), 400)["diagnostics"]


@pytest.mark.parametrize("clinics", [1, 20])
def test_everything_brings_what_it_cites_in_few_statements_and_leaves_the_organisations_chain_alone(clinics):
    listed = [ward.resource("Organization", f"c{n}", partOf=ref("Organization/trust")) for n in range(clinics)]
    others = [ward.resource("Organization", key) for key in ("trust", "uncited")]
    gate.write(
        operator(), [gate.ChartChanges("org", [Submission(one, one["id"], "directory") for one in listed + others])]
    )
    ids = [
        one["id"]
        for one in gate.read(ward.user("doctor"), gate.Directory(["Organization"])).resources
        if "partOf" in one
    ]
    chart = admit(*(encounter(id_, serviceProvider=ref(f"Organization/{id_}")) for id_ in ids))
    partner, logged = api("partner", chart), Event.objects.filter(chain=ORGANISATION)
    before = logged.count()
    with CaptureQueriesContext(connection) as statements:
        page = partner.get(f"Patient/{chart.id}/$everything").json()
    assert len(statements) <= 15
    assert sum(one["search"]["mode"] == "include" for one in page["entry"]) == clinics + 1
    assert (page["total"], logged.count()) == (clinics + 1, before)
    assert all(one["resource"]["meta"]["tag"] for one in page["entry"] if one["search"]["mode"] != "outcome")
    assert partner.found(f"Patient/{chart.id}/$everything?_type=Encounter", "include") == []


def test_everything_brings_no_directory_record_to_a_role_that_may_not_read_them():
    gate.write(
        operator(),
        [gate.ChartChanges("org", [Submission(ward.resource("Organization", "clinic"), "clinic", "directory")])],
    )
    [clinic] = gate.read(ward.user("doctor"), gate.Directory(["Organization"])).resources
    chart = admit(encounter("visit", serviceProvider=ref(f"Organization/{clinic['id']}")))
    partner, path = api("partner", chart), f"Patient/{chart.id}/$everything"
    assert len(partner.found(path, "include")) == 1
    with ledger.organisation(ward.user("privacy-officer"), change=True) as home:
        policy = decode(home.context.policy.text())
        policy["roles"]["partner"]["powers"] = []
        narrower = read_policy(encode(policy).decode()).text()
        home.record("publish-policy", changes=[PolicySet(home.context.policy_version + 1, narrower)])
    assert (len(partner.found(path)), partner.found(path, "include")) == (2, [])


def test_the_directory_is_read_and_searched_by_those_who_may():
    clinics = [{"resourceType": "Organization", "id": name, "name": f"{name} Clinic"} for name in ("North", "South")]
    gate.write(operator(), [gate.ChartChanges("org", [Submission(one, one["id"], "directory") for one in clinics])])
    doctor = api("doctor")
    [north] = doctor.found("Organization?name=nor")
    assert doctor.read("Organization", north["id"]) == north
    assert doctor.found(f"Organization/{north['id']}/_history") == [north]
    assert [one["name"] for one in doctor.found("Organization?_sort=-name&_count=1")] == [
        "South Clinic",
        "North Clinic",
    ]
    assert all_of(api("admin").get(f"Organization/{north['id']}")) == all_of(doctor.get("Organization/org-0"))


@pytest.mark.parametrize("size", [1, 300])
@pytest.mark.parametrize("role", ["doctor", "partner"])
def test_a_read_takes_at_most_five_statements_whatever_the_charts_size(role, size):
    results = [observation(f"o{n}", encounter=ref("Encounter/visit")) for n in range(size)]
    cited = [ref(f"Observation/o{n}") for n in range(size)]
    chart = admit(encounter("visit"), *results, observation("panel", hasMember=cited), condition("asthma"))
    caller = api(role, chart)
    if role == "partner":
        consent(chart, "deny", records=(Named(f"Condition/{chart['asthma']}"),))
    with CaptureQueriesContext(connection) as statements:
        panel = caller.read("Observation", chart["panel"])
    assert len(panel["hasMember"]) == size
    assert len(statements) <= 5


def test_breaking_the_glass_opens_one_chart_and_needs_a_reason():
    chart, other, doctor = admit(condition("hiv", HIV)), admit(), api("doctor")
    reason = {"resourceType": "Parameters", "parameter": [{"name": "reason", "valueString": "Unconscious"}]}
    path = f"Patient/{chart.id}/$break-glass"
    issue(doctor.post(path, {"resourceType": "Parameters"}), 400)
    issue(doctor.post(path, decode(encode(reason).replace(b"Unconscious", b" "))), 400)
    assert all_of(api("insurer").post(path, reason)) == all_of(doctor.post(f"Patient/{MISSING}/$break-glass", reason))
    assert doctor.found(f"Condition?patient={chart.id}") == []
    assert doctor.post(path, reason).body["parameter"][0]["name"] == "expires"
    assert chart.keys_of(doctor.found(f"Condition?patient={chart.id}")) == {"hiv"}
    issue(doctor.get(f"Patient/{other.id}"), 404)
