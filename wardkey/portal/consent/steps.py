"""The three steps of a privacy form: ask, check the answers, and save.

The answers travel in the page, so none is kept in a session or a file.
"""

from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, NamedTuple

from django import forms
from django.http import HttpResponse
from django.utils.timezone import localdate

from ehr.consent.drafting import Scan
from ehr.consent.proxies import ProxyError
from ehr.consent.recording import ConsentError
from wardkey.portal.consent.fields import PaperForm
from wardkey.portal.consent.opening import Privacy

_UNCLUTTERED = {"tabs": (), "parts": (), "chart_actions": ()}  # on a phone they would push a form off the screen


class Signed(NamedTuple):
    day: date
    scan: Scan | None


Save = Callable[[Signed], HttpResponse]


def ask(
    privacy: Privacy,
    form: forms.Form,
    context: Mapping[str, Any],
    *,
    review: Callable[[], Mapping[str, Any]],
    save: Save,
    paper: bool,
) -> HttpResponse:
    """`context` has `part`, `heading` and `cancel_url`. `review` gives what the check shows of a valid form."""
    posted = privacy.request.POST
    if not form.is_valid() or posted.get("step") == "edit":
        return privacy.render("ask", context["part"], {**context, **_UNCLUTTERED, "form": form})
    carried = [(name, value) for name in form.fields for value in posted.getlist(name)]
    return confirm(privacy, {**context, **review(), "carried": carried, "editable": True}, save, paper=paper)


def confirm(
    privacy: Privacy, context: Mapping[str, Any], save: Save, *, paper: bool, needs_scan: bool = True
) -> HttpResponse:
    request = privacy.request
    sent = (request.POST, request.FILES) if request.POST.get("step") == "confirm" else ()
    form = (PaperForm if paper else forms.Form)(*sent)
    if paper:
        form.fields["scan"].required = needs_scan
    if form.is_valid():
        data = form.cleaned_data
        try:
            return save(Signed(data.get("signed") or localdate(), data.get("scan")))
        except (ConsentError, ProxyError) as error:
            form.add_error(None, str(error))
    return privacy.render("check", context["part"], {**context, **_UNCLUTTERED, "form": form})
