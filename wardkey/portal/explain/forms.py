"""The officer's two questions."""

import re
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from django import forms
from django.db.models import Q
from django.utils.timezone import localdate

from policies.editing import wording
from policies.engine import Policy
from policies.models import Account, Relationship
from wardkey.portal.patients.forms import TypedDateField
from wardkey.portal.picker import Choice, Lists, Picker, PickerForm, accounts
from wardkey.portal.wards.forms import overnight, time_field

_RECORD_ID = re.compile(r"\b[0-9a-f]{16}(?:-[0-9a-f]{16})?\b")


class QuestionForm(PickerForm):
    person = Picker(error_messages={"required": "Choose a person."})
    action = forms.ChoiceField(
        label="Wants to", choices=[(one, wording.capital(wording.ACTIONS.of(one))) for one in wording.ACTIONS.terms]
    )
    purpose = forms.ChoiceField(label="For", required=False)
    record = forms.CharField(label="One record's id (optional)", required=False, max_length=300)

    def __init__(self, data: Mapping[str, Any] | None, patient: str, policy: Policy) -> None:
        super().__init__(data)
        # Other patients and their proxies are left out: their names are no part of this chart.
        holders = Relationship.objects.filter(patient=patient).values_list("holder", flat=True)
        listed = ~Q(role__in=["patient", "proxy"]) | Q(id__in=[one.removeprefix("user:") for one in holders])
        self.search_in(person=Lists(accounts(Account.objects.filter(listed), _choice)))
        codes = dict.fromkeys([*wording.PURPOSES, *(code for role in policy.roles.values() for code in role.purposes)])
        purposes = [(code, wording.capital(wording.purpose(code))) for code in codes]
        self.fields["purpose"].choices = [("", "Their usual purpose"), *purposes]  # type: ignore[attr-defined]

    def clean_record(self) -> str:
        """An id, a reference or the address of the record's page."""
        typed = self.cleaned_data["record"]
        ids: list[str] = _RECORD_ID.findall(typed.lower())
        if typed and not ids:
            raise forms.ValidationError("That holds no record id. Paste the id, or the address of the record's page.")
        return ids[-1] if ids else ""


def _choice(account: Account) -> Choice:
    name = account.display_name
    notes = [account.username] * (name != account.username) + ["inactive"] * (not account.is_active)
    label = f"{name} ({', '.join(notes)})" if notes else name
    return Choice(account.id, label, wording.capital(account.role.replace("-", " ")))


class DayForm(forms.Form):
    day = TypedDateField(label="Day", help_text="Like 14 Mar 2024")
    start = time_field("From", "Leave it empty for midnight", required=False)
    end = time_field("Until", "An earlier time than From means the next day", required=False)

    @property
    def has_hours(self) -> bool:
        return self.cleaned_data["start"] is not None or self.cleaned_data["end"] is not None

    @property
    def period(self) -> tuple[int, int]:
        given = self.cleaned_data
        return overnight(given["day"], given["start"] or time(), given["end"] or time())

    def clean_day(self) -> date:
        day: date = self.cleaned_data["day"]
        if day > localdate():
            raise forms.ValidationError("That is in the future.")
        return day
