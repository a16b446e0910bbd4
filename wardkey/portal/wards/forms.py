"""The forms of wards, admissions, shifts and cover."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils.timezone import get_default_timezone

from policies.models import Account
from policies.wards.wards import LONGEST_CODE
from wardkey.portal.consent.fields import day_field
from wardkey.portal.picker import Choice, Lists, Picker, PickerForm, Source, accounts
from wardkey.portal.workflows.fields import line, radios, select


def time_field(label: str, help_text: str = "", *, required: bool = True) -> forms.TimeField:
    return forms.TimeField(
        label=label, help_text=help_text, required=required, widget=forms.TimeInput({"type": "time"}, "%H:%M"),
        error_messages={"invalid": "Enter a time, like 19:00.", "required": "Enter a time."},
    )  # fmt: skip


def at(day: date, clock: time) -> int:
    """The log's time for a wall clock in the hospital."""
    return int(datetime.combine(day, clock, get_default_timezone()).timestamp()) * 1000


def overnight(day: date, start: time, end: time) -> tuple[int, int]:
    """An end that is not after the start is on the next day."""
    return at(day, start), at(day + timedelta(days=end <= start), end.replace(fold=1))


def _people(carers: QuerySet[Account]) -> Source:
    return Lists(accounts(carers, lambda one: Choice(one.id, f"{one.display_name} ({one.role})")))


class WardForm(forms.Form):
    code = line("Code", required=True, longest=LONGEST_CODE, help_text="As admission messages name it, like 4W")
    name = line("Name", longest=LONGEST_CODE, help_text="What staff and patients call it, like Ward 4 West")


class TransferForm(forms.Form):
    def __init__(self, data: Any, wards: Mapping[str, str]) -> None:
        super().__init__(data)
        self.fields = {"ward": select("Ward", wards)} | self.fields


class AdmissionForm(TransferForm, PickerForm):
    attending = Picker(label="Attending doctor", required=False, help_text="They have the patient on any ward")

    def __init__(self, data: Any, wards: Mapping[str, str], carers: QuerySet[Account]) -> None:
        super().__init__(data, wards)
        self.search_in(attending=_people(carers))


class DischargeForm(forms.Form):
    why = radios(
        "What happened?", {"left": "The patient has left", "mistake": "The admission was a mistake"}, initial="left"
    )


class _Planned(PickerForm):
    def clean(self) -> None:
        for name, value in list(self.cleaned_data.items()):
            if isinstance(value, date) and not 2000 <= value.year < 2200:
                self.add_error(name, "Check the year.")


class ShiftForm(_Planned):
    person = Picker(label="Who works it")
    day = day_field("Day on which it starts", required=True)
    start = time_field("From")
    end = time_field("Until", "A night shift ends on the next day")

    def __init__(self, data: Any, carers: QuerySet[Account]) -> None:
        super().__init__(data)
        self.search_in(person=_people(carers))


class CoverForm(_Planned):
    colleague = Picker(label="Who is away")
    person = Picker(label="Who covers")
    first = day_field("First day", required=True)
    start = time_field("From", "Left empty, the start of that day", required=False)
    last = day_field("Last day", required=True)
    end = time_field("Until", "Left empty, the end of that day", required=False)

    def __init__(self, data: Any, carers: QuerySet[Account]) -> None:
        super().__init__(data)
        self.search_in(colleague=_people(carers), person=_people(carers))

    @property
    def period(self) -> dict[str, int]:
        given = self.cleaned_data
        last = given["last"] + timedelta(days=given["end"] is None)
        return {"start": at(given["first"], given["start"] or time()), "end": at(last, given["end"] or time())}


class RotaFileForm(forms.Form):
    file = forms.FileField(label="Rota", help_text="CSV or xlsx, with the columns user, ward, start and end")
    add = forms.BooleanField(label="Keep the shifts that these people already have on those days", required=False)
