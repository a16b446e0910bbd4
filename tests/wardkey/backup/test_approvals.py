"""A restore with a newer export of the log keeps what officers have answered, and what still waits for them."""

import shutil

from ehr import approvals, partners, staffing
from policies.clients import Terms
from policies.models import Account, Client
from tests import partner, ward
from tests.approving import approve_all
from tests.installation import Installation
from tests.wardkey.backup.operating import problems_in_the_log, wardkey


def answer_after_a_backup(folder):
    admin, officer = ward.user("admin"), ward.user("privacy-officer")
    client = partner.register(partner.pem(partner.new_key()), "Riverside", scopes="system/Patient.rs")
    staffing.invite(by=admin, name="Declined", role="doctor")
    wardkey("backup", f"{folder}/backup")
    approvals.answer(by=officer, requests=[approvals.waiting(by=officer, to_approve=True)[0].id], how="decline")
    partners.set_terms(by=admin, client=client, terms=Terms(["TREAT"], ["system/Condition.rs"]))
    approve_all()
    staffing.invite(by=admin, name="Waiting", role="nurse")
    wardkey("audit", "export", f"{folder}/export")


def restore_and_approve(folder):
    said = wardkey("restore", f"{folder}/backup", "--log", f"{folder}/export")
    assert not said.startswith("failed"), said
    approve_all()
    hired = [one.display_name for one in Account.objects.filter(role__in=["doctor", "nurse"])]
    return [hired, Client.objects.get().scopes, problems_in_the_log(folder)]


def test_a_restore_keeps_the_approval_the_refusal_and_the_open_request_since_the_backup(tmp_path):
    source, spare = Installation(tmp_path / "source"), Installation(tmp_path / "spare")
    try:
        source.run("init")
        source.call(answer_after_a_backup, str(tmp_path))
        shutil.copytree(source.home / "keys", spare.home / "keys")
        assert spare.call(restore_and_approve, str(tmp_path)) == [["Waiting"], "system/Condition.rs", []]
    finally:
        source.remove()
        spare.remove()
