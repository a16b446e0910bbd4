"""This morning's work in the demo's hospital, so that every user has something in their queue."""

from collections.abc import Collection, Sequence
from datetime import date, timedelta
from decimal import Decimal

from django.utils.timezone import localdate

from ehr import gate
from ehr.fhir.clinical.analytes import BLOOD_PRESSURE
from ehr.fhir.codec import Resource
from ehr.workflows import billing, charting, duplicates, insurer, pharmacy, prescribing, reception
from ehr.workflows.emergency import break_glass
from ehr.workflows.entries.clinical import Diagnosis, Note
from ehr.workflows.entries.demographics import Demographics
from ehr.workflows.queues.listing import QueuedTask
from ehr.workflows.team import assign
from policies.engine.events import HOME
from wardkey.demo.building.hospital import Hospital
from wardkey.demo.live.orders import TESTS
from wardkey.demo.synthetic.fhir.elements import synthetic

_PULSE, _TEMPERATURE = "8867-4", "8310-5"


class _Invented(Demographics):
    def write(self, record: Resource, changed: Collection[str]) -> None:
        super().write(record, changed)
        record["meta"] = synthetic()


def fill_the_queues(hospital: Hospital, inpatients: Sequence[str]) -> None:
    actor, staff = hospital.actor, _Staff(hospital)
    ada = staff.register(_Invented(given="Ada", family="Lindqvist", born=date(1979, 4, 12), sex="female"), "insurer")
    visit = staff.visit(ada, "Upper respiratory infection", "Three days of cough. Chest clear.")
    insurer.approve(by=actor("insurer"), claim=staff.claim(visit, "142.00", "insurer"), after=1, paid=Decimal("117.00"))
    visit = staff.visit(ada, "Migraine", "Two attacks this month, each with aura.")
    staff.claim(visit, "186.50", "insurer")
    staff.prescribe(ada, "Sumatriptan 50 mg tablet", "pharmacist2", visit, "Take 1 tablet at the start of an attack")

    theo = staff.register(_Invented(given="Theo", family="Abernathy", born=date(1961, 10, 3), sex="male"), "insurer2")
    staff.claim(staff.visit(theo, "Low back pain", "After lifting. No red flags."), "128.00", "insurer2")
    visit = staff.visit(theo, "Essential hypertension", "Raised on three readings. Starting treatment.")
    staff.prescribe(theo, "Amlodipine 5 mg tablet", "pharmacist", visit)
    sent_back = staff.prescribe(theo, "Atorvastatin 20 mg tablet", "pharmacist", visit)
    for department, test in TESTS.items():
        charting.order(by=staff.doctor, patient=theo, department=department, test=test)
    pharmacy.decline(by=actor("pharmacist"), prescription=sent_back, after=1, reason="Out of stock")

    staff.begin(hospital.stories["showcase"], "Follow-up visit")
    staff.register_again(theo)
    walk_in = _Invented(given="Marcus", family="Oyelaran", born=date(1996, 7, 21), sex="male")
    reception.register(by=staff.clerk, particulars=walk_in)

    _open_the_other_clinics(hospital)
    for patient in inpatients:
        _write_a_ward_order(hospital, patient)
    unconscious = hospital.stories["substance-use"]
    break_glass(by=actor("doctor2"), patient=unconscious, reason="Found unconscious at home")
    gate.read(actor("doctor2"), gate.Search(unconscious, ["AllergyIntolerance", "MedicationRequest"]))


def _open_the_other_clinics(hospital: Hospital) -> None:
    for user, patients in hospital.doctors.items():
        if user != "doctor" and patients:
            charting.open_encounter(
                by=hospital.actor(user), patient=patients[-1], service="Follow-up visit", setting="AMB"
            )


def _write_a_ward_order(hospital: Hospital, patient: str) -> None:
    prescribing.prescribe(
        by=hospital.actor("doctor2"), patient=patient, medicine="Enoxaparin 40 mg injection", pharmacy=HOME,
        directions="Inject under the skin once daily", quantity=Decimal(28), days=28,
    )  # fmt: skip


class _Staff:
    """The family doctor's clinic. An insurer or a pharmacy is named by the user who works there."""

    def __init__(self, hospital: Hospital) -> None:
        users = ("reception", "doctor", "nurse", "billing")
        self.clerk, self.doctor, self.nurse, self.biller = map(hospital.actor, users)
        self._employers = {user: account.organisation_id or "" for user, account in hospital.users.items()}

    def register(self, particulars: Demographics, payer: str) -> str:
        patient = reception.register(by=self.clerk, particulars=particulars)
        number, start = f"M{particulars.born:%y%m%d}", localdate() - timedelta(400)
        reception.record_coverage(
            by=self.clerk, patient=patient, insurer=self._employers[payer], member_number=number, start=start
        )
        return patient

    def begin(self, patient: str, service: str) -> str:
        for clinician in (self.doctor, self.nurse):
            assign(by=self.clerk, patient=patient, clinician=clinician.id)
        encounter = charting.open_encounter(by=self.doctor, patient=patient, service=service, setting="AMB")
        readings = {BLOOD_PRESSURE: "142/88", _PULSE: "74", _TEMPERATURE: "36.9"}
        charting.record_vitals(by=self.nurse, patient=patient, readings=readings, encounter=encounter)
        return encounter

    def visit(self, patient: str, diagnosis: str, words: str) -> str:
        encounter = self.begin(patient, "Encounter for problem")
        for entry in (Diagnosis(diagnosis=diagnosis), Note(title="Visit note", words=words, categories=frozenset())):
            charting.record(by=self.doctor, patient=patient, entry=entry, encounter=encounter)
        charting.close_encounter(by=self.doctor, encounter=encounter, after=1)
        return encounter

    def prescribe(
        self,
        patient: str,
        medicine: str,
        pharmacist: str,
        encounter: str,
        directions: str = "Take 1 tablet by mouth once daily",
    ) -> str:
        return prescribing.prescribe(
            by=self.doctor, patient=patient, medicine=medicine, directions=directions, quantity=Decimal(30), days=30,
            pharmacy=self._employers[pharmacist], encounter=encounter,
        )  # fmt: skip

    def claim(self, encounter: str, charge: str, payer: str) -> str:
        diagnoses = [one["id"] for one in gate.read(self.biller, QueuedTask("unbilled", encounter)).diagnoses]
        return billing.claim(
            by=self.biller, encounter=encounter, after=2, insurer=self._employers[payer], charge=Decimal(charge),
            diagnoses=diagnoses,
        )  # fmt: skip

    def register_again(self, patient: str) -> None:
        """Registers the patient again under another spelling, and reports the two charts as duplicates."""
        known = Demographics.of(gate.read(self.clerk, gate.Record("Patient", patient)).resources[0])
        family = known.family.replace("a", "e")
        misspelt = _Invented(given=known.given, family=family, born=known.born, sex=known.sex)
        second = reception.register(by=self.clerk, particulars=misspelt)
        duplicates.ask_to_link(by=self.clerk, patient=patient, other=second, reason="The same photo id and birth date")
