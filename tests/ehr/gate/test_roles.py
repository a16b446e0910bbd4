"""Each role's view of one chart, under the default policy."""

import pytest

from ehr import gate
from ehr.fhir.search import Position
from ehr.redaction.stamp import REDACTED
from tests import ward
from tests.ward import CHARGE, PASSPORT, SSN, as_text, read, ref, seen, user

pytestmark = pytest.mark.django_db

CLINICAL = {"p", "mother", "visit", "asthma", "weight", "allergy", "inhaler", "old", "elsewhere", "old-elsewhere"}
SENSITIVE = {"hiv", "note"}  # a note that nobody has labelled may hold anything
BILLS = {"cover", "bill", "former-bill"}
EVERYTHING = CLINICAL | SENSITIVE | BILLS | {"hiv-bill"}
MARKERS = {
    "name": "Quennell",
    "record number": "MRN-p",
    "address": "Larkspur",
    "ssn": SSN,
    "passport": PASSPORT,
    "charge": str(CHARGE),
    "note": "Breathing well",
    "remark": "Worse at night",
    "result": "Body weight",
    "unknown element": "Novelty",
}
AS_A_DOCTOR = {"name", "record number", "address", "result", "unknown element"}
VIEWS = {
    "doctor": (CLINICAL | SENSITIVE, AS_A_DOCTOR | {"note", "remark"}),
    "nurse": (CLINICAL | SENSITIVE, AS_A_DOCTOR | {"note", "remark"}),
    "partner": (CLINICAL, AS_A_DOCTOR),
    "reception": ({"p", "mother", "cover"}, {"name", "record number", "address"}),
    "billing": ({"p", "hiv-bill"} | BILLS, {"name", "record number", "charge"}),
    "pharmacist": ({"p", "allergy", "inhaler", "elsewhere", "old"}, {"name"}),
    "insurer": ({"p", "cover", "bill"}, {"name", "record number", "ssn", "charge"}),
    "patient": (EVERYTHING, set(MARKERS)),
    "proxy": (CLINICAL | BILLS, AS_A_DOCTOR | {"charge"}),
    "privacy-officer": ({"p"}, {"name", "record number"}),
}


@pytest.fixture
def chart():
    novel = {"novel": {"text": "Novelty"}}
    return ward.admit(
        ward.resource("RelatedPerson", "mother", patient=ref("Patient/p"), name=[{"text": "Ione Vask"}]),
        ward.encounter("visit", subject=ref("Patient/p", display="Odalys Quennell")),
        ward.condition("asthma", note=[{"text": f"Worse at night. SSN {SSN}"}]),
        ward.condition("hiv", ward.HIV),
        ward.observation("weight", encounter=ref("Encounter/visit")),
        ward.allergy("allergy", **novel),
        ward.prescription("inhaler", note=[{"text": "Worse at night"}], **novel),
        ward.prescription("old", status="stopped"),
        ward.prescription("elsewhere", pharmacy="Other Pharmacy"),
        ward.prescription("old-elsewhere", pharmacy="Other Pharmacy", status="stopped"),
        ward.note("note", f"Breathing well. SSN {SSN.replace('-', '')}, passport {PASSPORT.lower()}."),
        ward.coverage("cover", subscriberId=SSN, **novel),
        ward.claim("bill", visit="visit", supportingInfo=[{"valueAttachment": ward.attachment("Breathing well")}]),
        ward.claim("hiv-bill", service=ward.HIV),
        ward.claim("former-bill", "Former Mutual", day="2019-01-01"),
        **novel,
    )


@pytest.mark.parametrize("role", VIEWS)
def test_a_role_gets_its_records_and_its_fields(chart, role):
    resources = gate.read(user(role, chart), gate.Search(chart.id)).resources
    text = as_text(resources).lower().replace("-", "")
    assert chart.keys_of(resources) == VIEWS[role][0]
    assert {what for what, marker in MARKERS.items() if marker.lower().replace("-", "") in text} == VIEWS[role][1]
    assert all((REDACTED in one["meta"]["security"]) == (role != "patient") for one in resources)


@pytest.mark.parametrize("role", VIEWS)
def test_reading_by_id_by_type_and_by_page_agree_with_the_whole_chart(chart, role):
    actor = user(role, chart)
    everything = gate.read(user("patient", chart), gate.Search(chart.id)).resources
    whole = {one["id"]: one for one in gate.read(actor, gate.Search(chart.id)).resources}
    for record in everything:
        if record["id"] in whole:
            assert gate.read(actor, gate.Record(record["resourceType"], record["id"])).resources == [
                whole[record["id"]]
            ]
            assert whole[record["id"]] in gate.read(actor, gate.Search(chart.id, [record["resourceType"]])).resources
        else:
            with pytest.raises(gate.Refused):
                gate.read(actor, gate.Record(record["resourceType"], record["id"]))
    ends = [Position(one["resourceType"], one["id"]) for one in [*whole.values()][3:-1:4]]
    pages = [gate.read(actor, gate.Search(chart.id, after=one, count=4)) for one in [None, *ends]]
    assert [one for page in pages for one in page.resources] == list(whole.values())
    assert [page.more for page in pages] == [True] * (len(pages) - 1) + [False]


@pytest.mark.parametrize("role", ["verifier", "researcher", "admin"])
def test_some_roles_read_no_record(chart, role):
    actor = user(role)
    assert seen(actor, chart) == set()
    assert gate.read(actor, gate.Patients(gate.Criteria())).total == 0


def test_the_operator_reads_no_chart(chart):
    assert seen(ward.operator(), chart) == set()


def test_a_role_without_its_tie_gets_nothing(chart):
    other = ward.admit(given="Bertil")
    strangers = [user(role, other) for role in ("doctor", "nurse", "partner", "patient", "proxy")]
    strangers += [user("insurer", org="Unrelated Life"), user("pharmacist", org="Far Pharmacy")]
    assert [seen(actor, chart) for actor in strangers] == [set()] * 7


def test_a_former_insurer_keeps_only_its_claims(chart):
    former = user("insurer", org="former  MUTUAL")
    resources = gate.read(former, gate.Search(chart.id)).resources
    assert chart.keys_of(resources) == {"former-bill"}
    assert "Quennell" not in as_text(resources)
    assert gate.read(former, gate.Patients(gate.Criteria(name="Quennell"))).total == 0


def test_a_bill_keeps_its_code_and_charge_and_loses_its_link_to_the_visit(chart):
    [item] = read(user("insurer"), chart, "Claim", "bill")["item"]
    assert item == {"sequence": 1, "productOrService": ward.ASTHMA, "net": {"value": CHARGE, "currency": "USD"}}


def test_an_emergency_lifts_restrictions_and_shows_no_national_id_or_money(chart):
    ward.consent(chart, "deny")
    stranger = user("doctor")
    ward.break_glass(stranger, chart)
    release = gate.read(stranger, gate.Search(chart.id))
    assert chart.keys_of(release.resources) == CLINICAL | SENSITIVE
    assert release.emergency_until is not None
    assert not any(secret in as_text(release.resources) for secret in (SSN, PASSPORT, str(CHARGE)))
