"""Searching the log's events, and one event in full."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from audit.search import Search
from ehr import gate
from ehr.oversight.reports import log_search
from ehr.oversight.reports.log_search import Line, Part
from policies.actors import Actor
from policies.engine.events import (
    AccountRequestClosed,
    AccountRequested,
    AccountSet,
    CredentialsSet,
    Event,
    RecordsWritten,
    RelationshipEnded,
    RelationshipSet,
)
from wardkey.portal.consent.history import number
from wardkey.portal.log import words
from wardkey.portal.log.acts import CHANGES
from wardkey.portal.log.forms import EventForm
from wardkey.portal.patients.naming import identities
from wardkey.portal.present.banner import Identity
from wardkey.portal.present.sections import Tab
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_LONGEST_SHOWN = 20_000  # characters of an event; an import's can have millions
_CREDENTIALS = {
    "invitation": "a new invitation",
    "password": "a new password",
    "address": "a new e-mail address",
    "second-factor": "their second factor reset",
    "client": "new keys or terms",
}


def tabs(request: HttpRequest) -> list[Tab]:
    if not viewer_of(request).has("audit"):
        return []
    parts = {"State and counts": reverse("log"), "Events": reverse("log-events"), "Verification": reverse("log-verify")}
    current = max((url for url in parts.values() if request.path.startswith(url)), key=len)
    return [Tab(label, url, url == current) for label, url in parts.items()]


@page
def search(request: HttpRequest, actor: Actor) -> HttpResponse:
    part = _part(actor)
    form = EventForm(request.GET, part, gate.permissions(actor).context.policy)
    asked = form.search if form.is_valid() else Search()
    if part == "named" and asked.actor is None:
        asked = asked._replace(besides=actor.id)  # naming patients is logged, and would fill the next page
    found = log_search.search_log(
        by=actor,
        part=log_search.part_for(actor, asked.chain) if part == "named" and asked.chain else part,
        search=asked,
        before=number(request.GET.get("before")),
        count=50 if form.is_valid() else 0,
    )
    people = _people(actor, part, found.lines)
    context = {
        "tabs": tabs(request),
        "part": part,
        "form": form,
        "own_left_out": asked.besides,
        "rows": [_row(line, people) for line in found.lines],
        "older": found.older,
    }
    return render(request, "log/events.html", context)


@page
def inspect(request: HttpRequest, actor: Actor, event: int) -> HttpResponse:
    part, event = _part(actor), min(event, 2**62)
    found = log_search.read_event(
        by=actor, part=log_search.part_for_event(actor, event) if part == "named" else part, event=event
    )
    if found is None or (logged := found.line.event) is None:
        raise Http404
    text = msgspec.json.format(msgspec.json.encode(logged, order="deterministic")).decode()
    context = {
        **_row(found.line, _people(actor, part, [found.line])),
        "part": part,
        "found": found,
        "changes": _changes(logged, part),
        "text": text[:_LONGEST_SHOWN],
        "cut": len(text) > _LONGEST_SHOWN,
    }
    return render(request, "log/event.html", context)


def _part(actor: Actor) -> Part:
    """Returns the part to ask for. A reader who has only their own part asks for the verifier's, and is refused."""
    part = log_search.part_for(actor)
    return "pseudonymous" if part == "own" else part


def _people(actor: Actor, part: Part, lines: Sequence[Line]) -> Mapping[str, Identity]:
    return identities(actor, filter(None, (line.patient for line in lines))) if part == "named" else {}


def _row(line: Line, people: Mapping[str, Identity]) -> dict[str, Any]:
    return {
        "line": line,
        "act": words.act(line.deed),
        "role": words.role(line.role),
        "purpose": words.purpose(line.purpose),
        "kinds": words.kinds(line.kinds),
        "patient": people.get(line.patient),
    }


def _changes(event: Event, part: Part) -> list[str]:
    def who(holder: str) -> str:
        id_ = holder.removeprefix("user:")
        return log_search.names_in(part, [id_]).get(id_, id_)

    said: Counter[str] = Counter()
    for change in event.changes:
        match change:
            case AccountSet():
                said[f"{who(change.id)} is {'an active' if change.active else 'an inactive'} {change.role}"] += 1
            case CredentialsSet():
                said[f"{who(change.account)} has {_CREDENTIALS[change.kind]}"] += 1
            case AccountRequested(account, credentials):
                described = f"{'an active' if account.active else 'an inactive'} {account.role}"
                also = f", with {_CREDENTIALS[credentials.kind]}" if credentials else ""
                said[f"If an officer approves, {who(account.id)} will be {described}{also}"] += 1
            case AccountRequestClosed():
                said[f"The request about {who(change.account)} waits no longer"] += 1
            case RelationshipSet():
                said[f"{who(change.holder)} has the tie “{change.tie}”"] += 1
            case RelationshipEnded():
                said[f"{who(change.holder)} no longer has the tie “{change.tie}”"] += 1
            case RecordsWritten():
                said[f"Records written: {len(change.records):,}"] += 1
            case _:
                said[CHANGES[str(change.__struct_config__.tag)]] += 1
    return [text if times == 1 else f"{text} ({times:,} times)" for text, times in said.items()]
