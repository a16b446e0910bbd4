import pytest
from prometheus_client.parser import text_string_to_metric_families

from audit import sequencer, tallies
from ehr import gate
from tests.mlops.research import ask, set_budget
from tests.ward import admit, user

TOKEN = "a synthetic token for scraping"


@pytest.fixture
def scrape(client, settings, db):
    settings.WARDKEY_METRICS_TOKEN = TOKEN

    def figures():
        text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {" ".join([one.name, *one.labels.values()]).removeprefix("wardkey_"): one.value for one in samples}

    return figures


@pytest.mark.parametrize(("token", "sent"), [("", "Bearer "), ("", ""), (TOKEN, ""), (TOKEN, "Bearer another")])
def test_metrics_need_the_token(client, settings, token, sent):
    settings.WARDKEY_METRICS_TOKEN = token
    assert client.get("/metrics", headers={"Authorization": sent}).status_code == 401


def test_a_refusal_counts_once_sealed_whether_or_not_it_is_tallied(scrape):
    chart, stranger = admit(), user("doctor")
    sequencer.sequence()
    before = scrape()
    with pytest.raises(gate.Refused):
        gate.read(stranger, gate.Search(chart.id))
    waiting = scrape()
    assert (waiting["unsealed_events"], waiting["sequencer_lag_seconds"] > 0) == (1, True)
    sequencer.sequence()
    for _ in ("before the tally", "after it"):
        after = scrape()
        assert (after["refusals_total"], after["sequencer_lag_seconds"]) == (before["refusals_total"] + 1, 0)
        tallies.advance()
    assert not any(chart.id in name for name in after)


def test_jobs_and_budgets_show(scrape):
    set_budget(epsilon="5")
    ask(user("researcher"), "medical-costs", epsilon="0.25", queued=True)
    figures = scrape()
    assert [figures[name] for name in ("budget_epsilon records", "budget_spent_epsilon records")] == [5, 0.25]
    assert (figures["jobs queued"], figures["ready worker"], figures["ready database"]) == (1, 0, 1)
