"""`GET /metrics`, for Prometheus. Every figure is read from the database, so any web process gives the same ones."""

from collections.abc import Iterator

from django.conf import settings
from django.db import Error
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from audit import tallies
from audit.models import Unsealed, Witness
from ehr.jobs.models import DONE, FAILED, QUEUED, RUNNING, Job
from ehr.oversight.reviews import waiting_count
from policies.clock import now
from policies.ledger.budget_tables import read_budget_ledger
from policies.models import Budget
from privacy.dp.cost import EPSILON
from wardkey.operations import feeds
from wardkey.serving.health import readiness, sequencer_lag_ms
from wardkey.siem import stream
from wardkey.web.access import public


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"wardkey_{name}", meaning, labels=[label])
    for key, value in sorted(values.items()):
        family.add_metric([key], value)
    return family


def _log() -> Iterator[Metric]:
    lag = sequencer_lag_ms() / 1000
    yield GaugeMetricFamily("wardkey_sequencer_lag_seconds", "How long the oldest unsequenced event has waited", lag)
    yield GaugeMetricFamily("wardkey_unsealed_events", "Events in no checkpoint yet", Unsealed.objects.count())
    outcomes = tallies.totals()
    yield CounterMetricFamily("wardkey_events", "Sequenced events", outcomes.total())
    yield CounterMetricFamily("wardkey_refusals", "Sequenced events that record a refusal", outcomes["deny"])
    if settings.WARDKEY_SIEM:
        unsent = stream.backlog().age / 1000
        yield GaugeMetricFamily("wardkey_siem_lag_seconds", "The age of the oldest event not yet at the SIEM", unsent)
    sequenced = tallies.tree_size()
    behind = {one.name: float(sequenced - one.size) for one in Witness.objects.all()}
    yield _gauge("witness_lag_events", "Sequenced events that the witness has not cosigned", "witness", behind)


def _work() -> Iterator[Metric]:
    jobs = dict.fromkeys((QUEUED, RUNNING, DONE, FAILED), 0.0)
    jobs.update(Job.objects.values_list("state").annotate(Count("id")))
    yield _gauge("jobs", "Jobs, with those that ended in the last 30 days", "state", jobs)
    oldest = Job.objects.filter(state=QUEUED).aggregate(oldest=Min("created"))["oldest"]
    waited = (now() - oldest) / 1000 if oldest else 0
    yield GaugeMetricFamily("wardkey_job_wait_seconds", "How long the oldest queued job has waited", waited)
    yield GaugeMetricFamily("wardkey_reviews_waiting", "Reviews that wait for a privacy officer", waiting_count())


def _budgets() -> Iterator[Metric]:
    caps = {one.population: one.epsilon / EPSILON for one in Budget.objects.all()}
    spent = {name: read_budget_ledger(name).total(name).epsilon / EPSILON for name in caps}
    yield _gauge("budget_epsilon", "The privacy budget", "population", caps)
    yield _gauge("budget_spent_epsilon", "What has been charged to it", "population", spent)


class _Figures(Collector):
    def collect(self) -> Iterator[Metric]:
        parts = readiness()
        yield _gauge("ready", "1 if /health finds the part ready", "part", {k: float(v) for k, v in parts.items()})
        if parts["database"]:
            yield from (*_log(), *_work(), *feeds.metrics(), *_budgets())


def _may_scrape(request: HttpRequest) -> bool:
    token = settings.WARDKEY_METRICS_TOKEN
    return bool(token) and constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}")


@public
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if not _may_scrape(request):
        words = "Send the bearer token that WARDKEY_METRICS_TOKEN sets.\n"
        return HttpResponse(words, "text/plain", status=401, headers={"WWW-Authenticate": "Bearer"})
    try:
        return HttpResponse(generate_latest(_Figures()), CONTENT_TYPE_LATEST)
    except Error:
        return HttpResponse("The database is not available.\n", "text/plain", status=503)


urlpatterns = [path("metrics", metrics, name="metrics")]
