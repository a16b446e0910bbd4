"""Form fields that the privacy pages share, and the form for a paper."""

from typing import Any

from django import forms

from ehr.consent.drafting import Scan
from ehr.provisions.limits import LARGEST_SCAN

_SIGNATURES = {b"%PDF-": "application/pdf", b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def day_field(label: str, help_text: str = "", *, required: bool = False) -> forms.DateField:
    """Takes the browser's own format only, since 03/04/2025 is two different days."""
    return forms.DateField(
        label=label,
        help_text=help_text,
        required=required,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
        error_messages={"invalid": "Enter a real date, as year-month-day.", "required": "Enter a date."},
    )


def ticks(label: str, help_text: str = "", choices: Any = ()) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label=label, help_text=help_text, choices=choices, required=False, widget=forms.CheckboxSelectMultiple
    )


class PaperForm(forms.Form):
    signed = day_field("Date signed", "As written on the paper. The date of entry is kept too.", required=True)
    scan = forms.FileField(
        label="Scan of the signed paper",
        help_text=f"A PDF, PNG or JPEG of up to {LARGEST_SCAN >> 20} MB.",
        widget=forms.FileInput({"accept": ",".join(_SIGNATURES.values())}),
        error_messages={"required": "Choose the file."},
    )

    def clean_scan(self) -> Scan | None:
        """The type is read from the content. The file's name is dropped, as it often holds the patient's."""
        upload = self.cleaned_data["scan"]
        if upload is None:
            return None
        content = upload.read(LARGEST_SCAN + 1)
        if len(content) > LARGEST_SCAN:
            raise forms.ValidationError(f"The file is over {LARGEST_SCAN >> 20} MB. Scan it at a lower resolution.")
        for signature, media_type in _SIGNATURES.items():
            if content.startswith(signature):
                return Scan(media_type, content, "Signed paper")
        raise forms.ValidationError("The file is not a PDF, PNG or JPEG.")
