"""A picker finds only what its reader may choose, and the server checks what is chosen."""

import html
import re

import pytest

from ehr.consent.recording import active_consents
from ehr.gate.store.records import RecordStore
from ehr.importers.importer import import_records
from tests import ward
from tests.ward import admit, condition, encounter, observation, ref, user
from wardkey.portal.picker import MATCHES_A_PAGE


def found(client, url, picker, typed="", page=""):
    """The label of each choice, by value."""
    response = client.post(url, {f"{picker}.text": typed, f"{picker}.page": page})
    assert (response.status_code, response.context["form"].errors) == (200, {})
    radios = re.findall(rf'type="radio" name="{picker}" value="([^"]+)"[^>]*> <span>([^<]*)', response.text)
    return {value: html.unescape(label).strip() for value, label in radios}


@pytest.fixture
def chart(db):
    weights = (observation(f"w{day}", effectiveDateTime=f"2020-03-{day:02}T23:30:00-08:00") for day in range(1, 26))
    vertigo = condition("vertigo", {"text": "Ménière's <disease>"})
    return admit(encounter("visit"), condition("hiv", ward.HIV), vertigo, *weights)


@pytest.fixture
def me(chart, client_of):
    user("patient", chart, username="me")
    return client_of("me")


@pytest.fixture
def hide(chart):
    return f"/patients/{chart.id}/privacy/hide/"


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ("MENIERE dis", ["vertigo"]),
        ("problem immuno", ["hiv"]),
        ("mar 7 result", ["w7"]),
        ("2020-03-25", ["w25"]),
        ("3/3/2020", ["w3"]),
        ("12/03/2020", ["w12"]),
        ("3/12/2020", ["w12"]),
        ("2 mar 2020", ["w2"]),
        ("test results 22nd march", ["w22"]),
        ("2020-25-03", []),
        ("diagnosis immuno", ["hiv"]),
        ("diagnoses immuno", ["hiv"]),
        ("eniere", []),
        ("result immuno", []),
        ("zebra\0%", []),
    ],
)
def test_a_record_is_found_by_the_beginnings_of_its_name_kind_and_date(chart, me, hide, typed, keys):
    assert [one.partition("/")[2] for one in found(me, hide, "record", typed)] == [chart[key] for key in keys]


def test_pages_hold_each_match_once_newest_first(chart, me, hide):
    pages = [list(found(me, hide, "record", "result", page)) for page in ("x", "2", "99")]
    assert [one for page in pages for one in page] == [f"Observation/{chart[f'w{day}']}" for day in range(25, 0, -1)]


def test_the_form_opens_no_record_and_a_search_only_its_page(me, hide, monkeypatch):
    found(me, hide, "record", "result")  # it makes what it needs of the view
    opened, content = [], RecordStore.content
    monkeypatch.setattr(RecordStore, "content", lambda store, one: opened.append(one.metadata) or content(store, one))
    me.get(hide)
    assert {one.type for one in opened} <= {"Patient"}
    found(me, hide, "record", "result")
    assert sum(one.type != "Patient" for one in opened) <= MATCHES_A_PAGE


def test_a_search_saves_nothing_even_from_a_complete_form(chart, me, hide):
    answers = {"who": "everyone", "what": "HIV", "step": "confirm", "key": "0" * 16}
    assert me.post(hide, answers | {"search": "other"}).status_code == 200
    assert active_consents(user("privacy-officer"), chart.id) == []
    assert me.post(hide, answers).status_code == 302


def test_a_search_with_nothing_chosen_is_an_error_that_lists_the_matches(chart, me, hide):
    response = me.post(hide, {"who": "everyone", "what": "HIV", "record.text": "meniere", "record": ""})
    assert response.context["form"].errors == {"record": ["Choose from the list, or empty the search box."]}
    assert f'value="Condition/{chart["vertigo"]}"' in response.text


def test_typing_does_not_bury_other_lines_of_the_log(chart, hide, me, client_of):
    user("privacy-officer", username="officer")
    officer = client_of("officer")
    for typed in ("o", "ok", "oka", "okaf"):
        found(officer, hide, "other", typed)
    lines = [one.what for one in me.get(f"/patients/{chart.id}/privacy/log/").context["looks"]]
    assert len(lines) == len(set(lines)) > 1


def test_a_value_that_no_search_would_find_is_refused_and_not_named(chart, hide, client_of):
    other = admit(condition("theirs", ward.HIV))
    user("proxy", chart, username="maud")
    client, stranger = client_of("maud"), user("patient", other, name="Somebody Else")
    for picker, value in [
        ("record", f"Condition/{chart['hiv']}"),
        ("record", f"Condition/{other['theirs']}"),
        ("record", f"Observation/{chart['vertigo']}"),
        ("record", f"Encounter/{chart['visit']}"),
        ("record", "Condition/x"),
        ("visit", f"Patient/{chart.id}"),
        ("other", f"user:{stranger.id}"),
        ("other", user("doctor").id),
        ("other", "user:\0"),
        ("author", f"user:{user('billing').id}"),
    ]:
        response = client.post(hide, {"who": "everyone", picker: value})
        assert response.context["form"].errors == {picker: ["Choose from the list."]}, value
        assert not re.search("immunodeficiency|Somebody Else", response.text)


def test_only_practitioners_whom_the_readers_own_records_cite_are_authors(db, client_of):
    people = [{"resourceType": "Practitioner", "id": name, "name": [{"family": name}]} for name in ("Open", "Discreet")]
    asthma = condition("asthma", recorder=ref("Practitioner/Open"))
    hiv = condition("hiv", ward.HIV, recorder=ref("Practitioner/Discreet"))
    chart = ward.Chart(*import_records(ward.operator(), [*people, ward.patient(), asthma, hiv]).patients, "")
    user("patient", chart, username="me"), user("proxy", chart, username="maud")
    hide, maud = f"/patients/{chart.id}/privacy/hide/", client_of("maud")
    discreet, open_ = everyone = found(client_of("me"), hide, "author")
    assert found(maud, hide, "author") == {open_: everyone[open_]}
    assert "author" in maud.post(hide, {"who": "everyone", "author": discreet}).context["form"].errors
    assert "written by Open" in maud.post(hide, {"who": "everyone", "author": open_}).text


def test_the_officer_has_no_picker_of_records_and_a_proxy_none_of_staff_to_preview(chart, hide, client_of):
    user("privacy-officer", username="officer"), user("proxy", chart, username="maud")
    assert not {"visit", "record"} & client_of("officer").get(hide).context["form"].fields.keys()
    doctor, overview = user("doctor", name="Ada Okafor"), f"/patients/{chart.id}/privacy/"
    for sent in ({"search": "of"}, {"of": f"user:{doctor.id}"}):
        response = client_of("maud").post(overview, sent)
        assert (response.status_code, "Okafor" in response.text) == (200, False)


@pytest.mark.parametrize(
    ("role", "page", "picker", "names"),
    [
        ("patient", "privacy/", "of", {"Ada", "Bo"}),
        ("patient", "privacy/hide/", "other", {"Ada", "Bo"}),
        ("patient", "privacy/hide/", "author", {"Ada"}),
        ("doctor", "add/referral/", "to", {"Ada"}),
        ("reception", "desk/team/", "clinician", {"Ada"}),
        ("privacy-officer", "explain/", "person", {"Ada", "Bo", "Di"}),
    ],
)
def test_each_form_finds_its_own_people_and_never_another_patient(chart, client_of, role, page, picker, names):
    user("nurse", name="Ada Okafor"), user("billing", name="Bo Okafor"), user("patient", admit(), name="Cy Okafor")
    user("partner", name="Di Okafor"), user(role, *([chart] if role in ("patient", "doctor") else []), username="me")
    client, url = client_of("me"), f"/patients/{chart.id}/{page}"
    assert "Okafor" not in client.get(url).text
    assert {label.split()[0] for label in found(client, url, picker, "oka").values()} == names
