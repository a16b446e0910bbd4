"""A restore with a newer export of the log keeps what officers have answered, and what still waits for them."""

import shutil

from ehr.administration import approvals, partners, staffing
from ehr.models import Review
from ehr.oversight.erasure.requests import ask_erasure, withdraw_erasure
from policies.models import Account, Client
from policies.oauth.clients import Terms
from tests import partner, ward
from tests.approving import approve_all
from tests.installation import Installation
from tests.wardkey.backup.operating import problems_in_the_log, wardkey


def answer_after_a_backup(folder):
    admin, officer = ward.user("admin"), ward.user("privacy-officer")
    client = partner.register(partner.pem(partner.new_key()), "Riverside", scopes="system/Patient.rs")
    staffing.invite(by=admin, name="Declined", role="doctor")
    charts = [ward.admit(), ward.admit()]
    first, second = (ward.user("patient", chart) for chart in charts)
    ask_erasure(by=first, patient=charts[0].id)
    wardkey("backup", f"{folder}/backup")
    approvals.answer(by=officer, requests=[approvals.waiting(by=officer, to_approve=True)[0].id], how="decline")
    partners.set_terms(by=admin, client=client, terms=Terms(["TREAT"], ["system/Condition.rs"]))
    approve_all()
    staffing.invite(by=admin, name="Waiting", role="nurse")
    withdraw_erasure(by=first, patient=charts[0].id)
    ask_erasure(by=second, patient=charts[1].id)
    wardkey("audit", "export", f"{folder}/export")
    return charts[1].id


def restore_and_approve(folder):
    said = wardkey("restore", f"{folder}/backup", "--log", f"{folder}/export")
    assert not said.startswith("failed"), said
    approve_all()
    hired = [one.display_name for one in Account.objects.filter(role__in=["doctor", "nurse"])]
    erasures = [one.owner for one in Review.objects.filter(kind="erasure", closed=None)]
    return [hired, erasures, Client.objects.get().scopes, problems_in_the_log(folder)]


def test_a_restore_keeps_the_approval_the_refusal_and_the_open_request_since_the_backup(tmp_path):
    source, spare = Installation(tmp_path / "source"), Installation(tmp_path / "spare")
    try:
        source.run("init")
        leaving = source.call(answer_after_a_backup, str(tmp_path))
        shutil.copytree(source.home / "keys", spare.home / "keys")
        assert spare.call(restore_and_approve, str(tmp_path)) == [["Waiting"], [leaving], "system/Condition.rs", []]
    finally:
        source.remove()
        spare.remove()
