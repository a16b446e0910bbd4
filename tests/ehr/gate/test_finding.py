"""A search finds whom the reader reaches, by what the reader may see."""

import pytest

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.gate import Criteria
from ehr.gate.queries import patients
from ehr.gate.queries.patients import TooOften
from tests import ward
from tests.ward import SSN, admit, as_text, events, user

pytestmark = pytest.mark.django_db


def find_patients(actor, criteria, **page):
    return gate.read(actor, gate.Patients(criteria, **page))


def look_up(actor, criteria):
    return gate.read(actor, gate.LookUp(criteria))


def found(actor, **criteria):
    return [one["id"] for one in find_patients(actor, Criteria(**criteria)).patients]


@pytest.mark.parametrize(
    ("criteria", "matches"),
    [
        ({"name": "NUNEZ"}, True),
        ({"name": "núñ jo"}, True),
        ({"name": "Featherstonehaugh"}, True),
        ({"name": "Featherstonewall"}, False),
        ({"name": "?!"}, False),
        ({"born": "1980-02-29", "name": "jose"}, True),
        ({"born": "1980-02-28", "name": "jose"}, False),
        ({"identifier": "mrn p"}, True),
        ({"identifier": "MRN-p", "system": "urn:other"}, False),
    ],
)
def test_case_accents_and_separators_do_not_matter(criteria, matches):
    chart = admit(given="José", family="Núñez-Featherstonehaugh")
    assert found(user("doctor", chart), **criteria) == [chart.id] * matches


def test_a_search_by_the_right_ssn_and_by_a_wrong_one_are_alike_to_whoever_may_not_see_it():
    chart = admit(ward.claim("bill"))
    doctor = user("doctor", chart)
    logged = len(events(chart))
    for search, actor in [(find_patients, doctor), (look_up, doctor), (find_patients, user("reception"))]:
        assert (
            search(actor, Criteria(identifier=SSN))
            == search(actor, Criteria(identifier="1"))
            == ([], 0, False, False, None)
        )
    assert len(events(chart)) == logged
    assert found(user("insurer"), identifier=SSN.replace("-", "")) == [chart.id]


def test_a_patient_who_bars_the_reader_is_neither_found_nor_counted():
    first, second, barred = (admit(given=name) for name in ("Ann", "Bea", "Cy"))
    admit(given="Unrelated")
    doctor = user("doctor", first, second, barred)
    ward.consent(barred, "deny", doctor)
    page = find_patients(doctor, Criteria(name="Quennell"), start=1, count=1)
    assert ([one["id"] for one in page.patients], page.total) == ([second.id], 2)
    assert [events(chart)[-1].act for chart in (first, second)] == ["relate", "search"]


def test_what_was_typed_is_not_kept_where_erasure_cannot_reach():
    chart = admit()
    doctor = user("doctor", chart)
    find_patients(doctor, Criteria(name="Quennell"))
    keys = ward.ledger.unlocked(doctor, ORGANISATION)[ORGANISATION].keys
    assert ward.ledger.open_details(events(ORGANISATION)[-1], keys) == {"via": "test", "by": ["name"]}


def test_counting_stops_at_a_limit_and_says_so(monkeypatch):
    monkeypatch.setattr(patients, "MOST_MATCHES", 2)
    for _ in range(3):
        admit()
    assert find_patients(user("reception"), Criteria(name="Quennell"))[1:3] == (2, True)


def test_the_emergency_look_up_shows_identity_only_and_is_limited():
    chart, stranger = admit(), user("doctor")
    for _ in range(patients.LOOK_UPS_AN_HOUR):
        [patient] = look_up(stranger, Criteria(name="Quennell")).patients
    assert patient["id"] == chart.id
    assert not any(secret in as_text(patient) for secret in (SSN, "Larkspur"))
    with pytest.raises(TooOften):
        look_up(stranger, Criteria(name="Quennell"))
    assert events(ORGANISATION)[-1].outcome == "deny"
    with pytest.raises(gate.Refused):
        look_up(user("billing"), Criteria(name="Quennell"))
