"""A patient's consents, the versions of one, its withdrawal, and the officer's list of those that end soon."""

from collections import Counter
from datetime import datetime

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.timezone import localdate

from ehr import gate
from ehr.consent.proxies import last_day
from ehr.consent.recording import version_of, withdraw_consent
from ehr.fhir.codec import Resource
from ehr.gate.queries.records import Saved
from ehr.metadata.ids import owner_of
from ehr.oversight.endings import PAGE, ending_soon
from ehr.provisions.proxy_cards import proxy_of
from policies.actors import Actor
from policies.engine import Provision, links
from policies.engine.terms import RESEARCH, lineage
from policies.models import Account
from wardkey.portal.consent.describing import Describer
from wardkey.portal.consent.opening import Privacy, open_privacy
from wardkey.portal.consent.steps import Signed, confirm
from wardkey.portal.present.banner import identity
from wardkey.portal.present.dates import moment
from wardkey.portal.present.listing import Query, paged
from wardkey.web.access import page

_VERSIONS_A_PAGE = 10
_HORIZONS = (30, 90, 365)
_PROXY_ENDS = "This proxy will lose all access at once, to this record and to any that is linked to it."


def consent_in(privacy: Privacy, consent: str) -> gate.Release:
    if owner_of(consent) != privacy.patient:
        raise Http404
    return gate.read(privacy.actor, gate.Record("Consent", consent))


def number(given: str | None) -> int | None:
    return int(given) if given and given.isdecimal() and len(given) < 10 else None


def seen_version(request: HttpRequest, consent: Resource) -> int:
    """The version that was on the page, so that nobody changes terms which they have not read."""
    return number(request.POST.get("after")) or version_of(consent)


@page
def consents(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient, consents=True)
    stored = sorted(privacy.opened.chart.of("Consent"), key=lambda one: one["meta"]["lastUpdated"], reverse=True)
    described = list(map(Describer(privacy, stored).described, stored))
    context = {
        "current": [(one, *_entered(consent_in(privacy, one.id).history[-1])) for one in described if one.current],
        "borrowed": [] if privacy.as_proxy else _borrowed(privacy),
        "past": [one for one in described if not one.current],
    }
    return privacy.render("consents", "consents", context)


def _entered(saved: Saved) -> tuple[datetime, str]:
    account = Account.objects.get(id=saved.by)
    return moment(saved.time), account.display_name + ", as a proxy" * (account.role == "proxy")


def _borrowed(privacy: Privacy) -> list[tuple[str, int, bool]]:
    """Each linked chart whose choices hold here too, how many they are, and whether the reader may open them."""
    context = gate.permissions(privacy.actor, privacy.patient).context
    in_force = [name for name, terms in context.consents.items() if terms.at(context.time)]
    lenders = links.linked(context.relationships)
    counts = Counter(one for one in lenders for name in in_force if name.startswith(links.borrowed_name(one)))
    return [
        (one, count, gate.permissions(privacy.actor, one).can("search", "consent")) for one, count in counts.items()
    ]


@page
def history(request: HttpRequest, actor: Actor, patient: str, consent: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    saves = consent_in(privacy, consent).history[::-1]
    listed = paged(saves, Query.of(request.GET), _VERSIONS_A_PAGE)
    stored = [gate.read(actor, gate.Record("Consent", consent, saved.version)).resources[0] for saved in listed]
    describer = Describer(privacy, stored)
    versions = [
        (describer.described(one), *_entered(saved), saved == saves[0])
        for one, saved in zip(stored, listed, strict=True)
    ]
    return privacy.render("history", "consents", {"versions": versions, "page": listed})


@page
def withdraw(request: HttpRequest, actor: Actor, patient: str, consent: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    [stored] = consent_in(privacy, consent).resources
    after, of_a_proxy = seen_version(request, stored), bool(proxy_of(stored))

    def save(signed: Signed) -> HttpResponse:
        withdraw_consent(by=actor, consent=consent, after=after, signed=signed.day, scan=signed.scan)
        messages.success(request, f"Withdrawn. {'Their access has ended' if of_a_proxy else 'It no longer applies'}.")
        return redirect(privacy.url("consents"))

    context = {
        "part": "consents",
        "question": "Withdraw this choice?",
        "sentences": Describer(privacy, [stored]).sentences(stored),
        "warning": "It stops applying at once. What it hid may then be seen, and what it shared may be closed.",
        "button": "Withdraw",
        "cancel_url": privacy.url("consents"),
        "after": after,
    }
    if of_a_proxy:
        context |= {"question": "Withdraw this choice and end their access?", "warning": _PROXY_ENDS}
    # A withdrawal by phone must not wait for a paper.
    return confirm(privacy, context, save, paper=privacy.on_paper, needs_scan=False)


@page
def ending(request: HttpRequest, actor: Actor) -> HttpResponse:
    days, start = number(request.GET.get("days")), number(request.GET.get("start")) or 0
    days = days if days in _HORIZONS else _HORIZONS[0]
    found = ending_soon(actor, days=days, start=start)
    context = {
        "rows": [
            (identity(one.patient, localdate()), one, _topic(one.terms), last_day(one.end)) for one in found.endings
        ],
        "days": days,
        "horizons": _HORIZONS,
        "later": start + PAGE if found.more else None,
    }
    return render(request, "consent/ending.html", context)


def _topic(terms: Provision | None) -> str:
    if terms is None:
        return ""
    if terms.purposes and all(RESEARCH in lineage(purpose) for purpose in terms.purposes):
        return "About research"
    return "Shares records" if terms.effect == "permit" else "Hides records"
