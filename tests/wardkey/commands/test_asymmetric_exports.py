"""A partner pulls an export over HTTP, some of it leaks, and the dispute is run by its commands."""

import io
import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from wsgiref.simple_server import make_server

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.management import CommandError, call_command
from django.core.signals import request_finished, request_started
from django.db import close_old_connections
from fhir.resources.R4B import get_fhir_model_class
from joserfc.jwk import ECKey
from msgspec.structs import replace

from audit import sequencer
from ehr.administration import partners
from ehr.disclosure import transfers
from ehr.fhir.codec import decode, encode
from ehr.fhir.types import CHART_TYPES
from ehr.metadata.labels import CATEGORIES
from ehr.models import Transfer
from policies.actors import Actor, operator
from policies.oauth import clients
from policies.oauth.client_keys import usable_keys
from policies.wards.relationships import relate
from privacy.watermarks.transcripts import Offer, Receipt, read
from privacy.watermarks.variants import tags_in
from tests import ward
from tests.marks import without_references
from tests.ward import PARTNER, admit, observation
from tests.wardkey.api.calling import Api, all_of, api, issue
from tests.wardkey.api.exporting import download, exported, work
from wardkey.api.bulk import views
from wardkey.partner import tagging

pytestmark = pytest.mark.django_db


def wardkey(*arguments):
    call_command(*map(str, arguments), stdout=(out := io.StringIO()), stderr=io.StringIO())
    return out.getvalue()


@contextmanager
def database_kept():
    """Django would close the connection, and the test's transaction with it, around each request."""
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    try:
        yield
    finally:
        for signal in (request_started, request_finished):
            signal.connect(close_old_connections)


@dataclass
class Partner:
    id: str
    key: ECKey
    chart: object

    def pull(self):
        """The server runs in this thread, which has the test's database, and the command in another."""
        with ThreadPoolExecutor() as pool, make_server("127.0.0.1", 0, WSGIHandler()) as server, database_kept():
            server.timeout, url = 0.02, f"http://127.0.0.1:{server.server_port}/fhir"
            options = "--client", self.id, "--private-key", "private.pem", "--out", "copy"
            pulling = pool.submit(wardkey, "partner", "pull", url, *options)
            while not pulling.done():
                server.handle_request()
                work()
        pulling.result()
        return [
            line
            for file in sorted(Path("copy").iterdir())
            if file.stem != "OperationOutcome"
            for line in file.read_text().splitlines()
        ]


@pytest.fixture
def partner(tmp_path, monkeypatch, settings):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    settings.ALLOWED_HOSTS = ["127.0.0.1", "testserver"]
    key, chart = ECKey.generate_key("P-384"), admit(*(observation(f"o{number}", number) for number in range(200)))
    Path("private.pem").write_bytes(key.as_pem(private=True))
    Path("public.pem").write_bytes(key.as_pem(private=False))
    client = partners.register(
        by=operator(), name="Nightly", role="partner", organisation=PARTNER,
        terms=clients.Terms(["TREAT"], ["system/*.rs"]), keys=usable_keys(json.dumps(key.as_dict(private=False))),
    )  # fmt: skip
    relate(by=operator(), account=client.account, patients=[chart.id])
    return Partner(client.pk, key, chart)


def dispute(lines):
    Path("leak").write_text("\n".join(lines))
    key = wardkey("audit", "key").strip()
    Path("claim").write_text(wardkey("dispute", "claim", "leak"))
    own = "--receipt", "copy.receipt", "--private-key", "private.pem"
    Path("opening").write_text(wardkey("dispute", "open", "claim", *own, "--key", key))
    wardkey("audit", "export", "log")
    trusted = "--log", "log", "--key", key, "--recipient-key", "public.pem"
    return json.loads(wardkey("dispute", "judge", "claim", "opening", *trusted, "--json"))


def traced():
    [match] = json.loads(wardkey("trace", "leak", "--json"))["matches"]
    return match["recipient"], match["strength"], match["transfers"][0]["standing"]


def test_thirty_leaked_resources_implicate_the_recipient(partner):
    copy = partner.pull()
    Path("leak").write_text("\n".join(copy[:19]))
    with pytest.raises(CommandError, match="shows 19"):
        wardkey("dispute", "claim", "leak")
    verdict = dispute(random.Random(6).sample(copy, 30))
    assert (verdict["implicates"], verdict["mismatches"]) == ("recipient", 0)
    assert traced() == (PARTNER, "lead", "claimed")
    assert "implicates the recipient" in wardkey("dispute", "settle", "claim", "opening")
    assert traced() == (PARTNER, "proof", "recipient")

    Path("leak").write_text("\n".join(copy))
    assert wardkey("dispute", "claim", "leak") == Path("claim").read_text()
    Path("log").write_text(
        "".join(line for line in Path("log").read_text().splitlines(True) if "sign-transfer" not in line)
    )
    trusted = "--log", "log", "--key", wardkey("audit", "key").strip(), "--recipient-key", "public.pem"
    with pytest.raises(CommandError, match="the log"):
        wardkey("dispute", "judge", "claim", "opening", *trusted)


def hospital_sends(monkeypatch, *lines):
    """In place of the file of Observations."""
    honest = views.fetch_file

    def fetch_file(by, export, file, name):
        return iter([one + b"\n" for one in lines]) if name == "Observation" else honest(by, export, file, name)

    monkeypatch.setattr(views, "fetch_file", fetch_file)


def test_a_hospital_that_varies_ids_and_watches_the_reads_loses_the_dispute(partner, monkeypatch):
    """It gives each position an id for either bit, and takes the one that the partner then reads for the bit."""
    ids = [(f"zero-{position}", f"one-{position}") for position in range(40)]
    hospital_sends(monkeypatch, *(encode({"resourceType": "Observation", "id": id_}) for pair in ids for id_ in pair))
    read_later = {decode(line)["id"] for line in partner.pull()}
    assert read_later >= {id_ for pair in ids for id_ in pair}
    both = Transfer.objects.get().variants
    verdict = dispute(str(both[position][one in read_later].tag(position)) for position, (_, one) in enumerate(ids))
    assert (verdict["implicates"], verdict["mismatches"] > 0) == ("hospital", True)
    wardkey("dispute", "settle", "claim", "opening")
    assert traced() == (PARTNER, "lead", "hospital")


def test_a_hospital_cannot_cite_a_tag_to_see_whether_the_partner_follows_it(partner):
    held = set(tags_in(" ".join(partner.pull())))
    both = Transfer.objects.get().variants
    assert held.isdisjoint(variant.tag(number) for number in range(len(held)) for variant in both[number % 128])


@pytest.mark.parametrize(
    "line",
    [
        b'[0,"c2VhbGVk","dmFyaWFudHM="]',
        b'{"resourceType":"Patient"}',
        b'{"resourceType":"Observation","identifier":{},"meta":[]}',
        b"Wardkey could not finish this file.",
    ],
)
def test_a_line_that_is_not_one_resource_of_its_file_leaves_no_copy(partner, monkeypatch, line):
    hospital_sends(monkeypatch, line)
    with pytest.raises(CommandError, match="Observation"):
        partner.pull()
    assert not Path("copy").exists()


def test_an_offer_of_the_old_format_is_not_signed(partner, monkeypatch):
    honest = transfers.offer_for
    monkeypatch.setattr(transfers, "offer_for", lambda export: replace(honest(export), format=1))
    with pytest.raises(CommandError, match="could frame you"):
        partner.pull()
    assert (Transfer.objects.count(), Path("copy.receipt").exists()) == (0, False)


def test_a_pulled_copy_is_the_plain_export_with_one_tag_on_each_resource(partner):
    colleague = api("partner")
    plain = {one["id"]: without_references(one) for one in download(colleague, exported(colleague))}
    copy = [decode(line) for line in partner.pull()]
    numbers = sorted(tag.number for tag in tags_in(" ".join(one["identifier"].pop()["value"] for one in copy)))
    assert numbers == [*range(numbers[0], numbers[0] + 201)]
    assert {one["id"]: {k: v for k, v in without_references(one).items() if v != []} for one in copy} == plain


def test_a_pulled_copy_holds_the_file_of_each_document(partner):
    document = ward.note("d", content=[{"attachment": {"url": "Binary/b"}}])
    partner.chart.add(document, ward.resource("Binary", "b", **ward.attachment("Seen.")))
    ward.consent(partner.chart, "permit", categories=CATEGORIES)
    partner.pull()
    file = Path("copy/Binary.ndjson").read_text()
    assert (decode(file)["data"], len([*tags_in(file)])) == (ward.attachment("Seen.")["data"], 1)


def test_each_claim_is_counted_and_a_second_needs_another_position(partner):
    assert dispute(partner.pull()[:20])["claims"] == 1
    shutil.rmtree("copy")
    Path("copy.receipt").unlink()
    copy = partner.pull()
    with pytest.raises(CommandError, match="shows 20 of the recipient's bits, and a claim needs 21"):
        dispute(copy[:20])
    verdict = dispute(copy[:21])
    assert (verdict["implicates"], verdict["claims"]) == ("recipient", 2)


def test_a_claim_is_settled_after_a_restore_has_lost_it_and_changed_the_logs_key(partner, settings, tmp_path):
    settings.WARDKEY_KEYS = shutil.copytree(settings.WARDKEY_KEYS, tmp_path / "keys")
    settings.WARDKEY_HOME = tmp_path
    dispute(partner.pull()[:30])
    old = wardkey("audit", "key").strip()
    Transfer.objects.update(claim="")
    sequencer.restart()
    with pytest.raises(CommandError, match="a restore has lost"):
        wardkey("dispute", "claim", "leak")
    assert "implicates the recipient" in wardkey("dispute", "settle", "claim", "opening")
    assert traced() == (PARTNER, "proof", "recipient")
    wardkey("audit", "export", "later-log")
    trusted = "--log", "later-log", "--recipient-key", "public.pem", "--key", wardkey("audit", "key").strip()
    with pytest.raises(CommandError, match="another key"):
        wardkey("dispute", "judge", "claim", "opening", *trusted)
    assert "implicates the recipient" in wardkey("dispute", "judge", "claim", "opening", *trusted, "--key", old)


def test_a_partner_of_whom_it_is_required_gets_no_file_before_its_one_transcript(partner):
    caller = Api(Actor(partner.id, "test"))
    manifest = exported(caller)
    file, url = manifest["output"][0]["url"], manifest["status"].replace("-status", "-transfer")
    wardkey("partner", "require", PARTNER.upper())
    assert "oblivious" in issue(caller.get(file), 403)["diagnostics"]
    wardkey("partner", "require", PARTNER, "--off")
    assert len(download(caller, manifest)) == 201

    wardkey("partner", "require", PARTNER)
    offer, other = read(caller.get(url).content, Offer), api("partner", partner.chart, org="Elsewhere")
    first, second = (Receipt.choose(offer, partner.key).transcript for _ in range(2))
    by_another = Receipt.choose(offer, ECKey.generate_key("P-384")).transcript
    for_another = Receipt.choose(transfers.offer_for("another"), partner.key).transcript
    sent = ["é.{.", by_another, for_another, first, first, second]
    answers = [caller.post(url, one, content_type="application/jose").status_code for one in sent]
    assert answers == [400, 400, 400, 204, 204, 409]
    assert len(download(caller, manifest)) == 201
    assert all_of(other.get(url)) == all_of(other.get(f"$export-transfer/{'0' * 32}"))


def test_the_token_goes_to_no_plain_address(partner):
    with pytest.raises(CommandError, match="https"):
        wardkey(
            "partner", "pull", "ftp://127.0.0.1/fhir", "--client", "c", "--private-key", "private.pem", "--out", "o"
        )


def test_a_tag_goes_in_identifier_wherever_fhir_has_a_list_of_them():
    fields = {name: get_fhir_model_class(name).model_fields.get("identifier") for name in CHART_TYPES}
    assert {name for name, field in fields.items() if field and "List" in str(field.annotation)} == tagging.IDENTIFIED
