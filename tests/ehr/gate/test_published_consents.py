"""The 35 published Consents, imported as files and enforced by the gate, on a patient and people made up for them."""

import pytest

from ehr import gate
from ehr.fhir.codec import decode
from ehr.gate.lookups import practitioner_id
from ehr.importers.importer import import_records
from ehr.models import Review
from policies import ledger
from policies.actors import Actor, operator
from tests import ward
from tests.corpus import FHIR, needs_corpus
from tests.ward import condition, ref, resource, user

pytestmark = [needs_corpus, pytest.mark.django_db]

IHE, HL7 = FHIR / "ihe-pcf-consents", FHIR / "hl7-r4-examples"
VISIT = {"ex-encounter", "ex-weight", "ex-bloodPressure", "ex-alcoholUse"}
IN_2022 = VISIT | {"ex-weight-2"}
BY_EXAMPLE = {"ex-weight", "ex-bloodSugar"}
ORDINARY = {"patient", "ex-bloodSugar", "undated"} | IN_2022 - {"ex-alcoholUse"}
UP_TO_R = ORDINARY | {"ex-alcoholUse", "depression", "assault", "hiv"}
ALL = UP_TO_R | {"sealed"}
NOTHING = set()
DEFAULT = {"doctor": ALL, "example": ALL, "partner": ORDINARY, "stranger": ALL, "privileged": ALL}


def everyone(view, partner=None):
    return {"doctor": view, "example": view, "partner": view & ORDINARY if partner is None else partner}


# What each consent changes. The stranger and the privileged user have broken the glass.
ENFORCED = {
    "consent-basic-treat": {},
    "consent-basic-ink": {},
    "consent-basic-treat-infant": {},
    "consent-basic-research": {},
    "consent-expired-treat": {},
    "consent-basic-reject": everyone(NOTHING),
    "consent-intermediate-authoredby": everyone({"patient"} | BY_EXAMPLE),
    "consent-intermediate-not-authoredby": everyone(ALL - BY_EXAMPLE),
    "consent-intermediate-data": everyone({"patient", "ex-bloodSugar"} | IN_2022),
    "consent-intermediate-not-data": everyone(ALL - {"ex-alcoholUse"}),
    "consent-intermediate-encounter": everyone({"patient"} | VISIT),
    "consent-intermediate-not-encounter": everyone(ALL - VISIT),
    "consent-intermediate-timeframe": everyone({"patient"} | IN_2022),
    "consent-intermediate-not-timeframe": everyone(ALL - IN_2022 - {"undated"}),
    "consent-intermediate-purpose": {},
    "dissent-intermediate-break-glass": everyone(NOTHING) | {"stranger": NOTHING},
    "consent-advanced-normal": everyone(ORDINARY),
    "consent-advanced-normal-restricted": everyone(UP_TO_R, UP_TO_R),
    "consent-advanced-normal-not-restricted": everyone(ORDINARY),
    "consent-advanced-normal-focused-restricted": everyone(ORDINARY) | {"example": UP_TO_R},
    "consent-advanced-normal-focused-psy": everyone(ORDINARY) | {"example": ORDINARY | {"depression"}},
    "consent-advanced-normal-focused-psy-or-sdv": everyone(ORDINARY)
    | {"example": ORDINARY | {"depression", "assault"}},
    "consent-advanced-normal-break-glass-restricted": everyone(ORDINARY)
    | {"stranger": ORDINARY, "privileged": UP_TO_R},
}
REFUSED = ["", "-notTime", "-notThem", "-grantor", "-Out", "-notAuthor", "-notThis", "-Emergency", "-pkb"]
REFUSED += ["-signature", "-smartonfhir"]


def chart_of(patient):
    visit, by = {"encounter": ref("Encounter/ex-encounter")}, {"performer": [ref("Practitioner/ex-practitioner")]}
    secret = {"security": [{"system": "http://terminology.hl7.org/CodeSystem/v3-Confidentiality", "code": "V"}]}
    records = [
        ward.encounter("ex-encounter", period={"start": "2022-03-04", "end": "2022-03-04"}),
        ward.observation("ex-weight", effectiveDateTime="2022-01-01", **visit, **by),
        ward.observation("ex-weight-2", effectiveDateTime="2022-12-31T23:59:59Z"),
        ward.observation("ex-bloodPressure", effectiveDateTime="2022-03-04", **visit),
        ward.observation("ex-bloodSugar", effectiveDateTime="2023-01-01", **by),
        ward.observation("ex-alcoholUse", effectiveDateTime="2022-03-04", code=ward.ALCOHOLISM, **visit),
        condition("undated", onsetDateTime=None),
        condition("depression", ward.DEPRESSION),
        condition("assault", ward.ABUSE),
        condition("hiv", ward.HIV),
        condition("sealed", meta=secret),
    ]
    return [
        ward.patient(patient, language="patient"),
        *(one | {"subject": ref(f"Patient/{patient}"), "language": one["id"]} for one in records),
        resource("Practitioner", "ex-practitioner"),
        resource("Practitioner", "privileged"),
        resource("Group", "ex-privilegedUsers", member=[{"entity": ref("Practitioner/privileged")}]),
        resource("Organization", "ex-org-researcher", name="Example Research"),
        resource("Organization", "f001", name=ward.PARTNER),
    ]


def enter(path):
    """The import's report, the patient's id, and what each person then sees. A record's `language` holds its key."""
    patient = decode(path.read_bytes())["patient"]["reference"].removeprefix("Patient/")
    report = import_records(operator(), [path, *chart_of(patient)])
    [id_] = report.patients
    people = {
        "doctor": user("doctor", id_),
        "example": user("doctor", id_, practitioner=practitioner_id("default", "ex-practitioner")),
        "partner": user("partner", id_),
        "stranger": user("doctor"),
        "privileged": user("doctor", practitioner=practitioner_id("default", "privileged")),
    }
    ward.break_glass(people["stranger"], id_)
    ward.break_glass(people["privileged"], id_)
    assert view(user("patient", id_), id_) == ALL
    return report, id_, {name: view(actor, id_) for name, actor in people.items()}


def view(actor, patient):
    try:
        return {one["language"] for one in gate.read(actor, gate.Search(patient)).resources if "language" in one}
    except gate.Refused:
        return NOTHING


def test_every_published_consent_is_listed_here():
    assert {path.name for path in IHE.iterdir()} == {f"Consent-ex-{name}.json" for name in ENFORCED}
    assert {path.stem for path in HL7.glob("consent-*")} == {f"consent-example{one}" for one in [*REFUSED, "-notOrg"]}


@pytest.mark.parametrize("name", ENFORCED)
def test_an_ihe_consent_is_enforced(name):
    report, patient, views = enter(IHE / f"Consent-ex-{name}.json")
    assert report.rejected == []
    assert views == DEFAULT | ENFORCED[name]
    chain = ledger.unlocked(Actor(user("researcher").id, "test"), patient)[patient]
    assert len(chain.context.consents) == 1
    assert bool(chain.verdicts("aggregate").kinds) == (name == "consent-basic-research")


def test_hl7_not_org_bars_that_organisation_alone():
    report, _, views = enter(HL7 / "consent-example-notOrg.json")
    assert report.rejected == []
    assert views == DEFAULT | {"partner": NOTHING}


@pytest.mark.parametrize("suffix", REFUSED)
def test_an_ambiguous_hl7_consent_changes_nothing_and_waits_once_for_the_officer(suffix):
    report, patient, views = enter(path := HL7 / f"consent-example{suffix}.json")
    [rejected] = report.rejected
    assert "has no type, so its limits" in rejected.reason
    assert views == DEFAULT
    assert import_records(operator(), [path], source="default").rejected == [rejected]
    review = Review.objects.get(owner=patient, kind="consent", closed=None)
    keys = ledger.unlocked(operator(), patient)[patient].keys
    matter = decode(keys.details.open(bytes(review.sealed), f"review/{review.id}"))
    assert (matter["consent"], matter["enforced"]) == (decode(path.read_bytes()), False)
