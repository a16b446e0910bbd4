"""A morning's work in the demo's hospital, so that every role has something in its queue."""

from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal

from ehr import gate
from ehr.fhir.clinical.analytes import BLOOD_PRESSURE
from ehr.workflows import billing, charting, duplicates, insurer, pharmacy, prescribing, reception
from ehr.workflows.entries.clinical import Diagnosis, Note
from ehr.workflows.entries.demographics import Demographics
from ehr.workflows.queues.listing import QueuedTask
from ehr.workflows.team import assign
from policies.actors import Actor
from policies.models import Account

_PULSE, _TEMPERATURE = "8867-4", "8310-5"


def fill_the_queues(actor: Callable[[str], Actor], showcase: str, today: date) -> None:
    """`actor` takes a user name of the demo, and `showcase` is the id of the patient who is being seen now."""
    staff = _Staff(actor)
    ada = staff.register(Demographics(given="Ada", family="Lindqvist", born=date(1979, 4, 12), sex="female"), today)
    paid = staff.claim(staff.visit(ada, "Upper respiratory infection", "Three days of cough. Chest clear."), "142.00")
    insurer.approve(by=actor("insurer"), claim=paid, after=1, paid=Decimal("117.00"))
    staff.claim(staff.visit(ada, "Migraine", "Two attacks this month, each with aura."), "186.50")

    theo = staff.register(Demographics(given="Theo", family="Abernathy", born=date(1961, 10, 3), sex="male"), today)
    visit = staff.visit(theo, "Essential hypertension", "Raised on three readings. Starting treatment.")
    staff.prescribe(theo, "Amlodipine 5 mg tablet", visit)
    sent_back = staff.prescribe(theo, "Atorvastatin 20 mg tablet", visit)
    for department, test in (("laboratory", "Creatinine"), ("radiology", "Chest X-ray")):
        charting.order(by=staff.doctor, patient=theo, department=department, test=test)
    pharmacy.decline(by=actor("pharmacist"), prescription=sent_back, after=1, reason="Out of stock")

    staff.begin(showcase, "Follow-up visit")
    staff.register_again(theo)
    walk_in = Demographics(given="Marcus", family="Oyelaran", born=date(1996, 7, 21), sex="male")
    reception.register(by=actor("reception"), particulars=walk_in)


class _Staff:
    def __init__(self, actor: Callable[[str], Actor]) -> None:
        self.clerk, self.doctor, self.nurse, self.biller = map(actor, ("reception", "doctor", "nurse", "billing"))
        self.pharmacy, self.insurer = (
            Account.objects.get(id=actor(user).id).organisation_id or "" for user in ("pharmacist", "insurer")
        )

    def register(self, particulars: Demographics, today: date) -> str:
        patient = reception.register(by=self.clerk, particulars=particulars)
        number, start = f"M{particulars.born:%y%m%d}", today - timedelta(400)
        reception.record_coverage(
            by=self.clerk, patient=patient, insurer=self.insurer, member_number=number, start=start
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

    def prescribe(self, patient: str, medicine: str, encounter: str) -> str:
        return prescribing.prescribe(
            by=self.doctor,
            patient=patient,
            medicine=medicine,
            directions="Take 1 tablet by mouth once daily",
            quantity=Decimal(30),
            days=30,
            pharmacy=self.pharmacy,
            encounter=encounter,
        )

    def claim(self, encounter: str, charge: str) -> str:
        diagnoses = [one["id"] for one in gate.read(self.biller, QueuedTask("unbilled", encounter)).diagnoses]
        return billing.claim(
            by=self.biller,
            encounter=encounter,
            after=2,
            insurer=self.insurer,
            charge=Decimal(charge),
            diagnoses=diagnoses,
        )

    def register_again(self, patient: str) -> None:
        """Registers the patient again under another spelling, and reports the two charts as duplicates."""
        known = Demographics.of(gate.read(self.clerk, gate.Record("Patient", patient)).resources[0])
        family = known.family.replace("a", "e")
        misspelt = Demographics(given=known.given, family=family, born=known.born, sex=known.sex)
        second = reception.register(by=self.clerk, particulars=misspelt)
        duplicates.ask_to_link(by=self.clerk, patient=patient, other=second, reason="The same photo id and birth date")
