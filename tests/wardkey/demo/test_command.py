import os
import re
import subprocess
import sys
from pathlib import Path

from ehr.workflows.queues.listing import WorkQueue
from tests.installation import ROOT, Installation, fetch, free_port, wait_for


def printed_sign_ins(installation):
    wait_for(lambda: "To run other commands" in installation.log.read_text())
    return {user: (password, role) for user, password, role in SIGN_IN.findall(installation.log.read_text())}


SIGN_IN = re.compile(r"^  (\w+) +([0-9a-f-]{27})  (\S+)", re.MULTILINE)


def empty_trays():
    from ehr import gate
    from ehr.workflows import duplicates, team
    from policies.actors import Actor
    from policies.models import Account

    users = {one.username: Actor(one.id, "test") for one in Account.objects.all()}
    desks = {"encounters": "nurse", "declined": "doctor", "prescriptions": "pharmacist"}
    desks |= {"unbilled": "billing", "claims": "insurer"}
    trays = {queue: gate.read(users[user], WorkQueue(queue)).total for queue, user in desks.items()}
    trays |= {"new": team.unassigned(users["reception"]), "reported": duplicates.awaiting_officer(users["reception"])}
    return [name for name, waiting in trays.items() if not waiting]


def take_the_tour(installation, url, folder):
    """Runs the commands of docs/tour.md, and checks what it says of each."""
    from wardkey.demo.synthetic import INSURERS

    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    own = {"PATH": path, "WARDKEY_HOME": str(installation.home / "demo"), "FHIR": f"{url}/fhir", "no_proxy": "*"}
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tour.md").read_text(), re.DOTALL)
    with_ssn, traced, released, verified, edited = (
        subprocess.check_output(["sh", "-ec", block], cwd=folder, env=installation.env | own, text=True)
        for block in blocks
    )
    assert (with_ssn, "Márquez" in (folder / "doctor.json").read_text()) == ("insurer.json\n", True)
    assert traced.startswith(INSURERS[0])
    assert "female" in released
    assert "each followed the rules then in force" in verified
    assert "The edit was caught." in edited


def test_the_demo_serves_every_role_from_a_home_of_its_own_and_leaves_the_real_one_alone(installation, tmp_path):
    from policies.engine import default_policy

    with installation.serve("demo", "--patients", "6") as url:
        sign_ins = printed_sign_ins(installation)
        assert b"Synthetic demo data" in fetch(f"{url}/sign-in/")[1]
        again = installation.run("demo", "--port", free_port(), check=False)
        assert "running already" in again.stderr
        take_the_tour(installation, url, tmp_path)

    assert {role for _, role in sign_ins.values()} == default_policy().roles.keys() - {"operator"}
    assert installation.json("user", "list") == {"users": []}

    demo = Installation(tmp_path / "unused")
    demo.env["WARDKEY_HOME"] = str(installation.home / "demo")
    assert demo.call(empty_trays) == []
    demo.remove()


def test_the_demo_takes_no_folder_that_is_not_its_own(installation):
    (installation.home / "demo").mkdir()
    (installation.home / "demo" / "thesis.txt").write_text("the only copy")
    done = installation.run("demo", "--port", free_port(), "--reset", check=False)
    assert done.returncode == 1
    assert "something other than a demo" in done.stderr
    assert (installation.home / "demo" / "thesis.txt").exists()
