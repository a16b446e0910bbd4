import pytest

from tests import ward
from tests.ehr.importers.importing import load, new_source, reasons
from tests.ward import HIV, admit, consent, encounter, observation, ref, resource, seen, user
from tests.wardkey.api.calling import all_of, api, issue
from tests.wardkey.api.write.test_writing import post, transaction, weight

pytestmark = pytest.mark.django_db
LAB, OTHER = "http://lab.example/fhir", "http://other.example/fhir"
VISIT_NUMBER = [{"system": "urn:visits", "value": "7"}]


def hiv_visit(patient, key="e1"):
    return encounter(key, subject=ref(f"Patient/{patient}"), reasonCode=[HIV], identifier=VISIT_NUMBER)


@pytest.mark.parametrize("way", ["api", "import"])
@pytest.mark.parametrize(
    ("visit_url", "citing_url", "reference"),
    [
        (f"{LAB}/Encounter/e1", f"{LAB}/Observation/o1", "Encounter/e1"),
        (f"{LAB}/Encounter/e1", None, "Encounter/e1"),
        (f"{LAB}/Encounter/known-as", f"{LAB}/Observation/o1", "Encounter/known-as"),
        (f"{LAB}/Encounter/e1", f"{LAB}/Observation/o1", "Encounter/e1/_history/3"),
        (f"{LAB}/Encounter/e1", None, f"{LAB}/Encounter/e1/_history/3"),
        ("urn:uuid:visit", None, "urn:uuid:visit"),
        ("urn:uuid:visit", None, "Encounter/e1"),
        (None, None, f"{LAB}/Encounter/e1"),
        (None, None, "Encounter?identifier=urn:visits|7"),
    ],
)
def test_a_visits_labels_reach_what_cites_it_in_any_style(way, visit_url, citing_url, reference):
    chart = admit()
    patient = chart.id if way == "api" else "p"
    result = weight(patient, encounter=ref(reference))
    bundle = transaction(post(result, citing_url), post(hiv_visit(patient), visit_url))
    doctor = api("doctor", chart)
    if way == "api":
        assert doctor.post("", bundle).status_code == 200
    else:
        assert reasons(load(bundle, source=chart.source)) == []
    [visit], [stored] = (doctor.found(f"{name}?patient={chart.id}") for name in ("Encounter", "Observation"))
    assert stored["encounter"] == ref(f"Encounter/{visit['id']}")
    assert seen(user("partner", chart), chart) == {"p"}


def test_a_relative_reference_means_the_entry_of_its_own_server_and_is_refused_if_that_does_not_decide():
    chart = admit()
    doctor, result = api("doctor", chart), weight(chart.id, encounter=ref("Encounter/e1"))
    visits = [post(hiv_visit(chart.id), f"{base}/Encounter/e1") for base in (LAB, OTHER)]
    assert issue(doctor.post("", transaction(*visits, post(result))), 422)["code"] == "multiple-matches"
    bundle = transaction(*visits, post(result, f"{LAB}/Observation/o"))
    own, _, stored = (one["resource"] for one in doctor.post("", bundle, Prefer="return=representation").body["entry"])
    assert stored["encounter"] == ref(f"Encounter/{own['id']}")


def test_an_attachment_finds_its_binary_by_a_relative_url():
    chart = admit()
    files = [{"attachment": {"url": "Binary/b1"}}]
    document = ward.note("n", subject=ref(f"Patient/{chart.id}"), content=files)
    binary = resource("Binary", "b1", **ward.attachment("Breathing well."))
    bundle = transaction(post(document, f"{LAB}/DocumentReference/n"), post(binary, f"{LAB}/Binary/b1"))
    answer = api("doctor", chart).post("", bundle, Prefer="return=representation")
    document, binary = (one["resource"] for one in answer.body["entry"])
    assert document["content"][0]["attachment"]["url"] == f"Binary/{binary['id']}"


@pytest.mark.parametrize(
    ("element", "reference"),
    [
        ("encounter", "urn:uuid:nobody"),
        ("encounter", "Encounter?identifier=urn:visits|8"),
        ("encounter", "Encounter?date=2023"),
        ("subject", "urn:uuid:nobody"),
        ("subject", "Patient?identifier=urn:mrn|nobody"),
    ],
)
def test_an_unmatched_reference_fails_the_whole_write_and_names_its_place(element, reference):
    chart = admit()
    doctor, result = api("doctor", chart), weight(chart.id, **{element: ref(reference)})
    found = issue(doctor.post("", transaction(post(hiv_visit(chart.id)), post(result))), 422)
    assert found["expression"] == [f"Bundle.entry[1].resource.{element}"]
    assert issue(doctor.post("Observation", result), 422)["expression"] == [f"Observation.{element}"]
    assert seen(doctor.actor, chart) == {"p"}


def test_a_conditional_reference_finds_imported_records():
    chart = admit(hiv_visit("p"))
    load(resource("Practitioner", "ada", identifier=[{"system": "urn:npi", "value": "9"}]), source=new_source())
    cites = {
        "subject": ref("Patient?identifier=urn:mrn|MRN-p"),
        "encounter": ref("Encounter?identifier=urn:visits|7"),
        "performer": [ref("Practitioner?identifier=urn:npi|9")],
    }
    made = api("doctor", chart).post("Observation", observation("o", **cites)).body
    assert (made["subject"], made["encounter"]) == (ref(f"Patient/{chart.id}"), ref(f"Encounter/{chart['e1']}"))
    assert made["performer"][0]["reference"].startswith("Practitioner/org-")
    assert seen(user("partner", chart), chart) == {"p"}


def test_a_conditional_reference_tells_nothing_of_a_hidden_record():
    charts = admit(hiv_visit("p")), admit()
    doctor = api("doctor", *charts)
    for chart in charts:
        consent(chart, "deny", categories=("HIV",))
    cited = ref("Encounter?identifier=urn:visits|7")
    hidden, missing = (doctor.post("Observation", weight(chart.id, encounter=cited)) for chart in charts)
    assert (hidden.status_code, all_of(hidden)) == (422, all_of(missing))


def test_an_update_keeps_a_reference_that_dangled_when_it_was_imported():
    chart = admit(observation("o", encounter=ref("urn:uuid:later"), performer=[ref("Practitioner?identifier=a|b")]))
    doctor = api("doctor", chart)
    copy = doctor.read("Observation", chart["o"])
    issue(doctor.put(copy | {"encounter": ref("urn:uuid:another")}), 422)
    assert doctor.put(copy | {"status": "amended"}).body["encounter"] == ref("urn:uuid:later")


@pytest.mark.parametrize("way", ["api", "import"])
@pytest.mark.parametrize(
    ("visit_url", "reference"),
    [
        (f"{LAB}/Encounter/e1", ref("Encounter/e1")),
        (f"{LAB}/Encounter/e1", ref("https://LAB.example:443/fhir/Encounter/e1")),
        (f"{LAB}/Encounter/e1", ref("Encounter/e1 ")),
        (f"{LAB}/Encounter/e1", ref("e1")),
        ("urn:uuid:abc", ref("Encounter/abc")),
        ("urn:uuid:abc", ref("Encounter/urn:uuid:ABC")),
        (None, ref("/Encounter?identifier=urn:visits|7")),
        (None, {"identifier": {"value": "7"}}),
        (None, ref("Encounter/unknown", identifier=VISIT_NUMBER[0])),
        (None, {"identifier": VISIT_NUMBER[0], "_display": {"id": "d"}}),
    ],
)
def test_a_visit_with_no_id_lends_its_labels_along_a_misspelt_reference_too(way, visit_url, reference):
    chart = admit()
    patient = chart.id if way == "api" else "p"
    visit = {name: value for name, value in hiv_visit(patient).items() if name != "id"}
    results = [
        weight(patient, encounter=one) | {"id": key} for key, one in [("a", reference), ("b", ref("Encounter/e2"))]
    ]
    bundle = transaction(*map(post, results), post(visit, visit_url))
    if way == "api":
        assert api("doctor", chart).post("", bundle).status_code == 200
    else:
        assert reasons(load(bundle, source=chart.source)) == []
    [unrelated] = api("partner", chart).found(f"Observation?patient={chart.id}")
    assert unrelated["encounter"] == ref("Encounter/e2")


def test_labels_follow_an_identifier_between_the_api_and_an_import_in_either_order():
    cited = {"identifier": VISIT_NUMBER[0]}
    imported_first, posted_last = admit(hiv_visit("p")), admit(observation("o", encounter=cited))
    doctor = api("doctor", imported_first, posted_last)
    assert doctor.post("Observation", weight(imported_first.id, encounter=cited)).status_code == 201
    assert doctor.post("Encounter", hiv_visit(posted_last.id)).status_code == 201
    assert [seen(user("partner", chart), chart) for chart in (imported_first, posted_last)] == [{"p"}, {"p"}]


def test_a_missing_practitioner_is_refused_with_its_remedy():
    chart = admit()
    result = weight(chart.id, performer=[ref("Practitioner?identifier=urn:npi|0")])
    assert "Import it first" in issue(api("doctor", chart).post("Observation", result), 422)["diagnostics"]


@pytest.mark.parametrize("way", ["api", "import"])
def test_a_bundles_nopat_holds_back_its_records(way):
    chart = admit()
    bundle = transaction(post(weight(chart.id if way == "api" else "p"))) | {"meta": {"security": [{"code": "NOPAT"}]}}
    if way == "api":
        api("doctor", chart).post("", bundle)
    else:
        load(bundle, source=chart.source)
    assert [len(seen(user(role, chart), chart)) for role in ("doctor", "patient")] == [2, 1]
