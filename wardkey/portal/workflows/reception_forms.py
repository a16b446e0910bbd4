"""The front desk's forms."""

from typing import Any

from django import forms
from django.db.models import QuerySet

from ehr.oversight.reviews import LONGEST_NOTE
from ehr.workflows.entries.demographics import SEXES, Demographics
from policies.models import Account
from wardkey.portal.patients.forms import TypedDateField
from wardkey.portal.picker import Choice, Lists, Picker, PickerForm, accounts
from wardkey.portal.workflows.fields import EntryForm, Versioned, line, organisations, prose, radios, select

_UNSEEN = "You can't see it after saving. Leave it empty to keep the number on file."


class DemographicsForm(EntryForm):
    ENTRY = Demographics
    given = line("Given names")
    family = line("Family name", required=True)
    born = TypedDateField(label="Birth date")
    sex = radios("Sex", {sex: sex.capitalize() for sex in SEXES})
    phone = line("Phone", longest=40)
    email = forms.EmailField(label="E-mail", required=False, widget=forms.EmailInput({"autocomplete": "off"}))
    street = line("Street")
    city = line("City")
    state = line("State")
    postal_code = line("Postal code", longest=20)
    ssn = line("Social Security number", help_text=_UNSEEN, longest=20)
    passport = line("Passport number", longest=40)
    licence = line("Driving licence number", longest=40)


class CoverageForm(forms.Form):
    insurer = forms.ChoiceField()
    member_number = line("Member number", required=True, longest=64)
    start = TypedDateField(label="First day")
    end = TypedDateField(label="Last day", required=False)
    second_policy = forms.BooleanField(label="It is a second policy with the same company", required=False)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.fields["insurer"] = select(
            "Insurer", organisations("insurer"), "An administrator adds one that is missing"
        )


class EndCoverageForm(Versioned):
    end = TypedDateField(label="Last day of cover", required=False)
    never = forms.BooleanField(label="It was recorded by mistake, and was never valid", required=False)

    def clean(self) -> None:
        if not self.errors and bool(self.cleaned_data["end"]) == self.cleaned_data["never"]:
            self.add_error("end", "Give the last day, or say that it was never valid.")


class TeamForm(PickerForm):
    clinician = Picker(label="Doctor or nurse")
    until = TypedDateField(label="Last day", required=False, help_text="Like 14 Mar 2031. Leave it empty for no end.")

    def __init__(self, data: Any, carers: QuerySet[Account]) -> None:
        super().__init__(data)
        self.search_in(
            clinician=Lists(accounts(carers, lambda one: Choice(one.id, f"{one.display_name} ({one.role})")))
        )


class InviteForm(forms.Form):
    email = forms.EmailField(label="Send it to", required=False, help_text="Leave it empty to get a code to print")
    checked = forms.BooleanField(
        label="I have checked that this is the patient",
        error_messages={"required": "Whoever gets the code can read the whole record, so check who they are first."},
    )


class DuplicateForm(forms.Form):
    other = forms.ChoiceField()
    reason = prose("Why are they one person?", rows=3, longest=LONGEST_NOTE, help_text="Say what you have checked")

    def __init__(self, data: Any, charts: dict[str, str]) -> None:
        super().__init__(data)
        self.fields["other"] = radios("The other chart", charts)
