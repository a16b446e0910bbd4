"""The reason for emergency access: one click for the usual ones, and words for the rest."""

from typing import Any

from django import forms

_NATURES = (
    "Unconscious or unable to give a history",
    "Cardiac or respiratory arrest",
    "Major trauma or bleeding",
    "Sudden serious deterioration",
)


class ReasonForm(forms.Form):
    nature = forms.ChoiceField(
        label="What is the emergency?",
        choices=[(one, one) for one in _NATURES],
        widget=forms.RadioSelect,
        required=False,
    )
    words = forms.CharField(
        label="Or in your own words",
        help_text="The patient and the privacy officer will read this.",
        required=False,
        max_length=500,
        widget=forms.TextInput({"autocomplete": "off"}),
    )

    def clean(self) -> dict[str, Any]:
        if not self.errors and not any(map(str.isalnum, self.reason)):
            self.add_error("nature", "Choose one, or write a few words.")
        return self.cleaned_data

    @property
    def reason(self) -> str:
        return ". ".join(filter(None, [self.cleaned_data["nature"], self.cleaned_data["words"]]))


class StrangerForm(ReasonForm):
    sex = forms.ChoiceField(
        label="Apparent sex",
        choices=[("unknown", "Not known"), ("female", "Female"), ("male", "Male")],
        initial="unknown",
        widget=forms.RadioSelect,
    )
