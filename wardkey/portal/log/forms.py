"""A period, and the filters of the log's search. They travel in the URL, so they hold ids and dates and no name."""

from datetime import date, timedelta
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.timezone import localdate

from audit.search import Search
from ehr.oversight.reports.log_search import ADMINISTRATION, Part
from ehr.periods import Period, midnight
from policies.engine import Policy
from policies.engine.acts import ACTS, FOUNDING
from policies.engine.terms import BREAK_GLASS
from wardkey.portal.log import words
from wardkey.portal.patients.forms import TypedDateField


def last_30_days() -> Period:
    return Period(localdate() - timedelta(29), localdate())


class PeriodForm(forms.Form):
    """With `usual`, a day that is left empty is taken from it. Otherwise that side is open."""

    first = TypedDateField(label="From", required=False, help_text="")
    last = TypedDateField(label="To", required=False, help_text="")

    def __init__(self, query: QueryDict, usual: Period | None = None) -> None:
        data = query.copy()
        for name, day in usual._asdict().items() if usual else ():
            data[name] = data.get(name, "").strip() or f"{day.day} {day:%b %Y}"
        super().__init__(data)
        for name in ("first", "last"):
            self.fields[name].widget.attrs["placeholder"] = "Like 14 Mar 2025"

    def clean(self) -> dict[str, Any]:
        first, last = self.cleaned_data.get("first"), self.cleaned_data.get("last")
        if first and last and last < first:
            self.add_error("last", "That is before the first day.")
        return self.cleaned_data

    @property
    def period(self) -> Period:
        return Period(self.cleaned_data["first"], self.cleaned_data["last"])

    @property
    def span(self) -> tuple[int | None, int | None]:
        first: date | None = self.cleaned_data["first"]
        last: date | None = self.cleaned_data["last"]
        return midnight(first) if first else None, midnight(last + timedelta(1)) if last else None


class EventForm(PeriodForm):
    act = forms.ChoiceField(required=False)
    outcome = forms.ChoiceField(required=False, choices=[("", "Any"), ("permit", "Permitted"), ("deny", "Refused")])
    # Text, since the log can hold a role or a purpose that the policy no longer has.
    role = forms.RegexField(r"\A[a-z0-9-]{1,32}\Z", required=False, widget=forms.Select)
    purpose = forms.RegexField(r"\A[A-Za-z0-9._-]{1,64}\Z", required=False, widget=forms.Select)
    account = forms.RegexField(
        r"(?i)\A(?:[0-9a-f]{16}|operator|(?:[0-9a-f]{16}|proxy)-[0-9]{1,18})\Z", label="Account id", required=False,
        strip=True, error_messages={"invalid": "Give the id that an event shows, not a name."},
    )  # fmt: skip
    patient = forms.RegexField(
        r"(?i)\A[0-9a-f]{16}\Z", label="Patient id", required=False, strip=True,
        error_messages={"invalid": "Give the 16 letters and digits that an event shows, not a name."},
    )  # fmt: skip

    def __init__(self, query: QueryDict, part: Part, policy: Policy) -> None:
        super().__init__(query)
        acts = ADMINISTRATION if part == "administration" else [FOUNDING, *ACTS]
        purposes = {BREAK_GLASS}.union(*(role.purposes for role in policy.roles.values()))
        self.fields["act"] = forms.ChoiceField(required=False, choices=_choices({one: words.act(one) for one in acts}))
        for name, known, label in (("role", set(policy.roles), words.role), ("purpose", purposes, words.purpose)):
            offered = known | {query.get(name, "")[:64]} - {""}
            self.fields[name].widget = forms.Select(choices=_choices({one: label(one) for one in offered}))
        if part == "administration":
            del self.fields["patient"], self.fields["purpose"]

    @property
    def search(self) -> Search:
        given = {name: value for name, value in self.cleaned_data.items() if value}
        account, patient = (given[name].lower() if name in given else None for name in ("account", "patient"))
        act, outcome, role, purpose = map(given.get, ("act", "outcome", "role", "purpose"))
        return Search(*self.span, act, outcome, role, account, patient, purpose)


def _choices(labels: dict[str, str]) -> list[tuple[str, str]]:
    return [("", "Any"), *sorted(labels.items(), key=lambda choice: choice[1])]
