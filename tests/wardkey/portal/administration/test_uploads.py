"""An upload waits sealed, is imported by a job, and leaves a report that names no patient."""

import io
import tempfile
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse

from ehr import gate
from ehr.fhir.codec import encode
from ehr.importers import uploads
from ehr.importers.files import discreet_name
from ehr.jobs import attempts, parcels
from ehr.jobs.kinds import JobFailed
from ehr.jobs.models import FAILED, Job, Piece
from ehr.notifications import read_notifications
from policies import ledger
from policies.accounts.users import change_account
from policies.actors import operator
from privacy.models import DataKey
from tests import ward

IMPORTS = "/administration/imports/"
CHART = b"\n".join(map(encode, (ward.patient(), ward.condition("c"), ward.observation("o"))))


@pytest.fixture
def alex(db):
    return ward.user("admin", username="alex")


@pytest.fixture
def admin(alex, client_of):
    return client_of("alex")


def send(client, files, source="clinic"):
    return client.post(IMPORTS, {"uploads": [SimpleUploadedFile(*file) for file in files.items()], "source": source})


def work():
    attempts.perform(attempts.claim(Job.objects.get(kind="import", state="queued").id))


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def found():
    return gate.read(ward.user("reception"), gate.Patients(gate.Criteria(name="Quennell"))).patients


def test_an_upload_waits_sealed_and_is_gone_once_imported(admin, alex, monkeypatch, settings):
    monkeypatch.setattr(parcels, "_PIECE", 300)
    monkeypatch.setattr(tempfile, "_mkstemp_inner", lambda *_: pytest.fail("a temporary file"))
    settings.FILE_UPLOAD_MAX_MEMORY_SIZE = 100
    url = send(admin, {"Odalys_Quennell.ndjson": CHART}).url
    waiting = admin.get(url)
    assert ("Waiting" in waiting.text, waiting["Refresh"]) == (True, "3")
    assert Piece.objects.count() > 1
    assert b"Quennell" not in b"".join(Piece.objects.values_list("sealed", flat=True))
    job = Job.objects.get(kind="import")
    assert "Quennell" not in str(job.open("order", job.sealed_order))
    work()
    assert not Piece.objects.exists()
    assert admin.get(url).context["row"].outcome.created == 3
    [patient] = found()
    written = ledger.open_details(ward.events(patient["id"])[0], DataKey.objects.get(owner=patient["id"]).unwrap())
    assert alex.id in written["via"]
    assert admin.get(f"/patients/{patient['id']}/").status_code == 404
    assert "Your import has ended" in admin.get("/notifications/").text


def test_an_officer_is_led_to_each_chart_whose_consents_an_upload_has_changed(admin, client_of):
    officer = ward.user("privacy-officer", username="pat")
    refusal = ward.build(ward.Draft(effect="deny", signed=ward.SIGNED), "p") | {"id": "refusal"}
    for files, told in ((CHART, 0), (encode(refusal), 1), (encode(refusal | {"status": "inactive"}), 2)):
        send(admin, {"a.ndjson": files})
        work()
        notices = read_notifications(by=officer)
        assert len(notices) == told
    page = reverse(notices[0].link.route, args=notices[0].link.arguments)
    assert "alex" in notices[0].text and found()[0]["id"] in page
    assert client_of("pat").get(page).status_code == 200


def test_the_report_gives_cause_and_place_and_names_no_patient(admin):
    damaged = zipped({"Odalys_Quennell.json": b'{"a": "Larkspur"}'}).replace(b"Larkspur", b"Larkspun")
    table = b"Id,BIRTHDATE,SSN,FIRST,LAST,GENDER\nq,Quennell," + ward.SSN.encode() + b",Odalys,Quennell,F\n"
    archive = zipped({"Quennell/patients.csv": table, "Quennell/Odalys.Quennell": b"Dear Odalys"})
    files = {"c Quennell.zip": damaged, "a Quennell.ndjson": CHART + b'\n{"Quennell', "b Quennell.zip": archive}
    url = send(admin, files).url
    work()
    page = admin.get(url)
    outcome = page.context["row"].outcome
    assert sorted(place for fault in outcome.faults for place in fault.places) == [
        "file 1.ndjson, line 4",
        "file 2.zip/file 2: patients.csv, line 2",
        "file 3.zip/file 1.json, line 1",
    ]
    assert (outcome.created, outcome.patients, len(outcome.notices)) == (3, 1, 1)
    kept = page.text + str(Job.objects.get(kind="import").result)
    assert [word for word in ("Quennell", "Odalys", ward.SSN, found()[0]["id"]) if word in kept] == []


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("Claims transactions (Quennell).CSV.gz", "file 7 (claims_transactions).csv.gz"),
        ("bulk/Observation.000.ndjson", "file 7: Observation.ndjson"),
        ("O.Quennell", "file 7"),
    ],
)
def test_a_name_keeps_only_what_the_readers_go_by(name, shown):
    assert discreet_name(name, 7) == shown


def test_the_job_of_someone_who_has_lost_the_power_imports_nothing(admin, alex):
    send(admin, {"a.ndjson": CHART})
    change_account(by=operator(), account=ward.account_of(alex), active=False)
    with pytest.raises(gate.Refused):
        work()
    assert (found(), Piece.objects.count()) == ([], 0)


def test_a_job_whose_files_are_cut_short_fails_and_says_so(admin, monkeypatch):
    monkeypatch.setattr(parcels, "_PIECE", 300)
    url = send(admin, {"a.ndjson": CHART}).url
    Piece.objects.order_by("number").last().delete()
    with pytest.raises(JobFailed):
        work()
    assert "upload them again" in admin.get(url).text
    assert found() == []


def test_the_files_of_a_job_that_was_given_up_are_cleared_and_no_others(admin):
    send(admin, {"a.ndjson": CHART})
    parcels.JobFiles.pack([io.BytesIO(b"its job is about to be queued")])
    parcels.clear_strays()
    assert Piece.objects.count() == 2
    Job.objects.update(state=FAILED)
    parcels.clear_strays()
    assert Piece.objects.count() == 1
    Piece.objects.update(stored=0)
    parcels.clear_strays()
    assert Piece.objects.count() == 0


def test_what_is_too_much_or_incomplete_is_refused_with_the_cause_and_not_stored(admin, monkeypatch):
    assert send(admin, {f"{number}.json": b"{}" for number in range(uploads.MOST_FILES + 1)}).status_code == 413
    assert "Choose at least one file" in send(admin, {}).text
    assert "printable" in send(admin, {"a.ndjson": CHART}, source="a\tb").text
    monkeypatch.setattr(uploads, "LARGEST_UPLOAD", len(CHART))
    assert send(admin, {"a.ndjson": CHART}).status_code == 413
    assert not Piece.objects.exists()


def test_a_form_from_another_site_uploads_nothing(alex):
    client = Client(enforce_csrf_checks=True)
    client.force_login(ward.account_of(alex))
    assert send(client, {"a.ndjson": CHART}).status_code == 403
    assert not Piece.objects.exists()
