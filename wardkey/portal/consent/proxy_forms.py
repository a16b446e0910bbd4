"""The forms for naming a proxy."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.timezone import localdate

from ehr.consent.proxies import Limit, Terms
from ehr.metadata.labels import CATEGORIES
from policies.accounts.invitations import find_proxy
from wardkey.portal.consent import words
from wardkey.portal.consent.fields import day_field, ticks


class TermsForm(forms.Form):
    until = day_field("Last day of their access", required=True)
    opened = ticks(
        "Sensitive topics that they may see", "Whatever you leave unticked is hidden from them.", words.TOPICS
    )

    def __init__(self, data: QueryDict | None, limit: Limit, **more: Any) -> None:
        super().__init__(data, **more)
        self._limit = limit
        why = ", the day before coming of age" if limit.minor else ""
        self.fields["until"].help_text = f"{words.day(limit.last_day)} at the latest{why}. You can end it sooner."

    def clean_until(self) -> Any:
        if not localdate() <= self.cleaned_data["until"] <= self._limit.last_day:
            raise forms.ValidationError(f"Choose a day from today to {words.day(self._limit.last_day)}.")
        return self.cleaned_data["until"]

    @property
    def terms(self) -> Terms:
        return Terms(until=self.cleaned_data["until"], opened=self.cleaned_data["opened"])

    def answers(self, name: str) -> list[dict[str, str]]:
        opened, topics = self.terms.opened, dict(words.TOPICS)
        values = {
            "Proxy": name,
            "Last day": words.day(self.terms.until),
            "They can see": "\n".join(["Ordinary records and bills", *(topics[one] for one in opened)]),
            "Hidden from them": "\n".join(topics[one] for one in CATEGORIES if one not in opened) or "No topic",
        }
        return [{"label": label, "value": value} for label, value in values.items()]


class NewProxyForm(TermsForm):
    name = forms.CharField(label="Their full name", max_length=100, error_messages={"required": "Enter their name."})
    field_order = ["name"]


class KnownProxyForm(TermsForm):
    username = forms.CharField(label="Their user name", max_length=150)
    number = forms.CharField(
        label="Their proxy number", help_text="They find it under “My proxy number” once signed in.", max_length=30
    )
    field_order = ["username", "number"]

    def clean(self) -> None:
        data = self.cleaned_data
        if "username" in data and "number" in data:
            data["account"] = find_proxy(data["username"], data["number"])
            if data["account"] is None:
                self.add_error("number", "This user name and number don't go together. Check both with them.")
