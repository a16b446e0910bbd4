"""The forms of erasure."""

from django import forms

from ehr.oversight.reviews import LONGEST_NOTE


def _reason(help_text: str, *, required: bool = True) -> forms.CharField:
    return forms.CharField(
        required=required, help_text=help_text, max_length=LONGEST_NOTE, widget=forms.Textarea({"rows": 3})
    )


class AskForm(forms.Form):
    reason = _reason("It helps the privacy officer to decide.", required=False)


class DeclineForm(forms.Form):
    reason = _reason("The patient will read this. Name the law or duty under which the record is kept.")


class HoldForm(forms.Form):
    # What the page offered, so that sending it twice does not undo it.
    held = forms.BooleanField(required=False, widget=forms.HiddenInput)
    reason = _reason("Such as a case number. It goes into the patient's log.")


class ApproveForm(forms.Form):
    # The ids of the charts that the page showed, so that no other is erased with them.
    charts = forms.CharField(required=False, widget=forms.HiddenInput)
    verified = forms.BooleanField(label="The request comes from this patient, or from someone entitled to make it")
    free = forms.BooleanField(label="No law, claim or ongoing care requires this record to be kept")
