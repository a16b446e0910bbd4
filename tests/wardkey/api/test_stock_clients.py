"""Clients that know nothing of Wardkey, against a served hospital, and the answers against FHIR's models."""

import pytest
from fhir.resources.R4B.bundle import Bundle
from fhirclient.models.observation import Observation
from fhirclient.models.patient import Patient
from fhirclient.server import FHIRServer
from fhirpy import SyncFHIRClient

from ehr.fhir.codec import decode
from tests.hospital import seed
from tests.installation import Installation, fetch


def seed_with_tokens():
    from policies.actors import operator
    from policies.models import Account
    from policies.tokens import issue_token

    patient, accounts = seed()["patients"]["showcase"], Account.objects.exclude(role="operator")
    return patient, {account.username: issue_token(by=operator(), account=account) for account in accounts}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The base URL, the showcase patient's id, and each user's token."""
    installation = Installation(tmp_path_factory.mktemp("api") / "home")
    try:
        installation.run("init")
        patient, tokens = installation.call(seed_with_tokens)
        with installation.serve("serve", "--web-processes", "1") as url:
            yield f"{url}/fhir", patient, tokens
    finally:
        installation.remove()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_fhirclient_reads_searches_and_pages(served):
    base, patient, tokens = served
    server = FHIRServer(None, base)
    assert server.capabilityStatement.fhirVersion == "4.0.1"
    server.session.headers["Authorization"] = f"Bearer {tokens['partner']}"
    assert Patient.read(patient, server).name[0].family == "Márquez"
    search = Observation.where({"patient": patient, "category": "vital-signs", "_count": "7"})
    pages = list(search.perform_iter(server))
    found = [one.resource for page in pages for one in page.entry if one.search.mode == "match"]
    assert len({one.id for one in found}) == pages[0].total > 7
    assert found[0].subject.resolved(Patient).id == Patient.read(patient, server).id != patient


def test_fhirpy_searches_pages_counts_creates_and_updates(served):
    base, patient, tokens = served
    client = SyncFHIRClient(base, authorization=f"Bearer {tokens['doctor']}")
    assert client.resources("Patient").search(name="Márquez").first()["id"] == patient
    search = client.resources("Observation").search(patient=patient, date__ge="2000-01-01").sort("-date").limit(25)
    days = [one["effectiveDateTime"][:10] for one in search.fetch_all()]
    assert (len(days), days) == (search.count(), sorted(days, reverse=True))
    assert len(days) > 25
    pain = client.resource(
        "Observation", status="final", code={"text": "Pain"}, subject=client.reference("Patient", patient)
    )
    pain.save()
    pain["status"] = "amended"
    pain.save()
    assert pain["meta"]["versionId"] == "2"


@pytest.mark.parametrize("user", ["doctor", "partner", "insurer", "billing", "pharmacist", "reception", "patient"])
def test_a_redacted_chart_is_valid_fhir(served, user):
    base, patient, tokens = served
    for path in (f"Patient/{patient}/$everything", f"Patient/{patient}/_history"):
        status, body = fetch(f"{base}/{path}", tokens[user])
        assert (status, Bundle.model_validate(decode(body)).total > 0) == (200, True)
