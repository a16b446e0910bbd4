"""Finding a patient, and where each role lands."""

import re
from datetime import date

import pytest
from django.forms import ValidationError

from ehr.importers.importer import import_records
from policies.actors import operator
from tests.hospital import USERS
from wardkey.portal import frame
from wardkey.portal.home import views as home
from wardkey.portal.patients.forms import TypedDateField

BORN = TypedDateField(label="Born")


def names(response):
    return [patient.name for patient in response.context["patients"]]


@pytest.mark.parametrize(
    "typed",
    [
        *("1967-03-14", "1967/3/14", "19670314", "14031967", "14/03/1967", "3/14/1967", "14.3.1967"),
        *("14 Mar 1967", " 14 MARCH 1967 ", "March 14th, 1967", "14-mar-1967", "14mar1967", "1967 Mar 14"),
    ],
)
def test_a_date_is_read_as_people_type_it(typed):
    assert BORN.clean(typed) == date(1967, 3, 14)


def test_a_date_that_reads_two_ways_is_not_guessed():
    with pytest.raises(ValidationError, match="4 Mar 1967 or 3 Apr 1967"):
        BORN.clean("3/4/1967")
    assert BORN.clean("4/4/1967") == date(1967, 4, 4)


@pytest.mark.parametrize("typed", ["14/3/67", "31 Feb 1967", "14 Ma 1967", "1967", "yesterday", "²/³/1967"])
def test_what_is_no_whole_date_is_refused_with_an_example(typed):
    with pytest.raises(ValidationError, match="like 14 Mar 1967"):
        BORN.clean(typed)


def test_a_patient_is_found_by_name_birth_date_or_record_number(hospital, client_of):
    doctor = client_of("doctor")
    everyone = doctor.get("/patients/")
    assert names(everyone) == ["Zoë Hartley", "Elena Márquez", "Colin Mercer"]
    elena = everyone.context["patients"][1]
    for search in ({"name": "MARQUEZ, el"}, {"born": elena.born}, {"identifier": elena.mrn.lower()}):
        assert names(doctor.post("/patients/", search)) == ["Elena Márquez"]
        assert names(client_of("stranger").post("/patients/", search)) == []
    assert "That is not a date" in doctor.post("/patients/", {"born": "soon"}).text


def test_an_ssn_finds_a_patient_only_for_those_who_see_it(hospital, client_of):
    [member] = client_of("insurer").post("/patients/", {"name": "elena"}).context["patients"]
    assert names(client_of("insurer").post("/patients/", {"identifier": member.ssn})) == ["Elena Márquez"]
    assert names(client_of("doctor").post("/patients/", {"identifier": member.ssn})) == []


def test_pages_of_a_search_hold_each_match_once_and_put_no_name_in_a_url(hospital, client_of):
    people = [{"resourceType": "Patient", "id": f"p{n}", "name": [{"family": f"Quill {n:02}"}]} for n in range(30)]
    import_records(operator(), people)
    pages = [client_of("reception").post("/patients/", {"name": "quill", "page": page}) for page in ("x", 2, 9)]
    assert names(pages[0]) + names(pages[1]) == [f"Quill {n:02}" for n in range(30)]
    assert names(pages[2]) == names(pages[1])
    assert '<input type="hidden" name="name" value="quill">' in pages[0].text
    assert not re.search(r'(href|action)="[^"]*quill', pages[0].text, re.IGNORECASE)


@pytest.mark.parametrize(("user", "story"), [("patient", "showcase"), ("proxy", "teenager")])
def test_a_patient_or_a_proxy_lands_on_their_chart(hospital, client_of, user, story):
    landed = client_of(user).get("/my-record/", follow=True)
    assert (landed.status_code, landed.request["PATH_INFO"]) == (200, f"/patients/{hospital.patients[story]}/")


@pytest.mark.parametrize("user", USERS)
def test_every_link_in_a_users_menu_opens(hospital, client_of, user):
    client = client_of(user)
    landed = client.get("/", follow=True)
    assert landed.status_code == 200
    assert all(client.get(item.url, follow=True).status_code == 200 for item in landed.context["navigation"])


def test_a_role_with_no_pages_is_told_so(hospital, client_of, monkeypatch):
    for module in (home, frame):
        monkeypatch.setattr(module, "MENU", ())
    assert "has no pages in this portal" in client_of("verifier").get("/").text
