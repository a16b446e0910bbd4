"""However a proxy's card is ended or changed, their access follows, and never grows unannounced."""

from datetime import timedelta

import pytest
from django.utils.timezone import localdate

from ehr.consent.proxies import Terms, end_proxy, invite_proxy, name_proxy
from ehr.consent.recording import active_consents, withdraw_consent
from ehr.gate.changes.consents import ConsentChanges
from ehr.gate.changes.upgrading import upgrade_proxies
from ehr.importers.importer import import_records
from ehr.models import Review
from ehr.notifications import read_notifications
from policies import clock, ledger
from policies.actors import Actor, operator
from tests import ward
from tests.desks import link
from tests.ward import account_of, admit, condition, seen, user
from tests.wardkey.api.calling import Api, issue
from tests.wardkey.portal.consent.test_pages import Visitor
from tests.wardkey.verifier.logs import check, exported, messages

TODAY, DAY = localdate(), 86_400_000
MONTH, ORDINARY = TODAY + timedelta(days=30), {"p", "asthma"}


class Family:
    """A patient who shares depression with everyone, except with the proxy whom she names."""

    def __init__(self):
        self.chart = admit(condition("asthma"), condition("low", ward.DEPRESSION))
        self.me = user("patient", self.chart)
        ward.consent(self.chart, "permit", categories=("PSY",))
        invited = invite_proxy(by=self.me, patient=self.chart.id, name="Maud Quennell", terms=Terms(until=MONTH))
        self.mum = Actor(invited.account.id, "test")
        [self.card] = [one for one in active_consents(self.me, self.chart.id) if "identifier" in one]
        assert self.seen() == ORDINARY

    def seen(self):
        return seen(self.mum, self.chart)

    def with_terms(self, **changes):
        return self.card | {"provision": {k: v for k, v in (self.card["provision"] | changes).items() if v}}

    def second_chart(self):
        """Linked to the first. Its own card opens depression, so only the first card withholds it."""
        other, officer = admit(condition("low", ward.DEPRESSION)), user("privacy-officer")
        name_proxy(by=officer, patient=other.id, account=account_of(self.mum), terms=Terms(until=MONTH, opened=["PSY"]))
        link(user("reception"), officer, self.chart.id, other.id)
        assert seen(self.mum, other) == {"p"}
        return other


@pytest.fixture
def family(db):
    return Family()


def until(days):
    return {"end": (TODAY + timedelta(days=days)).isoformat()}


def days_later(monkeypatch, days):
    then = clock.now() + days * DAY
    monkeypatch.setattr(clock, "now", lambda: then)


def under_choices(family):
    Visitor(family.me, family.chart).save(f"choices/{family.card['id']}/withdraw/")


def on_paper(family):
    officer = Visitor(user("privacy-officer"), family.chart)
    officer.confirm(officer.get(f"choices/{family.card['id']}/withdraw/"), signed=TODAY.isoformat())


def by_put(family):
    Api(family.me).put(family.card | {"status": "inactive"})


def by_put_without_its_identifier(family):
    Api(family.me).put({k: v for k, v in family.card.items() if k != "identifier"} | {"status": "rejected"})


def by_a_last_day_in_the_past(family):
    Api(family.me).put(family.with_terms(period=until(-1)))


def by_turning_it_into_a_refusal(family):
    Api(family.me).put(family.with_terms(type="deny", provision=None, securityLabel=ward_label("HIV")))


def in_a_transaction(family):
    request = {"method": "PUT", "url": f"Consent/{family.card['id']}"}
    entry = {"resource": family.card | {"status": "inactive"}, "request": request}
    Api(family.me).post("", {"resourceType": "Bundle", "type": "transaction", "entry": [entry]})


def imported(family, status):
    copy = family.card | {"status": status, "patient": ward.ref("Patient/p")}
    return import_records(operator(), [ward.patient(), copy], source=family.chart.source)


def in_an_import(family):
    imported(family, "inactive")


def under_proxies(family):
    end_proxy(by=family.me, patient=family.chart.id, account=account_of(family.mum))


def ward_label(code):
    return [{"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": code}]


@pytest.mark.parametrize(
    "end",
    [
        under_choices, on_paper, by_put, by_put_without_its_identifier, by_a_last_day_in_the_past,
        by_turning_it_into_a_refusal, in_a_transaction, in_an_import, under_proxies,
    ],
)  # fmt: skip
def test_ending_the_card_ends_the_access_in_each_linked_chart_and_the_log_replays(family, end):
    other, carer = family.second_chart(), user("proxy", family.chart)
    end(family)
    assert family.seen() == seen(family.mum, other) == set()
    assert seen(carer, family.chart) >= ORDINARY
    assert messages(check(exported())) == ""


def test_the_pages_say_that_the_access_ends(family):
    other, me = family.second_chart(), Visitor(family.me, family.chart)
    assert me.get(f"choices/{family.card['id']}/change/").url.endswith("/proxies/")
    asked = me.get(f"choices/{family.card['id']}/withdraw/")
    assert "will lose all access" in asked.text
    me.confirm(asked)
    assert "Their access has ended" in me.get("choices/").text
    assert "Nobody is a proxy" in me.get("proxies/").text
    assert "Access ended" in Visitor(user("privacy-officer"), other).get("choices/").text


def test_the_card_and_the_tie_change_together_or_not_at_all(family, monkeypatch):
    family.second_chart()
    record = ledger.Chain.record

    def failing(chain, act, **more):
        if act == "end-linked-proxy":
            raise OSError("the disk is full")
        return record(chain, act, **more)

    monkeypatch.setattr(ledger.Chain, "record", failing)
    with pytest.raises(OSError, match="disk"):
        withdraw_consent(by=family.me, consent=family.card["id"], after=1, signed=TODAY)
    assert family.seen() == ORDINARY and family.card in active_consents(family.me, family.chart.id)


def test_an_earlier_last_day_on_the_card_is_the_last_day_of_the_access(family, monkeypatch):
    assert Api(family.me).put(family.with_terms(period=until(2))).status_code == 200
    days_later(monkeypatch, 2)
    assert family.seen() == ORDINARY
    days_later(monkeypatch, 1)
    assert family.seen() == set()


def test_an_edit_that_would_lift_what_the_card_withholds_without_opening_it_is_refused(family):
    me, [withheld] = Api(family.me), family.card["provision"]["provision"]
    [actor] = family.card["provision"]["actor"]
    insurers = {"identifier": {"system": "urn:wardkey:recipient", "value": "role:insurer"}}
    for edited in (
        family.with_terms(provision=None),
        family.with_terms(provision=[withheld | {"securityLabel": ward_label("HIV")}]),
        family.with_terms(provision=[withheld | {"period": until(1)}]),
        family.with_terms(period=until(30) | {"start": until(5)["end"]}),
        family.with_terms(actor=[actor | {"reference": insurers}]),
        family.with_terms(purpose=[{"system": "http://terminology.hl7.org/CodeSystem/v3-ActReason", "code": "TREAT"}]),
        {name: value for name, value in family.card.items() if name != "identifier"},
    ):
        assert "separate Consent" in issue(me.put(edited), 422)["diagnostics"]
        assert family.seen() == ORDINARY


def test_an_edit_may_open_a_category_by_name(family):
    [withheld] = family.card["provision"]["provision"]
    rest = withheld | {"securityLabel": [one for one in withheld["securityLabel"] if one["code"] != "PSY"]}
    Api(family.me).put(family.with_terms(provision=[rest, {"type": "permit", "securityLabel": ward_label("PSY")}]))
    assert family.seen() == ORDINARY | {"low"}


def test_no_write_extends_a_proxy_or_brings_one_back(family):
    me = Api(family.me)
    for edited in (family.with_terms(period=until(31)), family.with_terms(period=None)):
        assert "under Proxies" in issue(me.put(edited), 422)["diagnostics"]
    by_put(family)
    assert "under Proxies" in issue(me.put(family.card | {"meta": {"versionId": "2"}}), 422)["diagnostics"]
    assert "under Proxies" in issue(me.post("Consent", family.card), 422)["diagnostics"]
    assert ["under Proxies" in one.reason for one in imported(family, "active").rejected] == [True]
    assert family.seen() == set()
    name_proxy(by=family.me, patient=family.chart.id, account=account_of(family.mum), terms=Terms(until=MONTH))
    assert family.seen() == ORDINARY


def test_one_proxy_does_not_end_another(family):
    answer = Api(user("proxy", family.chart)).post("Consent", family.card | {"status": "inactive"})
    assert "may name a proxy" in issue(answer, 422)["diagnostics"]
    assert family.seen() == ORDINARY


def put_as_0_1_0(family, card, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ConsentChanges, "_follow_card", lambda *_: None)
        assert Api(family.me).put(card).status_code == 200


def test_the_upgrade_ends_access_that_outlasted_its_card_and_says_so_once(family, monkeypatch):
    other, carer = family.second_chart(), user("proxy", family.chart)
    put_as_0_1_0(family, family.card | {"status": "inactive"}, monkeypatch)
    assert "low" in family.seen() & seen(family.mum, other)
    for chart in (other, family.chart, family.chart):
        upgrade_proxies(operator(), chart.id)
    assert family.seen() == seen(family.mum, other) == set()
    assert seen(carer, family.chart) >= ORDINARY
    assert sum("could still read" in one.text for one in read_notifications(by=family.me)) == 1
    assert Review.objects.filter(kind="consent", owner=family.chart.id).count() == 1
    assert messages(check(exported())) == ""


def test_the_upgrade_leaves_a_sound_card_alone_and_shows_the_officer_an_edited_one(family, monkeypatch):
    before = len(ward.events(family.chart))
    upgrade_proxies(operator(), family.chart.id)
    assert len(ward.events(family.chart)) == before
    put_as_0_1_0(family, family.with_terms(provision=None, period=until(2)), monkeypatch)
    upgrade_proxies(operator(), family.chart.id)
    assert Review.objects.filter(kind="consent", owner=family.chart.id).count() == 1
    days_later(monkeypatch, 3)
    assert family.seen() == set()
