"""The pages on which a patient, or the hospital, chooses to share notes that no person has reviewed."""

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from msgspec.structs import replace

from ehr import gate
from ehr.gate.notes.confirming import ChartRetired
from ehr.gate.notes.reading import ScannerChoice
from ehr.notes import reviewing
from ehr.notes.scanner import loading
from ehr.notes.track_record import PATIENTS_IN_A_STEP, track_record
from policies.actors import Actor
from policies.engine import Policy, PolicyError, links
from wardkey.portal.consent.opening import open_privacy
from wardkey.portal.policy.editor import PolicyEditor
from wardkey.portal.posting import done, posted
from wardkey.web.access import page


class OwnChoiceForm(forms.Form):
    notes = forms.ChoiceField(
        label="Share the rest of a note",
        widget=forms.RadioSelect,
        choices={
            "reviewed": "Only once a person has checked it",
            "scanned": "As soon as the program has read it. I understand that it can miss something.",
        },
    )


class PolicyForm(forms.Form):
    notes = forms.ChoiceField(
        label="A reader who is denied a category gets the rest of a note",
        widget=forms.RadioSelect,
        choices={"reviewed": "Once a person has reviewed it", "scanned": "Once it has been scanned"},
        help_text="A patient's own choice overrides this",
    )
    sources = forms.CharField(
        label="Sources whose own labels are trusted",
        widget=forms.Textarea({"rows": 3}),
        required=False,
        max_length=10_000,
        help_text="One to a line, each the name of a feed or of an import's source. A note from there that has a"
        " confidentiality or sensitivity label is shared whole, by that label. One with no label still waits.",
    )

    def edited(self, policy: Policy) -> Policy:
        sources = frozenset(filter(None, map(str.strip, self.cleaned_data["sources"].splitlines())))
        return replace(policy, notes=self.cleaned_data["notes"], trusted_sources=sources)


@page
def own_choice(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    if not privacy.own:
        raise Http404
    chosen, usual = gate.read(actor, ScannerChoice(patient)), privacy.opened.release.permissions.context.policy.notes
    form = OwnChoiceForm(posted(request), initial={"notes": {None: usual, True: "scanned", False: "reviewed"}[chosen]})
    if form.is_valid():
        try:
            reviewing.trust_scanner(by=actor, patient=patient, trusted=form.cleaned_data["notes"] == "scanned")
            return done(request, "Your choice holds from now on.", "note-sharing", patient)
        except ChartRetired as error:
            form.add_error("notes", str(error))
    context = {"form": form, "is_the_hospitals": chosen is None, "is_off": loading.is_off()}
    context["is_linked"] = bool(links.linked(privacy.opened.release.permissions.context.relationships))
    return privacy.render("notes", "note-sharing", context)


@page
def hospitals_choice(request: HttpRequest, actor: Actor) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    initial = {"notes": editor.policy.notes, "sources": "\n".join(sorted(editor.policy.trusted_sources))}
    form = PolicyForm(posted(request), initial=initial)
    if form.is_valid():
        try:
            editor.keep(form.edited(editor.policy))
            return redirect("policy-changes")
        except PolicyError as error:
            form.add_error("sources", f"The policy can't take that: {error}.")
    return editor.render("notes/policy.html", "Notes", {"form": form, "scanner": scanner_record(actor)})


def scanner_record(actor: Actor) -> dict[str, object]:
    return {"counts": track_record(by=actor), "step": PATIENTS_IN_A_STEP, "is_off": loading.is_off()}
