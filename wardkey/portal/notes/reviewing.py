"""The notes of a chart that wait for review, and the page on which one is reviewed."""

from collections.abc import Iterable
from contextlib import suppress

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from ehr import gate
from ehr.fhir.dates import Span, instant
from ehr.gate.notes.confirming import Decision, NotConfirmed, NoteChanged
from ehr.gate.notes.reading import CLEAR_AT_ONCE, OTHERS_AT_ONCE, OpenNote, WaitingNotes
from ehr.metadata.labels.marks import CATEGORY_NAMES
from ehr.metadata.reviews import SHOWS_NATIONAL_ID
from ehr.notes import reviewing, scanning
from ehr.notes.scanner import loading
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.notes.asking import askers
from wardkey.portal.notes.draft import MARK_NAMES, Draft, NothingChosen
from wardkey.portal.posting import done
from wardkey.portal.present.dates import moment, period
from wardkey.portal.workflows.steps import own
from wardkey.web.access import page

_BUSY = "Nothing was confirmed: the chart is being changed. Try again."


def after_referral(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse | None:
    """Leads to the patient's notes, if some wait for a review that the referrer can give."""
    if not gate.permissions(actor, patient).can("read-for-review", "note"):
        return None
    found = gate.read(actor, WaitingNotes(patient, opening=False))
    if not found.clear_count + found.others_count:
        return None
    scanning.schedule(patient)
    return done(
        request, "The referral is saved. Review these notes, so that they can go with it.", "note-review", patient
    )


@page
def waiting(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    """A POST confirms as clear the notes that are ticked."""
    if request.method == "POST":
        return _confirm_clear(request, actor, patient)
    number = request.GET.get("page", "")
    start = (int(number) - 1) * OTHERS_AT_ONCE if number.isdecimal() and len(number) < 7 and int(number) else 0
    found, opened = gate.read(actor, WaitingNotes(patient, start)), open_chart(request, patient)
    context = {
        "found": found,
        "clear": [(opened.chart.entry(one.resource), one) for one in found.clear],
        "others": [(opened.chart.entry(one.resource), one, Draft.of(one).summary) for one in found.others],
        "page": Paginator(range(found.others_count), OTHERS_AT_ONCE).get_page(number),
        "is_scanning": not loading.is_off() and not all(one.is_scanned for one in found.others),
        "withheld": _withheld_care([*found.clear, *found.others]),
        "askers": askers(reviewing.requests_about(opened.release.permissions)),
    }
    return opened.render("notes/waiting.html", context, tab="Notes")


def _confirm_clear(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    ticked = (value.partition(" ") for value in request.POST.getlist("clear")[:CLEAR_AT_ONCE])
    decisions = [Decision(own(patient, id_), token) for id_, _, token in ticked]
    try:
        if not decisions:
            raise NotConfirmed("No note was ticked.")
        reviewing.confirm(by=actor, patient=patient, decisions=decisions, together=True)
    except NoteChanged:
        messages.error(request, "Nothing was confirmed: one of the notes has changed since you opened the page.")
    except (NotConfirmed, gate.WriteContention) as error:
        messages.error(request, str(error) or _BUSY)
    else:
        messages.success(request, f"You have confirmed {len(decisions)} note{pluralize(len(decisions))} as clear.")
    return redirect("note-review", patient)


@page
def review(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    """A POST changes a mark and shows the note again, or confirms it and leads to the next."""
    turn, form, fault = reviewing.open_note(by=actor, note=own(patient, record)), request.POST, ""
    draft = Draft.of(turn.note)
    try:
        if form and form.get("token") != turn.note.token:
            raise NoteChanged
        draft = Draft.sent(turn.note, form) if form else draft
        if "mark" in form:
            draft.mark(form, form.get("mark", ""))
        elif "dropped" in form:
            draft.remove(form.get("dropped", ""))
        elif "confirm" in form:
            _confirm(actor, patient, draft, has_looked="looked" in form)
            return _onwards(request, patient, turn.following)
    except (NotConfirmed, NothingChosen, gate.WriteContention) as error:
        fault = str(error) or _BUSY
    opened, reviewed = open_chart(request, patient), turn.note.reviewed
    context = {
        "turn": turn,
        "note": turn.note,
        "entry": opened.chart.entry(turn.note.resource),
        "draft": draft,
        "fault": fault,
        "categories": MARK_NAMES.items(),
        "labels": [name for category, name in CATEGORY_NAMES.items() if category in turn.note.labels],
        "withheld": _withheld_care([turn.note]),
        "must_look": _has_files(draft),
        "national_id": SHOWS_NATIONAL_ID,
        "has_looked": "looked" in form,
        "reviewed": reviewed and (Account.objects.get(id=reviewed[0]).display_name, moment(reviewed[1])),
    }
    return opened.render("notes/review.html", context, tab="Notes")


def _withheld_care(notes: Iterable[OpenNote]) -> list[str]:
    """The dates of what these notes could retell, earliest first."""
    spans = {span or (None, None) for note in notes for span in note.could_retell}
    return list(dict.fromkeys(map(_days, sorted(spans, key=lambda span: span[0] or 0))))


def _days(span: Span) -> str:
    ends = {}
    for name, time in (("start", span[0]), ("end", span[1] and span[1] - 1)):
        with suppress(OverflowError):  # the calendar's first and last days stand for no end at all
            ends[name] = "" if time is None else instant(time)
    return period(ends) or "Undated"


def _has_files(draft: Draft) -> bool:
    """Whether confirming would release something that the page does not show."""
    return draft.note.is_partial or None in draft.texts


def _confirm(actor: Actor, patient: str, draft: Draft, *, has_looked: bool) -> None:
    if _has_files(draft) and not has_looked:
        raise NotConfirmed("Open the note's file first, and tick that you have looked at it.")
    reviewing.confirm(by=actor, patient=patient, decisions=[draft.decision()])


def _onwards(request: HttpRequest, patient: str, following: str) -> HttpResponse:
    news = "The note is confirmed."
    if following:
        return done(request, f"{news} Here is the next.", "review-note", patient, following)
    return done(request, news, "note-review", patient)
