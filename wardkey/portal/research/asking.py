"""The query builder. A question is previewed, with its cost and error, before it can be paid for."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from mlops.datasets import catalogue
from mlops.datasets.catalogue import Dataset
from mlops.datasets.schema import DatasetError
from mlops.joint import coordinating
from mlops.releases import requesting
from mlops.releases.forecast import forecast
from mlops.releases.queries import QueryError
from policies import budgets
from policies.actors import Actor
from policies.ledger import Refused
from wardkey.portal.posting import posted
from wardkey.portal.research import charts
from wardkey.portal.research.forms import QueryForm, sentence
from wardkey.web.access import page

_MOST_SUGGESTED = 500


def find_dataset(actor: Actor, name: str) -> Dataset:
    try:
        return catalogue.find(actor, name)
    except DatasetError:
        raise Http404 from None


@page
def builder(request: HttpRequest, actor: Actor, dataset: str) -> HttpResponse:
    catalogue.require(actor, "release")
    found = find_dataset(actor, dataset)
    form = QueryForm(actor, found, posted(request))
    if form.is_valid() and "spend" in request.POST:
        reason = form.cleaned_data["reason"]
        try:
            if form.other_sites:
                id_ = coordinating.ask(
                    by=actor, dataset=found, question=form.question, sites=form.other_sites, reason=reason
                )
                return redirect("joint", joint=id_)
            release, charged = requesting.ask(by=actor, dataset=found, query=form.query, reason=reason)
        except (Refused, QueryError, DatasetError) as error:
            form.add_error(None, sentence(error))
        else:
            if not charged and release.state == "released":
                messages.info(request, "This was answered earlier this month, so nothing was spent.")
            return redirect("release", release=release.id)
    categories = dict.fromkeys(one for column in found.schema.columns for one in column.categories)
    context = {
        "dataset": found,
        "form": form,
        "remaining": budgets.remaining(actor, found.population).epsilon,
        "categories": list(categories)[:_MOST_SUGGESTED],
    }
    if form.is_valid():
        hospitals, quote = 1 + len(form.other_sites), requesting.quote(actor, found, form.query)
        context |= {
            "query": form.query,
            "quote": quote._replace(earlier=None, needs_approval=True) if form.other_sites else quote,
            "forecast": forecast(form.query, found.schema, form.group_size, hospitals),
            "plot": charts.error_by_epsilon(form.query, found.schema, form.group_size, hospitals),
        }
    return render(request, "research/builder.html", context)
