"""The page "Who looked", in sentences."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import cast, get_args

from django.http import HttpRequest, HttpResponse

from ehr.oversight.access_log import LARGEST_PAGE, LogEntry, LogPage, LogQuery, Showing, read_log
from policies.actors import Actor
from policies.editing.wording import capital
from policies.engine.events import ConsentEnded, ConsentSet, RelationshipEnded
from policies.engine.terms import BREAK_GLASS
from wardkey.portal.consent import words
from wardkey.portal.consent.history import number
from wardkey.portal.consent.opening import open_privacy
from wardkey.portal.present.dates import moment
from wardkey.web.access import page

_LINES = 50  # a page ends with the sitting that reaches this many
_MOST_ENTRIES = 10 * LARGEST_PAGE
_ROUTINE = ("write", "prescribe", "dispense", "bill", "adjudicate")
_SHOWING = {"others": "Other people", "emergencies": "Emergencies", "refusals": "Turned away", "all": "Everything"}
DEEDS = {
    "look-up": "looked the patient up for an emergency",
    "break-glass": "took emergency access",
    "end-emergency": "ended their emergency access",
    "revoke-emergency": "ended someone's emergency access",
    "register-unidentified": "opened the record in an emergency",
    "refile": "brought the record's labels up to date",
    "relabel": "brought the record's labels up to date",
    "correct-labels": "corrected a sensitivity label",
    "scan-notes": "had the notes scanned for sensitive passages, by a program on the hospital's own computers",
    "read-for-review": "opened notes to review them",
    "review-note": "confirmed which passages of a note are sensitive",
    "ask-note-review": "asked for the notes to be reviewed",
    "close-review-request": "answered a request to review the notes",
    "trust-scanner": "chose whether notes are shared without a person's check",
    "explain": "checked why someone can or can't see the record",
    "read-access-log": "read this log",
    "read-audience": "checked who can see the record",
    "preview": "previewed what someone else would see",
    "relate": "changed who cares for the patient",
    "admit": "recorded an admission, a transfer or a discharge",
    "assign": "opened the record to a ward, a department or the doctors of a visit",
    "unassign": "ended the access of a ward, a department or the doctors of a visit",
    "carry-assignments": "brought a stay over from another of the patient's records",
    "end-unused-tie": "ended access that had not been used for months",
    "prescribe": "wrote or changed a prescription",
    "refer": "made a referral",
    "end-referral": "ended or shortened a referral",
    "dispense": "answered a prescription",
    "read-unbilled": "looked at the kind, dates and diagnoses of a visit, to bill it",
    "bill": "billed a visit",
    "adjudicate": "answered a claim",
    "read-care-team": "checked who cares for the patient",
    "ask-link": "reported that another record may be the patient's",
    "link": "linked the record to another of the patient's, or parted them",
    "merge": "merged the record with another of the patient's, or changed its number",
    "correct-charts": "merged two records, undid a merge, or moved entries to the right patient",
    "follow-link": "changed a privacy choice in a linked record",
    "end-linked-proxy": "ended a proxy's access, from a linked record",
    "enrol": "opened the patient's own account",
    "invite-patient": "invited the patient to the portal",
    "end-enrolment": "closed the patient's own account",
    "name-proxy": "named a proxy, or changed their access",
    "ask-erasure": "asked for the record to be erased",
    "withdraw-erasure": "withdrew the request for erasure",
    "read-erasure-request": "checked whether the record's erasure has been asked for",
    "erase": "erased the record",
    "upgrade-chart": "brought the record up to date for a new version of the software",
    "decline-erasure": "declined to erase the record",
    "review": "reviewed a privacy matter",
    "disclose": "recorded a disclosure, or withdrew such an entry",
    "flag": "flagged the record, so that each look at it is checked",
    "flag-as-source": "flagged the record, so that each look at it is checked",
    "unflag": "lifted the record's flag",
    "erase-history": "erased another patient's entries, which had once been filed here by mistake",
    "raise-alert": "asked the privacy officer to check a look at the record",
    "compare-household": "checked whether staff who looked share the patient's surname or address",
    "hold": "placed or lifted a legal hold",
}


@dataclass(frozen=True, slots=True)
class Look:
    when: datetime
    who: str
    about: str
    what: str
    why: str
    wards: str  # through which they had the patient in their care
    reason: str
    emergency: bool
    refused: bool
    times: int


def looks(entries: Sequence[LogEntry], reader: str) -> list[Look]:
    return [_look(alike, reader) for sitting in _sittings(entries) for alike in sitting]


def _sittings(entries: Sequence[LogEntry]) -> list[list[list[LogEntry]]]:
    """Groups the entries into sittings, and each sitting's like entries into one line.

    A sitting is a day, or the part of one between two changes of access. Opening a chart once makes many entries.
    """

    def likeness(entry: LogEntry) -> tuple[object, ...]:
        reads = entry.act in ("read", "search") and entry.details.keys().isdisjoint({"download", "criteria"})
        deed = "read" if reads else _deed(entry)
        return (
            entry.account,
            entry.name,
            entry.organisation,
            entry.role,
            entry.purpose,
            entry.permitted,
            deed,
            _reason(entry),
            entry.wards,
            entry.app,
            moment(entry.time).date(),
        )

    def sitting(entry: LogEntry) -> tuple[object, ...]:
        return likeness(entry) if _changes_access(entry) else (moment(entry.time).date(),)  # those keep their order

    sittings = []
    for _, run in groupby(entries, sitting):
        lines = defaultdict(list)
        for entry in run:
            lines[likeness(entry)].append(entry)
        sittings.append(list(lines.values()))
    return sittings


def _changes_access(entry: LogEntry) -> bool:
    """Routine work logs the labels of what it writes, and must not make a line of each entry in the chart."""
    if entry.act in _ROUTINE:
        return any(isinstance(one, ConsentSet | ConsentEnded) for one in entry.changes)
    return bool(entry.changes)


def _page_of_lines(ask: Callable[..., LogPage], before: int | None) -> LogPage:
    """Reads entries until they make enough lines, so that one person's many reads do not fill the page."""
    log = ask(before=before)
    while sum(map(len, (sittings := _sittings(log.entries))[:-1])) < _LINES:
        if not log.older or len(log.entries) >= _MOST_ENTRIES:
            return log
        more = ask(before=log.older)
        log = replace(more, entries=[*log.entries, *more.entries])
    lines = shown = 0
    for sitting in sittings:
        if lines < _LINES:
            lines, shown = lines + len(sitting), shown + sum(map(len, sitting))
    return replace(log, entries=log.entries[:shown], older=(log.older or 0) + len(log.entries) - shown)


def _look(run: list[LogEntry], reader: str) -> Look:
    latest = run[0]
    what = _deed(latest, {kind for entry in run for kind in entry.kinds})
    return Look(
        when=moment(latest.time),
        who=_who(latest, reader),
        about=""
        if latest.account == reader
        else " · ".join(filter(None, (words.role(latest.role), latest.organisation))),
        what=capital(what),
        why="As a proxy" if latest.role == "proxy" else capital(words.purpose(latest.purpose)),
        wards=" and ".join(latest.wards),
        reason=_reason(latest),
        emergency=latest.purpose == BREAK_GLASS or latest.act in ("look-up", "break-glass"),
        refused=not latest.permitted,
        times=len(run),
    )


def _who(entry: LogEntry, reader: str) -> str:
    if entry.app:
        return f"The app {entry.app}, for {'you' if entry.account == reader else entry.name}"
    return "You" if entry.account == reader else entry.name or "Someone without an account"


def _deed(entry: LogEntry, kinds: set[str] | None = None) -> str:
    asked = kinds or set(entry.kinds)
    labels = words.KINDS | ({"consent": "choices of their own"} if entry.role == "proxy" else {})
    parts = "; ".join(label for kind, label in labels.items() if kind in asked)
    changes = set(map(type, entry.changes))
    if not entry.permitted:
        reads = entry.act in ("read", "search")
        return f"asked to see {parts or 'the record'}" if reads else "tried something that they may not do"
    if entry.details.get("download") or entry.details.get("receipt"):
        return "downloaded a copy of the record" if entry.details.get("download") else "downloaded a receipt"
    if entry.act == "search" and "criteria" in entry.details:
        return "saw the name in a list of patients"
    if entry.act in ("read", "search"):
        return f"looked at {parts}" if parts else "looked at the record"
    if entry.act == "write" and changes & {ConsentSet, ConsentEnded} and asked == {"consent"}:
        return "made or changed a privacy choice" if ConsentSet in changes else "withdrew a privacy choice"
    if entry.act == "write":
        return f"added or changed {parts}"
    if entry.act == "connect-app":
        return f"connected the app {entry.details['app']}"
    if entry.act == "disconnect-app":
        return f"ended the access of the app {entry.details['app']}, because {entry.details['cause']}"
    if entry.act == "read-cohort":
        return f"had the record included, with many others, in the research dataset “{entry.details.get('dataset')}”"
    if entry.act in ("name-proxy", "upgrade-chart") and any(map(_ends_a_proxy, entry.changes)):
        return "ended a proxy's access"
    return DEEDS.get(entry.act, entry.act.replace("-", " "))


def _ends_a_proxy(change: object) -> bool:
    return isinstance(change, RelationshipEnded) and change.tie == "proxy"


def _reason(entry: LogEntry) -> str:
    return str(entry.details.get("reason", "")) if entry.act == "break-glass" else ""


@page
def access_log(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    asked = request.GET.get("show", "")
    showing = cast(Showing, "all" if privacy.as_proxy else asked if asked in get_args(Showing) else "others")
    ask = partial(read_log, actor, patient, LogQuery(showing), count=LARGEST_PAGE)
    log = _page_of_lines(ask, number(request.GET.get("before")))
    context = {"log": log, "looks": looks(log.entries, actor.id), "showing": showing, "filters": _SHOWING.items()}
    return privacy.render("log", "access-log", context)
