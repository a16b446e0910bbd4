"""Consents are given, superseded and withdrawn as versions, and hold on the next read."""

from datetime import date, timedelta

import pytest
from django.utils.timezone import localdate

from ehr import gate
from ehr.consent.drafting import Days, Draft, Named, Scan, self_pay
from ehr.consent.recording import (
    ConsentError,
    Outdated,
    active_consents,
    answer_research,
    give_consent,
    supersede_consent,
    withdraw_consent,
)
from ehr.notifications import read_notifications
from ehr.oversight.explanations.audience import WhoSees
from ehr.provisions import limits
from tests import ward
from tests.ward import admit, claim, condition, encounter, seen, user

MAY, JUNE = date(2024, 5, 1), date(2024, 6, 1)


def hide(*categories, signed=MAY, **more):
    return Draft(effect="deny", signed=signed, categories=categories, **more)


@pytest.fixture
def chart(db):
    return admit(condition("hiv", ward.HIV), condition("low", ward.DEPRESSION))


@pytest.fixture
def me(chart):
    return user("patient", chart)


def test_each_change_holds_at_once_and_leaves_the_earlier_versions_as_they_were(chart, me):
    doctor = user("doctor", chart)
    consent = give_consent(by=me, patient=chart.id, draft=hide("HIV"))
    assert seen(doctor, chart) == {"p", "low"}
    supersede_consent(by=me, consent=consent, after=1, draft=hide("PSY", signed=JUNE))
    assert seen(doctor, chart) == {"p", "hiv"}
    withdraw_consent(by=me, consent=consent, after=2, signed=JUNE)
    assert seen(doctor, chart) == {"p", "hiv", "low"}

    versions = [gate.read(me, gate.Record("Consent", consent, number)).resources[0] for number in (1, 2, 3)]
    assert [(one["status"], one["dateTime"], one["provision"]["securityLabel"][0]["code"]) for one in versions] == [
        ("active", "2024-05-01", "HIV"),
        ("active", "2024-06-01", "PSY"),
        ("inactive", "2024-06-01", "PSY"),
    ]
    assert versions[0]["meta"]["lastUpdated"][:4] > "2024"  # entered now, whenever it was signed


def test_a_deny_of_nothing_in_particular_needs_to_be_meant(chart, me):
    doctor = user("doctor", chart)
    with pytest.raises(ConsentError, match="Nothing is selected"):
        give_consent(by=me, patient=chart.id, draft=hide())
    with pytest.raises(ConsentError, match="must name the care"):
        give_consent(by=me, patient=chart.id, draft=self_pay(signed=MAY))
    narrow = give_consent(by=me, patient=chart.id, draft=hide("HIV"))
    with pytest.raises(ConsentError, match="Nothing is selected"):
        supersede_consent(by=me, consent=narrow, after=1, draft=hide())
    assert seen(doctor, chart) == {"p", "low"}
    give_consent(by=me, patient=chart.id, draft=hide(), everything=True)
    assert seen(doctor, chart) == set()


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        (hide("HIV", signed=localdate() + timedelta(days=2)), "in the future"),
        (hide("HIV", validity=Days(last=date(2020, 1, 1))), "end before it was signed"),
        (hide("FLU"), "can't be enforced"),
        (hide("HIV", recipients=(Named("user:nobody"),)), "nobody that Wardkey knows"),
    ],
)
def test_a_consent_that_makes_no_sense_is_refused_with_the_cause(chart, me, draft, cause):
    with pytest.raises(ConsentError, match=cause):
        give_consent(by=me, patient=chart.id, draft=draft)
    assert active_consents(me, chart.id) == []


def test_nobody_changes_a_version_that_they_have_not_seen_or_undoes_a_later_wish_with_an_older_paper(chart, me):
    officer = user("privacy-officer")
    consent = give_consent(by=me, patient=chart.id, draft=hide("HIV"))
    supersede_consent(by=me, consent=consent, after=1, draft=hide("PSY", signed=JUNE))
    with pytest.raises(Outdated):
        withdraw_consent(by=officer, consent=consent, after=1, signed=JUNE)
    with pytest.raises(ConsentError, match="the later one stands"):
        withdraw_consent(by=officer, consent=consent, after=2, signed=MAY)
    with pytest.raises(ConsentError, match="the later one stands"):
        supersede_consent(by=officer, consent=consent, after=2, draft=hide("HIV"))
    assert len(active_consents(me, chart.id)) == 1


def test_a_scan_stays_with_the_version_that_it_was_signed_for_and_the_patient_is_told(chart, me):
    officer = user("privacy-officer")
    consent = give_consent(by=officer, patient=chart.id, draft=hide("HIV", scan=Scan("application/pdf", b"%PDF-1")))
    withdraw_consent(by=me, consent=consent, after=1, signed=JUNE)
    first, last = (gate.read(officer, gate.Record("Consent", consent, number)).resources[0] for number in (1, 2))
    assert "%PDF-1" in ward.as_text(first)
    assert "sourceAttachment" not in last
    assert [notice.link.route for notice in read_notifications(by=me)] == ["consents"]


def test_self_paid_care_and_its_bill_leave_the_insurers_view(db):
    chart = admit(encounter("paid"), claim("own", visit="paid"), claim("other"))
    insurer, doctor = user("insurer"), user("doctor", chart)
    give_consent(
        by=user("patient", chart),
        patient=chart.id,
        draft=self_pay(signed=MAY, encounters=[Named(f"Encounter/{chart['paid']}")]),
    )
    assert seen(insurer, chart) == {"p", "other"}
    assert "paid" in seen(doctor, chart)


def test_self_paid_care_can_be_named_by_its_days(db):
    chart = admit(claim("own", day="2024-05-01"), claim("other"))
    give_consent(by=user("privacy-officer"), patient=chart.id, draft=self_pay(signed=JUNE, days=Days(MAY, MAY)))
    assert seen(user("insurer"), chart) == {"p", "other"}


def research_use(actor, chart):
    research = gate.read(actor, WhoSees(chart.id)).research
    return {use: {c for c, to in one.categories.items() if to == "all"} for use, one in research.items() if one.fields}


def test_a_new_research_answer_supersedes_every_earlier_one(chart, me):
    proxy, every = user("proxy", chart), set(ward.SENSITIVE)
    assert research_use(me, chart) == {}
    answer_research(by=proxy, patient=chart.id, statistics=True, training=True, signed=MAY)
    assert research_use(me, chart) == {"STATISTICS": set(), "TRAINING": set()}  # a proxy opens no category
    ward.consent(chart, "deny", purposes=("HRESCH",))
    answer_research(by=me, patient=chart.id, statistics=True, training=False, signed=MAY, withheld=["HIV"])
    assert research_use(me, chart) == {"STATISTICS": every - {"HIV"}}
    answer_research(by=me, patient=chart.id, statistics=False, training=True, signed=JUNE)
    assert research_use(me, chart) == {"TRAINING": every}
    assert len(active_consents(me, chart.id)) == 1


def test_a_proxy_cannot_touch_overrule_or_count_the_patients_consents(chart, me, monkeypatch):
    proxy = user("proxy", chart)
    monkeypatch.setattr(limits, "FOR_A_PROXY", limits.Room(2, 50))
    consent = give_consent(by=me, patient=chart.id, draft=hide("HIV"))
    answer_research(by=me, patient=chart.id, statistics=False, training=False, signed=JUNE)
    with pytest.raises(gate.Refused):
        withdraw_consent(by=proxy, consent=consent, after=1, signed=JUNE)
    with pytest.raises(gate.Refused):
        give_consent(by=proxy, patient=chart.id, draft=Draft(effect="permit", signed=MAY, categories=("PSY",)))
    answer_research(by=proxy, patient=chart.id, statistics=True, training=True, signed=MAY)
    assert research_use(me, chart) == {}
    give_consent(by=proxy, patient=chart.id, draft=hide("PSY"))
    with pytest.raises(ConsentError, match="room for 2"):
        give_consent(by=proxy, patient=chart.id, draft=hide("ETH"))


@pytest.mark.parametrize("role", ["doctor", "reception", "admin", "patient"])
def test_nobody_else_gives_a_consent(chart, role):
    other = user(role, admit() if role == "patient" else chart)
    with pytest.raises(gate.Refused):
        give_consent(by=other, patient=chart.id, draft=hide("HIV"))
