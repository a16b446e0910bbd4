"""A form field for choosing one of very many things, by searching for it.

A search posts the form to its own page, which checks and saves nothing and draws the form again with the matches. So
it passes the same checks as the page, and what is typed is in no URL. With JavaScript, htmx posts the form as one types
and takes only the list from the answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

from django import forms
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.forms.utils import ErrorDict
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from ehr.fhir.identifiers import folded
from policies.models import Account

_T = TypeVar("_T")
MATCHES_A_PAGE = 10
_LONGEST_TEXT = 100


class Choice(NamedTuple):
    value: str
    label: str
    note: str = ""


class Source(ABC):
    """What a picker offers to one reader, during one request."""

    def __init__(self) -> None:
        self.choice = cache(self._choice)

    @abstractmethod
    def search(self, words: Sequence[str], page: str) -> "Page[Choice]":
        """The choices in which each of these folded words begins a word."""

    @abstractmethod
    def _choice(self, value: str) -> Choice | None:
        """Returns None unless a search could find the value."""


# Given the empty string, it lists all its choices. Given a value, it may leave out the others.
ChoiceList = Callable[[str], Iterable[Choice]]


class Lists(Source):
    """Lists one after another, each in alphabetical order. None is read until it is needed."""

    def __init__(self, *lists: ChoiceList) -> None:
        super().__init__()
        self._lists = lists

    def search(self, words: Sequence[str], page: str) -> "Page[Choice]":
        found = []
        for choices in self._lists:
            matches = list(choices(""))
            if words:
                texts = ((one, " ".join(["", *folded(f"{one.label} {one.note}")])) for one in matches)
                matches = [one for one, text in texts if all(f" {word}" in text for word in words)]
            found += sorted(matches, key=lambda one: (one.label.casefold(), one.value))
        return page_of(found, page)

    def _choice(self, value: str) -> Choice | None:
        return next((one for choices in self._lists for one in choices(value) if one.value == value), None)


def accounts(offered: QuerySet[Account], describe: Callable[[Account], Choice]) -> ChoiceList:
    """A value is an account's id or its handle. Names are encrypted, so a search decrypts all and a check one."""
    offered = offered.only("username", "sealed_name", "role", "is_active")
    return lambda value: map(describe, offered.filter(id=value.removeprefix("user:")) if value else offered)


def page_of(matches: Sequence[_T], page: str) -> "Page[_T]":
    return Paginator(matches, MATCHES_A_PAGE).get_page(page)


class _BoundPicker(forms.BoundField):
    field: "Picker"
    form: "PickerForm"

    @property
    def typed(self) -> str:
        return str(self.form.data.get(f"{self.html_name}.text", ""))[:_LONGEST_TEXT]

    @property
    def unfinished(self) -> bool:
        return bool(self.typed.strip()) and not self.value()

    @property
    def pressed(self) -> bool:
        """Without JavaScript, Enter in any box presses the first Search button, which then stands for that box's."""
        pickers, name = self.form.pickers, self.form.data.get("search")
        if name == pickers[0].html_name:
            name = next((one.html_name for one in pickers if one.unfinished), name)
        return name == self.html_name

    @property
    def searched(self) -> bool:
        data = self.form.data
        return (
            f"{self.html_name}.page" in data
            or self.pressed
            or self.unfinished
            or ("search" in data and bool(self.typed))
        )

    def as_widget(self, *_: Any, **__: Any) -> SafeString:
        data, chosen = self.form.data, self.field.offered(self.value())
        number = data.get(f"{self.html_name}.page", "")
        page = self.field.source.search(folded(self.typed), number) if self.searched else None
        context = {
            "field": self,
            "page": page,
            "chosen": chosen,
            "choices": [*([chosen] if chosen and chosen not in (page or ()) else []), *(page or ())],
            "focus_on_box": self.pressed,
            "focus_on_list": bool(number),
            "loads_scripts": self is self.form.pickers[0],
        }
        return render_to_string("components/picker.html", context)


class _RadioGroup(forms.Widget):
    use_fieldset = True


class Picker(forms.Field):
    """It belongs in a `PickerForm`, which gives it its source."""

    source: Source
    widget, bound_field_class = _RadioGroup, _BoundPicker
    default_error_messages = {"required": "Search, then choose from the list.", "invalid": "Choose from the list."}

    def offered(self, value: str | None) -> Choice | None:
        return self.source.choice(value) if value and value.isprintable() else None

    def to_python(self, value: str | None) -> str:
        if value and not self.offered(value):
            raise forms.ValidationError(self.error_messages["invalid"], "invalid")
        return value or ""


class PickerForm(forms.Form):
    """While it is sent for a search, it has no errors and is not valid."""

    def search_in(self, **sources: Source | None) -> None:
        """Gives pickers their sources, and takes away each that has none."""
        for name, source in sources.items():
            field = self.fields[name]
            assert isinstance(field, Picker)
            if source:
                field.source = source
            else:
                del self.fields[name]

    @property
    def pickers(self) -> list[_BoundPicker]:
        return [field for field in self if isinstance(field, _BoundPicker)]

    @property
    def searching(self) -> bool:
        return any(name == "search" or name.endswith(".page") for name in self.data)

    def full_clean(self) -> None:
        if self.searching:
            self._errors = ErrorDict()
            return
        for picker in self.pickers:
            if picker.unfinished and not picker.field.required:  # to go on without it would mean more than was meant
                picker.field.required = True
                picker.field.error_messages["required"] = "Choose from the list, or empty the search box."
        super().full_clean()

    def is_valid(self) -> bool:
        return not self.searching and super().is_valid()
