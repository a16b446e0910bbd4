"""The upload pages. A copy is read in memory, and is not stored."""

import io
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from django import forms
from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from ehr.disclosure.copies import NotText
from ehr.disclosure.tracing import Match, trace, trace_own
from ehr.marks.references import is_mistyped
from policies import ledger
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.consent.opening import open_privacy
from wardkey.portal.log.words import role
from wardkey.portal.posting import posted
from wardkey.portal.tracing import words
from wardkey.web.access import page

_LISTED = 20
_TYPED = 300  # characters. A longer text was pasted, and is not shown again.
_MISTYPED = (
    "That is no reference of this hospital's, so a character is probably wrong or missing. A reference is WK1 and 13"
    " groups of 4 letters and digits, with no 8 or 9."
)
_MEGABYTES = settings.FILE_UPLOAD_MAX_MEMORY_SIZE >> 20


class CopyForm(forms.Form):
    file = forms.FileField(
        required=False, label="A file", help_text=f"JSON, CSV, a saved web page or other text, up to {_MEGABYTES} MB."
    )
    text = forms.CharField(
        required=False,
        label="Or paste the text",
        help_text="From paper or a PDF, the disclosure reference at the end is enough. It begins with WK1.",
        widget=forms.Textarea(attrs={"rows": 5, "spellcheck": "false", "autocomplete": "off"}),
    )


@page
def for_the_officer(request: HttpRequest, actor: Actor) -> HttpResponse:
    with ledger.organisation(actor) as home:
        home.record("trace", details={"page": True})
    return render(request, "tracing/officer.html", _traced(request, partial(trace, by=actor)))


@page
def for_the_patient(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    if not privacy.own:
        raise Http404
    return privacy.render("trace", "my-data", _traced(request, partial(trace_own, by=actor, patient=patient)))


def _traced(request: HttpRequest, find: Callable[..., list[Match]]) -> dict[str, Any]:
    form = CopyForm(posted(request), request.FILES or None)
    if form.is_valid():
        if not any(form.cleaned_data.values()):
            form.add_error("file", "Choose a file, or paste some text.")
        else:
            try:
                return _findings(form, find(copy=_copy(form)))
            except NotText as error:
                form.add_error("file", f"Nothing was traced: {error}.")
    return {"form": form}


def _findings(form: CopyForm, matches: list[Match]) -> dict[str, Any]:
    """Returns the page's context. Typed text that found nothing stays in its box, so that it can be corrected."""
    text = form.cleaned_data["text"]
    typed = not matches and len(text) <= _TYPED
    if typed and is_mistyped(text):
        form.add_error("text", _MISTYPED)
        return {"form": form}
    return {"form": form if typed else CopyForm(), "traced": True, "matches": [*map(_shown, matches)]}


def _copy(form: CopyForm) -> IO[bytes]:
    file = form.cleaned_data["file"]
    copy = io.BytesIO(b"\n".join([file.read() if file else b"", form.cleaned_data["text"].encode()]))
    copy.name = file.name if file else ""
    return copy


def _shown(match: Match) -> dict[str, Any]:
    return {
        "name": match.holder.display_name if isinstance(match.holder, Account) else match.recipient,
        "marks": match.marks,
        "strength": match.strength,
        "meaning": words.STRENGTHS[match.strength],
        "disclosures": [
            (one.time, one.account.display_name, role(one.role), words.terms(one))
            for one in match.disclosures[:_LISTED]
        ],
        "more": len(match.disclosures[_LISTED:]),
        "leaks": [words.leak(one).replace("`", "") for one in match.leaks],
    }
