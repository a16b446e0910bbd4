"""Two charts are alike but for withheld care and all that came with it. Their proxies must be told the same."""

import html
import json
import re
from dataclasses import dataclass
from datetime import timedelta
from itertools import product
from urllib.parse import urljoin

import pytest
from django.core.management import call_command
from django.test import Client
from django.utils.timezone import localdate

from audit import signing
from ehr import gate
from ehr.consent.drafting import Draft, Named, self_pay
from ehr.consent.proxies import Terms, end_proxy, invite_proxy, renew_invitation
from ehr.consent.recording import answer_research, give_consent
from ehr.oversight.access_log import read_log
from ehr.oversight.endings import ending_soon
from ehr.oversight.explanations.audience import WhoSees
from ehr.workflows import emergency
from policies.accounts.invitations import redeem
from policies.actors import Actor
from tests import ward
from tests.marks import REFERENCE
from tests.ward import Chart, admit, claim, condition, encounter, note, prescription, ref, seen, user
from wardkey.verifier.cli import main as verify

TODAY = localdate()
PILL = ward.concept("http://www.nlm.nih.gov/research/umls/rxnorm", "748856", "Oral contraceptive 28 Day Pack")
# Tokens, and the time of day.
CHANCE = re.compile(r'value="\w{64}"|(value|data-account)="[0-9a-f]{16}"|\d\d:\d\d(:\d\d[.\d]*)?')


@dataclass
class Family:
    chart: Chart
    child: Actor
    parent: Actor
    own_consent: str = ""

    def plain(self, text):
        """Without what differs by chance."""
        names = {id_: key for key, id_ in self.chart.ids.items()} | {self.own_consent: "own-consent"}
        for id_ in sorted(names, key=len, reverse=True):
            text = text.replace(id_, names[id_])
        return CHANCE.sub("", REFERENCE.sub("a reference", text)).replace(self.parent.id, "parent")

    def client(self, actor):
        client = Client()
        client.force_login(ward.account_of(actor))
        return client

    def everything(self, actor):
        """Each page that links lead to, and each download."""
        client, pages, root = self.client(actor), {}, f"/patients/{self.chart.id}/"
        pending = [root, f"{root}privacy/proxies/", f"{root}privacy/share/", "/notifications/"]
        pending += [f"{root}privacy/log/?show={one}" for one in ("others", "emergencies", "refusals")]
        while pending:
            if self.plain(url := pending.pop(0)) not in pages:
                response = client.get(url)
                pages[self.plain(url)] = (response.status_code, self.plain(response.text))
                links = (urljoin(url, html.unescape(one)) for one in re.findall(r'href="([^"#]+)"', response.text))
                pending += sorted((link for link in links if link.startswith(root)), key=self.plain)
        for picker, typed in product(("other", "visit", "record", "author"), ("", "preg", "sprain", "2024")):
            response = client.post(f"{root}privacy/hide/", {"search": picker, f"{picker}.text": typed})
            pages[f"{picker}: {typed}"] = (response.status_code, self.plain(response.text))
        bundle = json.loads(self.plain(client.post(f"{root}privacy/copies/record/").text))
        pages["download"] = (200, json.dumps(sorted(bundle["entry"], key=lambda entry: entry["fullUrl"])))
        pages["receipt"] = (client.post(f"{root}privacy/copies/receipt/").status_code, "")
        return pages


def family(doctor):
    chart = admit(encounter("visit"), condition("asthma"), prescription("inhaler"), claim("bill", visit="visit"))
    ward.relate(by=ward.operator(), account=ward.account_of(doctor), patients=[chart.id])
    child = user("patient", chart, name="Odalys")
    terms = Terms(until=TODAY + timedelta(days=30), opened=["PSY"])
    parent = Actor(invite_proxy(by=child, patient=chart.id, name="Maud Quennell", terms=terms).account.id, "test")
    own = give_consent(by=parent, patient=chart.id, draft=Draft(effect="deny", signed=TODAY, purposes=("HOPERAT",)))
    return Family(chart, child, parent, own)


def have_withheld_care(family, doctor):
    chart, child, clinic = family.chart, family.child, ref("Encounter/clinic")
    chart.add(
        encounter("clinic", reasonCode=[ward.PREGNANCY], period={"start": "2024-03-03"}),
        condition("pregnancy", ward.PREGNANCY, encounter=clinic),
        prescription("pill", PILL, "Discreet Pharmacy", encounter=clinic),
        claim("clinic-bill", "Family Planning Fund", ward.PREGNANCY, "2024-03-03", "clinic"),
        note("clinic-note", "Pregnancy discussed."),
        condition("sprain", ward.snomed("44465007", "Sprain of ankle")),  # in no category, and hidden by itself
    )
    midwife, stranger = user("nurse", chart, name="Mia the midwife"), user("doctor")
    seen(midwife, chart), seen(stranger, chart), seen(user("partner", chart, org="Sexual Health Clinic"), chart)
    emergency.break_glass(by=stranger, patient=chart.id, reason="Suspected ectopic pregnancy")

    def hide(by, whom, **what):
        draft = Draft(effect="deny", signed=TODAY, recipients=(Named(f"user:{whom.id}"),), **what)
        give_consent(by=by, patient=chart.id, draft=draft)

    hide(child, family.parent, records=(Named(f"Condition/{chart['sprain']}"),))
    hide(child, doctor)
    hide(user("privacy-officer"), midwife, categories=("HIV",))
    ward.consent(chart, "deny", types=("Claim",), purposes=("HPAYMT",))
    give_consent(
        by=child, patient=chart.id, draft=self_pay(signed=TODAY, encounters=[Named(f"Encounter/{chart['clinic']}")])
    )
    answer_research(by=child, patient=chart.id, statistics=True, training=False, signed=TODAY)


@pytest.fixture
def families(db):
    doctor = user("doctor", name="Family doctor")
    without, with_care = family(doctor), family(doctor)
    have_withheld_care(with_care, doctor)
    return without, with_care


def test_every_page_and_download_is_the_same_for_both_proxies(families):
    without, with_care = (one.everything(one.parent) for one in families)
    assert without.keys() == with_care.keys()
    for name in without:
        assert with_care[name] == without[name], name

    # The comparison has reached each way of learning, and each had something to show.
    root = "/patients/p/"
    shows = {
        f"{root}claims/": "431.40",
        f"{root}medicines/": "Albuterol",
        f"{root}privacy/": "Doctors",
        f"{root}privacy/preview/?of=role%3Adoctor": "Asthma",
        f"{root}privacy/choices/": "running the hospital",
        f"{root}privacy/hide/": "Hide it from",
        "other: ": "Everyone in a job",
        "author: ": "Family doctor",
        "visit: ": "1 found",
        "record: ": "Asthma",
        f"{root}privacy/log/": "What you did",
        "/notifications/": "Notifications",
        "download": "Albuterol",
    }
    for name, words in shows.items():
        assert words in with_care[name][1], name
    assert with_care["receipt"][0] == 404


def test_the_same_pages_do_tell_the_two_patients_apart(families):
    """Or the test above could pass on pages that show nothing to anyone."""
    for page in ("claims/", "medicines/", "privacy/", "privacy/choices/", "privacy/log/", "privacy/hide/"):
        pages = {one.plain(one.client(one.child).get(f"/patients/{one.chart.id}/{page}").text) for one in families}
        assert len(pages) == 2, page


def test_the_gate_tells_both_proxies_the_same_of_the_log_and_the_audience(families):
    def told(one):
        log = read_log(one.parent, one.chart.id, count=1)
        return log.total, log.older, log.whole, gate.read(one.parent, WhoSees(one.chart.id))

    assert told(families[0]) == told(families[1])


def test_the_log_of_all_this_replays(families, tmp_path, capsys):
    one = families[1]
    read_log(one.parent, one.chart.id), gate.read(one.child, WhoSees(one.chart.id))
    ward.preview(one.child, one.chart.id, f"user:{one.parent.id}"), ending_soon(user("privacy-officer"), days=90)
    redeem(
        code=renew_invitation(by=one.child, patient=one.chart.id, account=ward.account_of(one.parent)),
        username="maud",
        password="x",
    )
    end_proxy(by=one.child, patient=one.chart.id, account=ward.account_of(one.parent))
    call_command("audit", "export", str(tmp_path / "log"))
    capsys.readouterr()
    with pytest.raises(SystemExit):
        verify([str(tmp_path / "log"), "--key", str(signing.signer().key), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["problems"], report["replayed"] > 50) == ([], True)
