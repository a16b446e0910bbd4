"""Codes and names as hospitals export them. A verdict is a record's categories, "-" for none, or "?" for unknown."""

import pytest

from ehr.metadata.labels import Vocabulary
from ehr.metadata.labels.handling import as_held_by
from ehr.metadata.labels.marks import UNKNOWN
from tests.ehr.metadata.charts import resolved
from tests.ward import encounter, observation, ref, resource

ELEMENTS = {"MedicationRequest": "medicationCodeableConcept", "Encounter": "serviceType"}
LOCAL = "http://example.org/fhir/CodeSystem/local-"


def verdict(record, vocabulary=None):
    reading = (vocabulary or Vocabulary.starter()).read(record)
    found = sorted(reading.marks.categories | reading.marks.screens)
    return " ".join(found + ["?"] * any(one.bits >= UNKNOWN for one in reading.findings)) or "-"


def record(name, system, code, display=None):
    coding = {"system": system, "code": code} | ({"display": display} if display else {})
    return {"resourceType": name, ELEMENTS.get(name, "code"): {"coding": [coding]}}


def cases(listing):
    return [(expected, one.strip()) for expected, written in listing.items() for one in written.split(";")]


@pytest.mark.parametrize(
    ("expected", "name"),
    cases({
        "PSY": """QUEtiapine Fumarate; traZODone; LORazepam; Sertralina; Quetiapinfumarat; Clorpromazina; Sertaline;
            OLANZAP 5MG; SERT50; Trimipramine 25 mg; Amoxapine; Medazepam; Lithium Carbonate SR""",
        "HIV": "Dolutegravir; Emtricitabine-Tenofovir (Truvada); Lamivudina; BIKTAR; TLD; elsulfavirine",
        "ETH": "Methadone (Concentrated); Methadon; metadona; Butrans 10 mcg/hr patch; BUPRENORPH/NALOX",
        "SEX": "Heather 0.35 mg; Plan B; Levonorgestrel; Mavyret",
        "-": """Acetaminophen; HEPARIN; Sodium Chloride 0.9% Flush; MethylPREDNISolone; Loratadine 10; Domperidone;
            Midazolam; Gabapentin; Nirmatrelvir-Ritonavir; Doxepin 5% cream; HydrOXYzine; Ondansetron4mg""",
        "?": "HEPA5I; LORA1; sert; bikt; NACLFLUSH; 004489; unknown; 5f0c2a1e-cd41-4c7e-9d2b-7a1b3c4d5e6f",
    }),
)  # fmt: skip
def test_a_drugs_name_is_read_as_a_code_and_as_an_identifier(expected, name):
    assert verdict(record("MedicationRequest", f"{LOCAL}drug", name)) == expected
    product = record("Medication", f"{LOCAL}ndc", "00000000001") | {"identifier": [{"value": name}]}
    assert verdict(product) == expected


@pytest.mark.parametrize(
    ("expected", "name", "system", "code"),
    [
        ("PSY", "Condition", "http://fhir.de/CodeSystem/bfarm/icd-10-gm", "F20.0"),
        ("PSY", "Condition", "http://www.saude.gov.br/fhir/r4/CodeSystem/BRCID10", "F321"),
        ("ETH", "Condition", "urn:oid:1.2.276.0.76.5.537", "F10.2"),
        ("-", "Condition", "urn:oid:1.2.276.0.76.5.537", "J45.9"),
        ("HIV", "Condition", "http://hl7.org/fhir/sid/icd-10", "J17.3* B20.6+"),
        ("ETH", "Condition", "urn:oid:2.16.840.1.113883.6.42", "304.00"),
        ("PSY", "Condition", f"{LOCAL}diagnosis-icd9", "311"),
        ("HIV", "Condition", f"{LOCAL}diagnosis-icd9", "42"),
        ("-", "Condition", f"{LOCAL}diagnosis-icd9", "3051"),
        ("-", "Procedure", "http://hl7.org/fhir/sid/icd-9-cm", "311"),  # a tracheostomy
        ("ETH", "Procedure", f"{LOCAL}procedure-icd9", "9462"),
        ("-", "Procedure", f"{LOCAL}icd10", "B2111ZZ"),  # an angiogram
        ("SEX", "Procedure", f"{LOCAL}procedure-icd10", "10D00Z1"),
        ("?", "Condition", "http://hl7.org/fhir/sid/icpc-2", "P76"),
        ("ETH", "MedicationRequest", "urn:oid:2.16.578.1.12.4.1.1.7180", "N07BC02"),
        ("-", "MedicationRequest", "http://fhir.de/CodeSystem/bfarm/atc", "C09AA05"),
        ("?", "MedicationRequest", "http://www.whocc.no/atc", "N05"),
        ("ETH", "Procedure", "https://www.cms.gov/Medicare/Coding/HCPCSReleaseCodeSets", "H0020"),
        ("PSY", "Procedure", "http://www.ama-assn.org/go/cpt", "90837-95"),
        ("-", "Procedure", "http://www.ama-assn.org/go/cpt", "99213"),
        ("?", "Procedure", f"{LOCAL}hcpcs-cd", "J3490"),
        ("?", "MedicationRequest", "http://www.nlm.nih.gov/research/umls/rxnorm", "744841"),
        ("?", "Observation", "http://loinc.org", "10000-8"),
        ("-", "Observation", "http://loinc.org", "8867-4"),
        ("?", "Observation", f"{LOCAL}labitems", "59001"),
        ("-", "Observation", f"{LOCAL}labitems", "WBC"),
        ("HIV", "Observation", f"{LOCAL}labitems", "hivViralLoad"),
        ("-", "Condition", "http://terminology.hl7.org/CodeSystem/data-absent-reason", "masked"),
        ("PSY", "Encounter", f"{LOCAL}services", "PSYCH"),
        ("-", "Encounter", f"{LOCAL}services", "CMED"),
    ],
)
def test_a_code_with_no_display(expected, name, system, code):
    assert verdict(record(name, system, code)) == expected


@pytest.mark.parametrize(
    ("expected", "title"),
    cases({
        "ETH": "Ethanol; Benzodiazepine Screen, Urine; Oxycodone; UDS; CIWA Sum; Alcohol",
        "HIV": "Absolute CD4 Count; Viral load",
        "SEX": "HCG, Urine, Qual; UPT; GC; HBsAg; HCV viral load",
        "PSY": "Li level; Tricyclic Antidepressant Screen",
        "-": "K; Na; pH; CMV viral load; Acid alcohol fast stain; Photophobia; Art BP Systolic; Std Bicarbonate",
        "?": "51234; Lab 51234; Unknown",
    }),
)  # fmt: skip
def test_a_local_test_is_read_by_its_short_title(expected, title):
    assert verdict(record("Observation", f"{LOCAL}labitems", "51234", title)) == expected


def test_an_unknown_code_counts_wherever_a_diagnosis_or_a_medicine_can_stand_and_nowhere_else():
    unknown = {"coding": [{"system": "http://snomed.info/sct", "code": "1234567"}]}
    assert (
        verdict(observation("o", reasonCode=[unknown]))
        == verdict(observation("o", component=[{"code": unknown}]))
        == "?"
    )
    assert verdict(observation("o", valueCodeableConcept=unknown)) == "?"
    assert verdict(resource("Claim", "c", item=[{"productOrService": unknown}])) == "?"
    assert verdict(observation("o", bodySite=unknown, method=unknown, category=[unknown])) == "-"
    assert verdict(observation("o", code={"coding": [*unknown["coding"], {"system": "LN", "code": "8867-4"}]})) == "-"


@pytest.mark.parametrize(
    ("expected", "kind"),
    [
        ("-", "Hospitals (except Psychiatric Hospitals)"),
        ("-", "Non-psychiatric wards"),
        ("PSY", "Psychiatric Hospitals"),
    ],
)
def test_what_a_provider_says_it_is_not_labels_nothing(expected, kind):
    assert verdict(resource("Organization", "o", type=[{"text": kind}])) == expected
    assert verdict(encounter("visit", serviceProvider={"display": kind})) == expected


def test_an_exception_in_a_patients_history_still_tells():
    assert verdict(observation("o", valueString="Nothing except psychiatric admissions")) == "PSY"


def test_a_free_text_is_read_for_its_categories_and_screenings_through_accents_and_exceptions():
    text = "Cafe\u0301, hearing aids. Méthadone 5 mg; PHQ-9 done. Heather is well."
    assert Vocabulary.starter().in_text(text) == {"ETH", "PSY"}
    assert Vocabulary.starter().in_text("AIDS") == {"HIV"}


def test_a_bundles_labels_reach_its_records_but_not_its_patient_or_what_patients_share():
    def label(system, code):
        return {"system": f"http://terminology.hl7.org/CodeSystem/v3-{system}", "code": code}

    telling = [label("ActCode", "HIV"), label("Confidentiality", "V")]
    bundle = {"meta": {"security": [*telling, label("ObservationValue", "SUBSETTED"), label("Confidentiality", "N")]}}
    inner = as_held_by(bundle, {"resourceType": "Bundle"})
    held = as_held_by(inner, observation("o", meta={"security": telling[:1]}, subject=ref("Patient/p")))
    assert held["meta"]["security"] == telling
    assert (resolved(held)["o"].categories, resolved(held)["o"].marks.level) == ({"HIV"}, "V")
    for name in ("Patient", "Consent", "Medication", "Organization"):
        assert as_held_by(bundle, {"resourceType": name}) == {"resourceType": name}


@pytest.mark.parametrize(
    ("expected", "system", "code"),
    [
        ("PSY", "https://www.cms.gov/Medicare/Medicare-Fee-for-Service-Payment/AcuteInpatientPPS/MS-DRG", "885"),
        ("ETH", "https://www.nubc.org/CodeSystem/RevenueCodes", "944"),
        ("ETH", "https://www.cms.gov/Medicare/Coding/place-of-service-codes/Place_of_Service_Code_Set", "58"),
        ("-", "https://www.nubc.org/CodeSystem/RevenueCodes", "0450"),
    ],
)
def test_a_bills_own_codes_tell_of_the_care(expected, system, code):
    assert (
        verdict(resource("Claim", "c", item=[{"revenue": {"coding": [{"system": system, "code": code}]}}])) == expected
    )


def test_an_answer_may_be_none_or_a_drug_that_is_cut_short():
    def answer(display):
        return observation("o", valueCodeableConcept={"coding": [{"system": "sct", "code": "1", "display": display}]})

    assert (verdict(answer("None")), verdict(answer("LAMIV/ZIDOV"))) == ("-", "HIV")


@pytest.mark.parametrize(
    "general",
    [
        {"system": "http://terminology.hl7.org/CodeSystem/v3-NullFlavor", "code": "NI", "display": "No information"},
        {"system": "https://www.nubc.org/CodeSystem/RevenueCodes", "code": "0250", "display": "Pharmacy"},
    ],
)
def test_a_general_code_does_not_vouch_for_an_unknown_one_beside_it(general):
    def billed(*codings):
        return resource("Claim", "c", item=[{"productOrService": {"coding": list(codings)}}])

    assert (verdict(billed(general)), verdict(billed(general, {"system": "ndc", "code": "61958-2501-1"}))) == ("-", "?")


def test_a_short_title_that_is_its_own_code_names_a_test_but_no_medicine():
    assert verdict(record("Observation", f"{LOCAL}labitems", "QALY", "QALY")) == "-"
    assert verdict(record("MedicationRequest", f"{LOCAL}formulary", "XRTAB", "XRTAB")) == "?"


@pytest.mark.parametrize(
    ("expected", "name", "title"),
    [
        (expected, name, title)
        for name, listing in {
            "Observation": {
                "?": "PATIE HEALT QUEST; GENER ANXIE DISOR; DO YOU FEEL; WITHI THE LAST; COCAI URINE; Total score",
                "-": "BODY WEIGH; CHLOR; Chloride; BLOOD ALB; Heart rate at rest; Patient position; Größe; H",
                "SDV": "Any fear in relationships",
            },
            "MedicationRequest": {
                "?": "CAMIL 28 DAY; 1 ML MEDRO; RITO100; Сертралин 50 мг",
                "-": "METFO HYDRO 500; Alcohol isopropyl swabs; Medrol Dosepak; D5W; NS; LR; Bag",
            },
            "Condition": {
                "?": "DYSTH DISOR; Opioid/other dep-contin; 抑郁症",
                "-": "HYPER; CHILD ASTHM; Hypertension NOS",
            },
        }.items()
        for expected, title in cases(listing)
    ],
)
def test_a_title_that_could_be_a_sensitive_one_cut_short_is_no_words(expected, name, title):
    assert verdict(record(name, f"{LOCAL}item", "51234", title)) == expected


def test_a_mnemonic_that_begins_drugs_of_two_categories_is_unknown_and_a_fluid_is_not():
    found = {code: verdict(record("MedicationRequest", f"{LOCAL}name", code)) for code in ("RITO100", "D5W", "NS")}
    assert found == {"RITO100": "?", "D5W": "-", "NS": "-"}
