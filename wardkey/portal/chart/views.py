"""The tabs of a chart, the page of one record, and the download of its attachments."""

from django.http import Http404, HttpRequest, HttpResponse

from ehr import gate
from ehr.fhir.types import KINDS_OF
from ehr.metadata.ids import owner_of
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.chart.opening import browse_chart
from wardkey.portal.labels.offer import may_label, waiting
from wardkey.portal.present.listing import Query
from wardkey.portal.present.records import page as presenter
from wardkey.portal.present.records.attachments import attachments
from wardkey.portal.present.sections import SECTIONS, listed_under, offered
from wardkey.portal.present.status import labels_given
from wardkey.portal.workflows.offers import record_actions
from wardkey.web.access import page
from wardkey.web.disclosing import download_headers

# The type is the sender's claim. Any other is saved as bare bytes, so that opening the file runs nothing.
_PLAIN_FILES = {"application/pdf", "image/gif", "image/jpeg", "image/png", "image/tiff", "text/plain"}


@page
def section(request: HttpRequest, actor: Actor, patient: str, slug: str | None = None) -> HttpResponse:
    """Shows a tab of the chart: with no `slug`, the first that the reader has."""
    kinds = gate.permissions(actor, patient).verdicts("read").kinds
    open_to_reader = offered({name for name, of_type in KINDS_OF.items() if not kinds.isdisjoint(of_type)})
    tab = SECTIONS[slug] if slug else next(iter(open_to_reader), SECTIONS["summary"])
    if tab not in open_to_reader:
        # Asked without the banner, which the reader may well see, so that the gate refuses and logs that.
        gate.read(actor, gate.Search(patient, tab.subjects, count=0))
    opened, content = browse_chart(request, patient, tab.types, lambda chart: tab.present(chart, Query.of(request.GET)))
    return opened.render(f"chart/{tab.template}.html", {"section": tab, "content": content}, tab=tab.label)


@page
def record(request: HttpRequest, actor: Actor, patient: str, name: str, record: str) -> HttpResponse:
    release = _read(request, actor, patient, name, record)
    [resource] = release.resources
    cited = presenter.types_for(resource)
    if cited is not None and "Patient" not in release.readable:
        cited |= {name}  # or the read of the banner alone would be refused
    authors = Account.objects.in_bulk({saved.by for saved in release.history})
    versions = [
        {**one._asdict(), "by": authors[one.by].display_name, "labels": labels_given(one.labels)}
        for one in reversed(release.history)
    ]
    shown, types = int(resource["meta"]["versionId"]), None if cited is None else cited.intersection(KINDS_OF)
    query = Query.of(request.GET)
    opened, content = browse_chart(request, patient, types, lambda chart: presenter.record(chart, resource, query))
    context = {"content": content, "resource": resource, "may_label": may_label(actor, resource)}
    context |= {"versions": versions, "shown": shown, "outdated": shown != len(versions)}
    context |= {"waiting": waiting(actor, resource), "record_actions": record_actions(actor, patient, resource)}
    return opened.render("chart/record.html", context, tab=listed_under(name).label)


@page
def attachment(request: HttpRequest, actor: Actor, patient: str, name: str, record: str, number: int) -> HttpResponse:
    """Serves an attachment as a download, with a type that no browser runs and a name that identifies nobody."""
    files = attachments(_read(request, actor, patient, name, record).resources[0])
    if number >= len(files) or (content := files[number].content) is None:
        raise Http404
    claimed = files[number].media_type
    media_type = claimed if claimed in _PLAIN_FILES else "application/octet-stream"
    return HttpResponse(content, content_type=media_type, headers=download_headers(actor.id, patient, media_type))


def _read(request: HttpRequest, actor: Actor, patient: str, name: str, record: str) -> gate.Release:
    """Raises 404 unless the record is this patient's, so that none appears under another patient's banner."""
    version = request.GET.get("version", "")
    if owner_of(record) != patient or (version and not (version.isdecimal() and len(version) < 10)):
        raise Http404
    return gate.read(actor, gate.Record(name, record, int(version) if version else None))
