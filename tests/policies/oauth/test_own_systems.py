"""The hospital's own systems fetch tokens with a key, as partners do, and within the same approvals."""

import pytest
from django.test import Client

from ehr.administration import partners
from policies.accounts.users import AccountError
from policies.actors import operator
from policies.models import Account
from policies.oauth.client_keys import read_keys
from policies.oauth.clients import Terms, all_clients
from tests import stays, ward
from tests.approving import approve_all
from tests.partner import Partner, new_key, pem
from tests.wardkey.backup.operating import wardkey, wardkey_json

pytestmark = pytest.mark.django_db


@pytest.fixture
def system(tmp_path):
    def add(name, *options):
        program = Partner.__new__(Partner)
        program.key, file = new_key(), tmp_path / "public.pem"
        file.write_text(pem(program.key))
        program.id = wardkey_json("client", "add", name, "--key", file, *options)["client_id"]
        return program

    return add


def status(program, path, method="GET", body="", **asked):
    headers = {"Authorization": f"Bearer {program.ask(**asked).json()['access_token']}"}
    return Client().generic(method, path, body, "application/fhir+json", headers=headers).status_code


def test_a_command_takes_a_client_by_its_name_or_by_its_id(system):
    charts = ward.admit(), ward.admit()
    clinic = system("riverside", "--role", "partner", "--org", "Riverside Clinic")
    for name, chart in zip(("riverside", clinic.id), charts, strict=True):
        assert "relationship of riverside with 1 patient" in wardkey("relate", name, chart.id)
        assert status(clinic, f"/fhir/Patient/{chart.id}") == 200
    assert "revoked" in wardkey("client", "revoke", clinic.id)


def test_a_service_account_gets_a_key_keeps_its_patients_and_loses_its_tokens_with_the_key(system):
    chart, other = ward.admit(), ward.admit()
    ward.user("nurse", chart, username="monitor", service=True)
    monitor = system("monitor", "--scope", "system/Patient.rs")
    assert [status(monitor, f"/fhir/Patient/{one.id}") for one in (chart, other)] == [200, 404]
    assert status(monitor, f"/fhir/Condition?patient={chart.id}") == 403
    glass = '{"resourceType": "Parameters", "parameter": [{"name": "reason", "valueString": "Collapsed in the hall"}]}'
    assert status(monitor, f"/fhir/Patient/{other.id}/$break-glass", "POST", glass) == 403
    token = monitor.ask().json()["access_token"]
    wardkey("client", "revoke", "monitor")
    assert Client().get("/fhir/Patient", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert (monitor.ask().json()["error"], stays.replay_problems()) == ("invalid_client", "")


def test_each_api_needs_its_own_scope(system):
    paths = "/fhir/Practitioner", "/scim/v2/Users", "/api/research/datasets"
    governance = system("governance", "--role", "admin", "--scope", "scim")
    warehouse = system("warehouse", "--role", "researcher", "--scope", "research")
    desk = system("desk", "--role", "reception", "--scope", "system/*.cruds")
    assert [[status(one, path) for path in paths] for one in (desk, governance, warehouse)] == [
        [200, 401, 401], [401, 200, 401], [401, 401, 200],
    ]  # fmt: skip
    assert desk.ask(scope="scim").json()["error"] == "invalid_scope"
    assert governance.ask(scope="system/*.rs").json()["error"] == "invalid_scope"


def test_an_administrators_registration_waits_for_an_officer():
    keys, terms = read_keys(pem(new_key())), Terms(["TREAT"], ["system/*.rs"])
    admin = ward.user("admin")
    assert (
        partners.register(by=admin, name="Analyser", role="laboratory", organisation="", terms=terms, keys=keys) is None
    )
    assert all_clients(by=admin) == []
    approve_all()
    assert [(one.account.display_name, one.internal) for one in all_clients(by=admin)] == [("Analyser", True)]
    with pytest.raises(AccountError, match="own systems"):
        partners.register(
            by=operator(), name="Link", role="partner", organisation="Riverside", keys=keys,
            terms=terms._replace(scopes=["scim"]),
        )  # fmt: skip


def test_only_the_operator_sees_a_program_that_may_admit_and_a_person_gets_no_key(system, tmp_path):
    adt = system("adt", "--role", "feed:admitting", "--scope", "system/*.cu")
    assert adt.ask().status_code == 200 and all_clients(by=ward.user("admin")) == []
    ward.user("doctor", username="ada")
    key, accounts = ("--key", tmp_path / "public.pem"), Account.objects.count()
    assert "a person's account" in wardkey("client", "add", "ada", *key)
    assert "not a scope" in wardkey("client", "add", "new", "--role", "nurse", "--scope", "all", *key)
    assert "only a program" in wardkey("user", "add", "new", "--role", "feed:admitting")
    assert Account.objects.count() == accounts
