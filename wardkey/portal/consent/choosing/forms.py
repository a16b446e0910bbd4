"""The forms from which consents are drafted. What is left empty is an error, never "everything"."""

from datetime import date
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.timezone import localdate

from ehr.consent.drafting import Days, Draft, Named, self_pay
from ehr.consent.phrases import plural
from ehr.provisions.clauses import Effect
from policies.editing.wording import capital
from wardkey.portal.consent import words
from wardkey.portal.consent.choosing.options import Options
from wardkey.portal.consent.choosing.records import RECORD_TYPES
from wardkey.portal.consent.fields import day_field, ticks
from wardkey.portal.picker import Picker, PickerForm, Source

EVERYONE, EVERYTHING = "everyone", "everything"
_NARROWING = ("types", "author", "dated_from", "dated_to")


class _Dated(PickerForm):
    def chosen(self, *names: str) -> list[Any]:
        values = (self.cleaned_data.get(name) for name in names)
        return [one for value in values if value for one in (value if isinstance(value, list) else [value])]

    def days(self, first: str, last: str) -> Days:
        return Days(self.cleaned_data.get(first), self.cleaned_data.get(last))

    def check_order(self, first: str, last: str) -> None:
        start, end = self.days(first, last)
        if start and end and end < start:
            self.add_error(last, "The last day is before the first.")


class ChoiceForm(_Dated):
    who = ticks("Hide it from")
    other = Picker(
        label="Or someone who is not listed", help_text="A person, an organisation, a job or a team.", required=False
    )
    what = ticks("What to hide", "A topic takes in its visits, tests, medicines and bills, now and in the future.")
    only = forms.BooleanField(label="Hide the rest of the record from them", required=False)
    spared = ticks("Except these people", "This choice will not apply to them.")
    visit = Picker(label="One visit", help_text="With all that was recorded in it.", required=False)
    record = Picker(label="One record", help_text="Search by name or date, like: weight March 2024.", required=False)
    types = ticks("Only these kinds", choices=[(one, capital(plural(one))) for one in RECORD_TYPES])
    author = Picker(label="Only what this person wrote", required=False)
    dated_from = day_field("Only records dated from")
    dated_to = day_field("Only records dated up to")
    purposes = ticks("Only for these purposes", "Leave these empty for every purpose.")
    starts = day_field("First day", "Leave it empty to start now.")
    ends = day_field("Last day", "Leave it empty to go on until it is withdrawn.")

    _FOLDS = {
        "Leave someone out of this": ("spared",),
        "Pick one visit or record, or narrow it down": ("visit", "record", *_NARROWING),
        "Limit it to a purpose or a time": ("purposes", "starts", "ends"),
    }

    def __init__(self, data: QueryDict | None, effect: Effect, options: Options, **more: Any) -> None:
        super().__init__(data, **more)
        self.effect, self.options = effect, options
        if effect == "deny":
            who, spared = [*options.tied, (EVERYONE, "Everyone")], options.tied
            what = [*words.TOPICS, (EVERYTHING, "The whole record")]
            del self.fields["only"]
        else:  # what a proxy sees is set with the proxy, and those terms would overrule this
            who, spared, what = [one for one in options.tied if one[0] not in options.proxies], [], words.TOPICS
            self.fields["who"].label, self.fields["what"].label = "Share it with", "Topics to share"
        for name, choices in {"who": who, "what": what, "spared": spared, "purposes": options.purposes}.items():
            if choices:
                self.fields[name].choices = choices  # type: ignore[attr-defined]
            else:
                del self.fields[name]
        self.search_in(other=options.others, visit=options.visits, record=options.records, author=options.authors)

    @property
    def sections(self) -> list[tuple[str, bool, list[forms.BoundField]]]:
        """Each with its heading if it folds away, and whether it is open."""
        folded = {name for names in self._FOLDS.values() for name in names}
        sections = [("", True, [field for field in self if field.name not in folded])]
        for heading, names in self._FOLDS.items():
            if fields := [field for field in self if field.name in names]:
                in_use = (field.value() or field.errors or getattr(field, "searched", False) for field in fields)
                sections.append((heading, any(in_use), fields))
        return sections

    @property
    def everything(self) -> bool:
        return EVERYTHING in self.chosen("what") and EVERYONE in self.chosen("who")

    def clean(self) -> None:
        if self.errors:
            return
        who, what = self.chosen("who", "other"), self.chosen("what")
        picked, narrowed = self.chosen("visit", "record"), self.chosen(*_NARROWING)
        about_who = "who" if "who" in self.fields else None
        if not who:
            self.add_error(about_who, "Choose at least one person or organisation.")
        elif EVERYONE in who and len(who) > 1:
            self.add_error(about_who, "Choose everyone or particular people, not both.")
        elif set(who) & set(self.chosen("spared")):
            self.add_error("spared", "The same person can't be both chosen and left out.")
        if self.effect == "permit":
            if not what and not (self.chosen("only") and picked + narrowed):
                self.add_error(
                    "what", "Choose a topic. They can already see the ordinary records that their job needs."
                )
        elif not what + picked + narrowed:
            self.add_error("what", "Choose a topic, a visit or a record, or the whole record.")
        elif EVERYTHING in what and len(what + picked + narrowed) > 1:
            self.add_error("what", "Choose the whole record or parts of it, not both.")
        elif picked and what + narrowed:  # only what is in both would be hidden, which is less than it seems
            self.add_error("what", "Hide a visit or a record on its own. Then make a second choice for the rest.")
        self.check_order("dated_from", "dated_to")
        self.check_order("starts", "ends")
        if any(last < localdate() for last in self.chosen("ends")):
            self.add_error("ends", "The last day has passed.")

    def draft(self, signed: date) -> Draft:
        def people(*names: str) -> tuple[Named, ...]:
            return tuple(self.options.named(one) for one in dict.fromkeys(self.chosen(*names)) if one != EVERYONE)

        spared = people("spared")
        return Draft(
            effect=self.effect,
            signed=signed,
            recipients=people("who", "other"),
            purposes=tuple(self.chosen("purposes")),
            categories=tuple(one for one in self.chosen("what") if one != EVERYTHING),
            types=tuple(self.chosen("types")),
            # A record's name stays out of the consent, which the officer reads without seeing the chart.
            records=tuple(map(Named, self.chosen("record"))),
            encounters=tuple(map(Named, self.chosen("visit"))),
            authors=people("author"),
            data_period=self.days("dated_from", "dated_to"),
            validity=self.days("starts", "ends"),
            only=bool(self.chosen("only")),
            exceptions=(Draft(effect="permit", signed=signed, recipients=spared),) if spared else (),
        )


class SelfPayForm(_Dated):
    visit = Picker(label="The visit that was paid for", required=False)
    dated_from = day_field("Or all care from")
    dated_to = day_field("Up to and including")

    def __init__(self, data: QueryDict | None, visits: Source | None) -> None:
        super().__init__(data)
        self.search_in(visit=visits)
        if not visits:
            self.fields["dated_from"].label = "All care from"

    def clean(self) -> None:
        given = (len(self.chosen("visit")), len(self.chosen("dated_from", "dated_to")))
        if not self.errors and given not in ((1, 0), (0, 2)):
            either = "Choose a visit, or give" if "visit" in self.fields else "Give"
            self.add_error(None, f"{either} the first and the last day of the care.")
        self.check_order("dated_from", "dated_to")

    def draft(self, signed: date) -> Draft:
        visits, days = tuple(map(Named, self.chosen("visit"))), self.days("dated_from", "dated_to")
        return self_pay(signed=signed, encounters=visits, days=days)


class StaffForm(PickerForm):
    of = Picker(label="Check someone who works here", help_text="They are not told that you checked.")


def _yes_or_no(label: str, help_text: str) -> forms.ChoiceField:
    choices, errors = [("yes", "Yes"), ("no", "No")], {"required": "Choose yes or no."}
    return forms.ChoiceField(
        label=label, help_text=help_text, choices=choices, widget=forms.RadioSelect, error_messages=errors
    )


class ResearchForm(forms.Form):
    statistics = _yes_or_no("Allow use in statistics", "Counts and averages over many patients.")
    training = _yes_or_no("Allow use in training models", "Programs that learn to predict from many records.")
    withheld = ticks("If yes, leave out these topics", choices=words.TOPICS)

    @property
    def answers(self) -> dict[str, Any]:
        data = self.cleaned_data
        return {use: data[use] == "yes" for use in ("statistics", "training")} | {"withheld": data.get("withheld", ())}
