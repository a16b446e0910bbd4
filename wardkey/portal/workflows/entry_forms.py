"""The forms of doctors and nurses."""

from decimal import Decimal
from typing import Any

from django import forms
from django.db.models import QuerySet

from ehr.fhir.clinical.analytes import BLOOD_PRESSURE
from ehr.fhir.clinical.flags import FLAGS
from ehr.fhir.orders.courses import MONTHS_SUPPLY
from ehr.fhir.stays import LABORATORY, RADIOLOGY
from ehr.metadata.sizes import LARGEST_FILE, LONGEST_NOTE
from ehr.workflows.charting import MISTAKES
from ehr.workflows.entries import clinical
from ehr.workflows.entries.measures import TESTS, VITALS
from ehr.workflows.entries.terms import ALLERGENS, DIAGNOSES, MEDICINES, REACTIONS, SERVICES
from policies.engine.events import HOME
from policies.engine.rules.ending_rules import LONGEST_SUPPLY
from policies.models import Account
from wardkey.portal.patients.forms import RoughDateField, TypedDateField
from wardkey.portal.picker import Choice, Lists, Picker, PickerForm, accounts
from wardkey.portal.workflows import fields
from wardkey.portal.workflows.fields import CategoriesField, EntryForm, Versioned, line, prose, radios, term

_STATES = {"active": "Active", "resolved": "Resolved"}
_FLAGS = {"": "None"} | {code: FLAGS[code].words for code in ("N", "H", "L", "A", "HH", "LL")}


class EncounterForm(forms.Form):
    service = forms.ChoiceField(label="Kind", choices=SERVICES.names)
    setting = radios(
        "Setting", {"AMB": "Outpatient", "EMER": "Emergency", "IMP": "Inpatient", "VR": "Remote"}, initial="AMB"
    )
    reason = term("Reason", DIAGNOSES, required=False)


class VitalsForm(forms.Form):
    def __init__(self, data: Any) -> None:
        super().__init__(data)
        for code, measure in VITALS.items():
            first, *others = (unit.name for unit in measure.units)
            unit = "Per minute" if first == "/min" else f"In {first}"
            hint = "Like 120/80, in mmHg" if code == BLOOD_PRESSURE else unit
            self.fields[code] = line(measure.name, help_text=", or add ".join([hint, *others]), longest=30)


class ResultForm(EntryForm):
    ENTRY = clinical.Result
    test = term("Test", TESTS)
    value = line("Result", required=True, help_text="A number with its unit, like 6.1 %, or words", longest=500)
    flag = forms.ChoiceField(choices=_FLAGS, required=False)
    flag_holds = forms.BooleanField(label="It still holds for the corrected result", required=False)
    day = TypedDateField(
        label="Day taken", required=False, help_text="Like 14 Mar 2024. Leave it empty for the present time."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not (recorded := self.initial.get("flag")):
            del self.fields["flag_holds"]
        elif recorded in FLAGS:
            self.fields["flag"] = forms.ChoiceField(choices=_FLAGS | {recorded: FLAGS[recorded].words}, required=False)


class DiagnosisForm(EntryForm):
    ENTRY = clinical.Diagnosis
    diagnosis = term("Diagnosis", DIAGNOSES)
    certainty = radios(
        "Certainty",
        {"confirmed": "Confirmed", "provisional": "Provisional", "refuted": "Ruled out"},
        initial="confirmed",
    )
    state = radios("State", _STATES, initial="active")
    onset = RoughDateField(label="Onset", required=False, help_text="Like 2019, Mar 2019 or 14 Mar 2019")


class AllergyForm(EntryForm):
    ENTRY = clinical.Allergy
    substance = term("Substance", ALLERGENS)
    reaction = term("Reaction", REACTIONS, required=False)
    risk = radios("Risk", {"high": "High", "low": "Low", "": "Not assessed"}, required=False, initial="")
    state = radios("State", _STATES, initial="active")


class DocumentForm(EntryForm):
    ENTRY = clinical.Document
    title = line("Title", required=True)
    categories = CategoriesField()


class NoteForm(DocumentForm):
    ENTRY = clinical.Note
    words = prose("Note", rows=12, longest=LONGEST_NOTE)
    field_order = ("title", "words")


class UploadForm(DocumentForm):
    file = forms.FileField(
        help_text=f"PDF, PNG, JPEG or TIFF, up to {LARGEST_FILE >> 20} MB. Ids in scans and pictures are not masked."
    )
    field_order = ("file",)


class OrderForm(forms.Form):
    department = radios("Department", {LABORATORY: "Laboratory", RADIOLOGY: "Radiology"})
    test = term("Test or study", TESTS)
    reason = term("Reason", DIAGNOSES, required=False)


class ImagingReportForm(forms.Form):
    study = line("Study", required=True, help_text="Like: Chest X-ray")
    findings = prose("Findings", rows=10, longest=LONGEST_NOTE)
    categories = CategoriesField()


class MistakeForm(Versioned):
    reason = radios("What is wrong with it?", MISTAKES)


class PrescriptionForm(forms.Form):
    medicine = term("Medicine", MEDICINES)
    directions = line("Directions", required=True, help_text="Like: Take 1 tablet by mouth once daily", longest=500)
    quantity = fields.amount("Quantity", Decimal("0.01"), Decimal("99999.99"))
    days = forms.IntegerField(label="Days of supply", min_value=1, max_value=LONGEST_SUPPLY)
    goes_on = fields.radios(
        "After this supply",
        {"no": "The course is finished", "yes": "The patient goes on taking it"},
        required=False,
        help_text=f"If you choose neither, a supply of {MONTHS_SUPPLY} days or more goes on until it is stopped",
    )
    pharmacy = forms.ChoiceField()

    def __init__(self, data: Any, *, on_a_ward: bool = False) -> None:
        super().__init__(data)
        own = {HOME: "The hospital's pharmacy, for the ward"} if on_a_ward else {}
        hint = "It will see the patient's allergies and current medicines"
        self.fields["pharmacy"] = fields.select("Pharmacy", own | fields.organisations("pharmacy"), hint)

    def clean_goes_on(self) -> bool:
        chosen = self.cleaned_data["goes_on"]
        return bool(chosen == "yes" if chosen else self.cleaned_data.get("days", 0) >= MONTHS_SUPPLY)


class ReferralForm(PickerForm):
    to = Picker(label="Colleague or hospital")
    until = TypedDateField(label="Last day of access", help_text="Like 14 Mar 2031, and within a year")
    reason = prose("Reason", rows=4, longest=2000)

    def __init__(self, data: Any, colleagues: QuerySet[Account]) -> None:
        super().__init__(data)
        people = accounts(colleagues, lambda one: Choice(f"user:{one.id}", one.display_name, one.role))
        partners = [Choice(f"org:{id_}", name, "hospital") for id_, name in fields.organisations("partner").items()]
        self.search_in(to=Lists(lambda _: partners, people))
