"""Fields and base classes for the forms of reception, clinicians, pharmacy and billing."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, fields
from decimal import Decimal
from typing import Any, ClassVar

from django import forms
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from ehr.metadata.labels.marks import CATEGORY_NAMES
from ehr.workflows.saving import FormEntry
from policies.models import Organisation
from wardkey.portal.labels.forms import NONE
from wardkey.portal.present.wording import words


class Versioned(forms.Form):
    """Carries the version of the record that its reader saw."""

    after = forms.IntegerField(label="The version", min_value=1, max_value=10**6, widget=forms.HiddenInput)


class Suggesting(forms.TextInput):
    """Offers a list as one types, with no script, and takes any other text too."""

    def __init__(self, suggestions: Iterable[str]) -> None:
        super().__init__({"autocomplete": "off"})
        self.suggestions = tuple(suggestions)

    def render(self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None) -> SafeString:
        field = super().render(name, value, (attrs or {}) | {"list": f"{name}-list"}, renderer)
        options = format_html_join("", '<option value="{}"></option>', ((one,) for one in self.suggestions))
        return format_html('{}<datalist id="{}-list">{}</datalist>', field, name, options)


def term(label: str, suggestions: Iterable[str], *, required: bool = True) -> forms.CharField:
    hint = "Choose a coded term from the list, or write your own"
    return forms.CharField(
        label=label, required=required, max_length=300, help_text=hint, widget=Suggesting(suggestions)
    )


def line(label: str, *, required: bool = False, help_text: str = "", longest: int = 200) -> forms.CharField:
    """The browser keeps no copy for the next person at this desk."""
    widget = forms.TextInput({"autocomplete": "off"})
    return forms.CharField(label=label, required=required, help_text=help_text, max_length=longest, widget=widget)


def prose(label: str, *, rows: int, longest: int, required: bool = True, help_text: str = "") -> forms.CharField:
    widget = forms.Textarea({"rows": rows})
    return forms.CharField(label=label, required=required, help_text=help_text, max_length=longest, widget=widget)


def amount(label: str, least: Decimal, most: Decimal) -> forms.DecimalField:
    words = {"invalid": "Enter digits alone, with a point before any decimals, like 1250.50."}
    return forms.DecimalField(label=label, min_value=least, max_value=most, decimal_places=2, error_messages=words)


def radios(label: str, choices: Mapping[str, str] | Iterable[str], **more: Any) -> forms.ChoiceField:
    named = dict(choices) if isinstance(choices, Mapping) else {one: one for one in choices}
    return forms.ChoiceField(label=label, choices=named, widget=forms.RadioSelect, **more)


def select(label: str, choices: Mapping[str, str], help_text: str = "") -> forms.ChoiceField:
    """Nothing is chosen to begin with."""
    return forms.ChoiceField(label=label, choices={"": "Choose…", **choices}, help_text=help_text)


def organisations(kind: str) -> dict[str, str]:
    named = ((one.id, one.name) for one in Organisation.objects.filter(kind=kind))
    return dict(sorted(named, key=lambda item: item[1].casefold()))


class CategoriesField(forms.MultipleChoiceField):
    """ "None" is an answer of its own, so that a form sent untouched does not declare a note harmless."""

    def __init__(self) -> None:
        super().__init__(
            label="What does it show or mention?",
            help_text="Anyone from whom the patient withholds one of these won't see it",
            choices=CATEGORY_NAMES | {NONE: "None of these"},
            widget=forms.CheckboxSelectMultiple,
            error_messages={"required": "Choose the categories, or “None of these”."},
        )

    def prepare_value(self, value: Any) -> Any:
        return (sorted(value) or [NONE]) if isinstance(value, frozenset) else value

    def clean(self, value: Any) -> frozenset[str]:
        chosen = frozenset(super().clean(value))
        if NONE in chosen and len(chosen) > 1:
            raise forms.ValidationError("Choose either some categories or “None of these”.")
        return chosen - {NONE}


class EntryForm(forms.Form):
    """A form with the fields of a `FormEntry`. It makes a new record, or corrects the entry `of`."""

    ENTRY: ClassVar[type[FormEntry]]

    def __init__(self, data: Any = None, files: Any = None, *, of: FormEntry | None = None, after: int = 0) -> None:
        super().__init__(data, files, initial=asdict(of) | {"after": after} if of else None)
        if of:
            self.fields |= Versioned().fields
        # What came from elsewhere can lack a value or hold a rare one, and a correction need not touch it.
        for name, value in asdict(of).items() if of else ():
            field = self.fields[name]
            if value in ("", None) and name != "categories":
                field.required = False
            if type(field) is forms.ChoiceField and not field.valid_value(value):
                field.choices = [*field.widget.choices, (value, words(value) or "Not recorded")]

    def entry(self) -> FormEntry:
        values = {
            field.name: self.cleaned_data[field.name] for field in fields(self.ENTRY) if field.name in self.fields
        }
        return self.ENTRY(**{k: v.replace("\r\n", "\n") if isinstance(v, str) else v for k, v in values.items()})

    def in_words(self, name: str, entry: FormEntry) -> str:
        value, names = getattr(entry, name), dict(getattr(self.fields[name], "choices", ()))
        if isinstance(value, Collection) and not isinstance(value, str):
            return ", ".join(names[one] for one in sorted(value) or [NONE])
        return str(names.get(value, value or ""))
