"""The privacy pages save what their check step said, and nothing else."""

import html
import json
import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils.timezone import localdate
from fhir.resources.R4B.bundle import Bundle

from audit import signing
from ehr import gate
from ehr.consent.recording import active_consents
from ehr.workflows import charting
from policies.accounts.invitations import proxy_number
from tests import stays, ward
from tests.ward import admit, claim, condition, encounter, observation, ref, seen, user
from wardkey.portal.consent import fields, words
from wardkey.verifier.cli import main as verify

NEXT_WEEK = (localdate() + timedelta(days=7)).isoformat()  # still in the future if midnight passes during the run
ALL = {"p", "visit", "asthma", "hiv", "weight"}


class Visitor:
    def __init__(self, actor, chart):
        self.actor, self.root, self.client = actor, f"/patients/{chart.id}/privacy/", Client()
        self.client.force_login(ward.account_of(actor))

    def get(self, page):
        return self.client.get(self.root + page)

    def check(self, page, **answers):
        return self.client.post(self.root + page, {"step": "check", **answers})

    def confirm(self, checked, **more):
        """Sends the hidden fields of the check step, as a browser would."""
        hidden = {}
        for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', checked.text):
            hidden.setdefault(name, []).append(html.unescape(value))
        return self.client.post(checked.request["PATH_INFO"], {**hidden, "step": "confirm", **more})

    def save(self, page, **answers):
        assert self.confirm(self.check(page, **answers)).status_code == 302


@pytest.fixture
def chart(db):
    return admit(
        encounter("visit"),
        condition("asthma", encounter=ref("Encounter/visit")),
        condition("hiv", ward.HIV),
        observation("weight", effectiveDateTime="2020-01-01"),
        claim("bill", visit="visit"),
    )


@pytest.fixture
def me(chart):
    return Visitor(user("patient", chart), chart)


@pytest.fixture
def officer(chart):
    return Visitor(user("privacy-officer"), chart)


@pytest.fixture
def doctor(chart):
    return user("doctor", chart, name="Ada <b>Okafor</b>", groups=["chest"])


@pytest.mark.parametrize(
    ("answers", "hidden"),
    [
        ({"who": "user:{doctor}", "what": "HIV"}, {"hiv"}),
        ({"who": "everyone", "what": "everything"}, ALL),
        ({"who": "everyone", "what": "HIV", "spared": "user:{doctor}"}, set()),
        ({"other": "role:doctor", "visit": "Encounter/{visit}"}, {"visit", "asthma"}),
        ({"other": "group:chest", "record": "Condition/{asthma}"}, {"asthma"}),
        ({"who": "everyone", "types": "Condition"}, {"asthma", "hiv"}),
        ({"who": "everyone", "dated_to": "2021-01-01"}, {"weight"}),
        ({"who": "everyone", "what": "HIV", "purposes": "HPAYMT"}, set()),
        ({"who": "everyone", "what": "HIV", "purposes": "TREAT", "ends": NEXT_WEEK}, {"hiv"}),
        ({"who": "everyone", "what": "HIV", "starts": NEXT_WEEK}, set()),
    ],
)
def test_each_way_of_hiding_holds_once_confirmed_and_can_be_changed_from_where_it_stands(
    chart, me, doctor, answers, hidden
):
    answers = {name: value.format(doctor=doctor.id, **chart.ids) for name, value in answers.items()}
    checked = me.check("hide/", **answers)
    assert "Check your answers" in checked.text
    assert "<b>" not in checked.text
    assert seen(doctor, chart) == ALL
    me.confirm(checked)
    assert seen(doctor, chart) == ALL - hidden

    [consent] = active_consents(me.actor, chart.id)
    initial = me.get(f"choices/{consent['id']}/change/").context["form"].initial
    assert {name: value[0] if type(value) is list else value for name, value in initial.items() if value} == answers
    me.confirm(me.get(f"choices/{consent['id']}/withdraw/"))
    assert seen(doctor, chart) == ALL


def test_a_form_sent_twice_gives_one_consent_and_revives_none(chart, me):
    checked = me.check("hide/", who="everyone", what="HIV")
    assert [me.confirm(checked).status_code for _ in range(2)] == [302, 302]
    [consent] = active_consents(me.actor, chart.id)
    me.confirm(me.get(f"choices/{consent['id']}/withdraw/"))
    me.confirm(checked)
    assert active_consents(me.actor, chart.id) == []


def test_what_one_person_wrote_can_be_hidden(chart, me, doctor):
    author = user("nurse", chart)
    written = condition("new", subject=ref(f"Patient/{chart.id}"))
    gate.write(author, [ward.ChartChanges(chart.id, [ward.Submission(written, "new")])])
    assert seen(doctor, chart) > ALL
    me.save("hide/", who=f"user:{doctor.id}", author=f"user:{author.id}")
    assert seen(doctor, chart) == ALL


@pytest.mark.parametrize(
    ("page", "answers", "cause"),
    [
        ("hide/", {}, "Choose at least one"),
        ("hide/", {"who": "everyone"}, "Choose a topic, a visit"),
        ("hide/", {"what": "HIV"}, "Choose at least one"),
        ("hide/", {"who": "everyone", "what": ["HIV", "everything"]}, "not both"),
        ("hide/", {"who": "everyone", "other": "role:nurse", "what": "HIV"}, "not both"),
        ("hide/", {"who": "everyone", "what": "HIV", "visit": "Encounter/{visit}"}, "on its own"),
        ("hide/", {"who": "user:nobody", "what": "HIV"}, "valid choice"),
        ("hide/", {"who": "everyone", "dated_from": "03/04/2024"}, "real date"),
        ("hide/", {"who": "everyone", "dated_from": "2024-02-02", "dated_to": "2024-01-01"}, "before the first"),
        ("hide/", {"who": "everyone", "what": "HIV", "ends": "2020-01-01"}, "has passed"),
        ("share/", {"other": "role:partner"}, "Choose a topic"),
        ("self-pay/", {"dated_from": "2024-01-01"}, "the last day of the care"),
        ("research/", {"statistics": "yes"}, "Choose yes or no"),
        ("proxies/new/", {"name": "Maud"}, "Enter a date"),
        ("proxies/new/", {"name": "Maud", "until": "9999-12-31"}, "Choose a day from today"),
        ("proxies/known/", {"username": "maud", "number": "1", "until": NEXT_WEEK}, "go together"),
    ],
)
def test_what_is_missing_or_ambiguous_is_sent_back_with_the_cause(chart, me, page, answers, cause):
    answers = {name: value.format(**chart.ids) if type(value) is str else value for name, value in answers.items()}
    assert cause in me.check(page, **answers, step="confirm").text
    assert active_consents(me.actor, chart.id) == []


def test_the_form_says_what_a_choice_cannot_hide(me):
    page = me.get("hide/").text
    assert "No topic hides an allergy from someone who prescribes or dispenses" in page
    assert "In an emergency a clinician can override this" in page


def test_sharing_opens_a_topic_and_a_change_supersedes_it(chart, me):
    partner = user("partner", chart)
    organisation = f"org:{ward.account_of(partner).organisation_id}"
    me.save("share/", who=organisation, what="HIV")
    assert seen(partner, chart) == ALL
    [consent] = active_consents(me.actor, chart.id)
    change = f"choices/{consent['id']}/change/"
    assert me.get(change).context["form"].initial["what"] == ["HIV"]
    stale = me.check(change, who=organisation, what="PSY")
    me.save(change, who=organisation, types="Observation", only="on")
    assert seen(partner, chart) == {"p", "weight"}
    assert "in the meantime" in me.confirm(stale).text
    assert me.get(f"choices/{consent['id']}/").text.count("Superseded") == 1


def test_a_consent_that_the_form_cannot_hold_is_never_half_filled_in(chart, me):
    both = tuple(ward.Named(f"Condition/{chart[key]}") for key in ("asthma", "hiv"))
    response = me.get(f"choices/{ward.consent(chart, 'deny', records=both)}/change/")
    assert (response.context["form"].initial, "The form starts empty" in response.text) == ({}, True)


def test_the_officer_reads_a_consent_without_the_name_of_the_record_that_it_hides(chart, me, officer):
    me.save("hide/", who="everyone", record=f"Condition/{chart['hiv']}")
    assert "immunodeficiency" in me.get("choices/").text
    assert "a chosen record" in officer.get("choices/").text
    assert "immunodeficiency" not in ward.as_text(active_consents(officer.actor, chart.id))


def test_a_withdrawal_on_paper_keeps_the_terms_and_serves_its_own_scan(chart, me, officer):
    me.save("hide/", who="everyone", record=f"Condition/{chart['hiv']}")
    [consent] = active_consents(me.actor, chart.id)
    page, scan = f"choices/{consent['id']}/", SimpleUploadedFile("a.pdf", b"%PDF-1.4 withdrawn")
    officer.confirm(officer.get(f"{page}withdraw/"), signed=localdate().isoformat(), scan=scan)
    [latest] = gate.read(me.actor, gate.Record("Consent", consent["id"])).resources
    assert (latest["status"], latest["provision"]) == ("inactive", consent["provision"])
    assert me.client.get(me.get(page).context["versions"][0][0].scan_url).content == b"%PDF-1.4 withdrawn"


def test_self_pay_and_research_are_saved(chart, me):
    insurer = user("insurer")
    me.save("self-pay/", visit=f"Encounter/{chart['visit']}")
    assert seen(insurer, chart) == {"p"}
    me.save("research/", statistics="yes", training="no")
    assert [used for _, used, _ in me.get("").context["research"]] == [True, False]


def test_a_paper_needs_its_date_and_a_scan_that_is_served_only_as_a_download(chart, officer, monkeypatch):
    monkeypatch.setattr(fields, "LARGEST_SCAN", 100)
    checked, paper = officer.check("hide/", who="everyone", what="HIV"), b"%PDF-1.4 signed"

    def send(content, signed="2024-05-01"):
        scan = {"scan": SimpleUploadedFile("Odalys Quennell.pdf", content, "application/pdf")} if content else {}
        return officer.confirm(checked, signed=signed, **scan)

    assert "Choose the file" in send(None).text
    assert "not a PDF" in send(b"<html><script>").text
    assert "lower resolution" in send(paper * 10).text
    assert "in the future" in send(paper, NEXT_WEEK).text
    assert active_consents(officer.actor, chart.id) == []
    assert send(paper).status_code == 302
    assert send(paper).status_code == 302

    [(consent, _, _)] = officer.get("choices/").context["current"]
    scan = officer.client.get(consent.scan_url)
    assert (consent.signed, scan.content, scan["X-Content-Type-Options"]) == ("1 May 2024", paper, "nosniff")
    assert scan["Content-Disposition"] == f'attachment; filename="{scan["Wardkey-Disclosure"]}.pdf"'
    assert "Quennell" not in ward.as_text(active_consents(officer.actor, chart.id))
    assert Visitor(user("proxy", chart), chart).client.get(consent.scan_url).status_code == 404


def test_a_proxy_of_another_patient_is_added_by_their_number_changed_and_ended(chart, me):
    proxy = user("proxy", admit(), username="maud", name="Maud Quennell")
    checked = me.check("proxies/known/", username="maud", number=proxy_number(ward.account_of(proxy)), until=NEXT_WEEK)
    assert "Maud Quennell" in checked.text
    me.confirm(checked)
    assert "hiv" not in seen(proxy, chart) > {"p"}
    me.save(f"proxies/{proxy.id}/", until=NEXT_WEEK, opened="HIV")
    assert "hiv" in seen(proxy, chart)
    assert me.get(f"proxies/{proxy.id}/").context["form"].initial["opened"] == ["HIV"]
    me.confirm(me.get(f"proxies/{proxy.id}/end/"))
    assert seen(proxy, chart) == set()


def test_the_log_page_folds_a_run_of_looks_into_one_line(chart, me, doctor):
    for _ in range(3):
        seen(doctor, chart)
    look = me.get("log/").context["looks"][0]
    assert (look.who, look.why, look.times) == ("Ada <b>Okafor</b>", "Care", 3)
    assert me.get("log/?before=x&show=y").status_code == 200


def test_a_doctors_day_of_writing_and_reading_is_two_lines_until_the_patient_makes_a_choice(
    chart, me, doctor, monkeypatch
):
    stays.Clock(monkeypatch)  # so that the day does not end meanwhile

    def work():
        for rate in ("70", "72", "74"):
            charting.record_vitals(by=doctor, patient=chart.id, readings={"8867-4": rate})
            seen(doctor, chart)
        return [look.what.split()[0] for look in me.get("log/").context["looks"] if "Okafor" in look.who]

    assert work() == ["Looked", "Added"]
    ward.consent(chart, "deny", categories=("PSY",))
    assert work() == ["Looked", "Added"] * 2


def test_everyone_in_a_role_whose_name_is_a_plural_is_its_staff():
    assert [words.everyone_in(one) for one in ("nurse", "medical-records")] == ["nurses", "medical records staff"]


def test_the_download_is_the_whole_chart_as_a_fhir_bundle_and_is_logged_as_one(chart, me):
    text = me.client.post(me.root + "copies/record/").text
    resources = [entry["resource"] for entry in json.loads(text)["entry"]]
    assert chart.keys_of(resources) == ALL | {"bill"}
    assert "431.40" in text
    assert Bundle.model_validate({**json.loads(text), "entry": json.loads(text)["entry"][:1]}).type == "collection"
    assert "Downloaded a copy" in me.get("log/?show=all").text


def test_without_the_logs_key_a_receipt_is_refused_in_words_and_the_record_is_still_offered(me, monkeypatch, tmp_path):
    monkeypatch.setattr(signing, "key_path", lambda use: tmp_path / "gone")
    assert "Download the record" in me.get("copies/").text
    response = me.client.post(me.root + "copies/receipt/")
    assert response.status_code == 503 and "No receipt can be made" in response.text


def test_a_receipt_passes_the_command_that_the_page_gives(chart, me, tmp_path, capsys):
    [key] = re.findall(r"--key (\S+)</p>", html.unescape(me.get("copies/").text))
    assert key == str(signing.signer().key)
    (file := tmp_path / "receipt").write_bytes(b"".join(me.client.post(me.root + "copies/receipt/").streaming_content))
    with pytest.raises(SystemExit, match="0"):
        verify([str(file), "--key", key, "--json"])
    assert json.loads(capsys.readouterr().out)["events"] == len(ward.events(chart))


def test_a_preview_puts_each_record_on_one_side_and_pages_them_newest_first(db):
    days = [localdate() - timedelta(number) for number in range(60)]
    chart = admit(
        condition("hiv", ward.HIV),
        condition("asthma"),
        *(observation(f"o{day}", effectiveDateTime=str(day)) for day in days),
    )
    me, doctor = Visitor(user("patient", chart), chart), user("doctor", chart)
    ward.consent(chart, "deny", doctor, categories=["HIV"])

    def preview(query):
        return me.get(f"preview/?of=user:{doctor.id}&{query}").context

    assert [count for _, _, count, _ in preview("")["sides"]] == [len(seen(doctor, chart)), 1, 1]
    shown = [entry for page in (1, 2) for entry in preview(f"page={page}")["entries"]]
    assert [entry.when.on for entry in shown if entry.kind == "Result"] == days
    assert [entry.path for entry in preview("show=hidden")["entries"]] == [f"records/Condition/{chart['hiv']}/"]
    assert [entry.kind for entry in preview("show=beyond")["entries"]] == ["Consent"]
