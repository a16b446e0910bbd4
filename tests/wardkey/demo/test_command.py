import re

from tests.installation import Installation, fetch, free_port, wait_for


def printed_sign_ins(installation):
    wait_for(lambda: "To run other commands" in installation.log.read_text())
    return {user: (password, role) for user, password, role in SIGN_IN.findall(installation.log.read_text())}


SIGN_IN = re.compile(r"^  (\w+) +([0-9a-f-]{27})  (\S+)", re.MULTILINE)


def empty_trays():
    from ehr import gate
    from ehr.care import duplicates, team
    from policies.actors import Actor
    from policies.models import Account

    users = {one.username: Actor(one.id, "test") for one in Account.objects.all()}
    desks = {"encounters": "nurse", "declined": "doctor", "prescriptions": "pharmacist"}
    desks |= {"unbilled": "billing", "claims": "insurer"}
    trays = {queue: gate.read_queue(users[user], queue).total for queue, user in desks.items()}
    trays |= {"new": team.unassigned(users["reception"]), "reported": duplicates.awaiting_officer(users["reception"])}
    return [name for name, waiting in trays.items() if not waiting]


def test_the_demo_serves_every_role_from_a_home_of_its_own_and_leaves_the_real_one_alone(installation, tmp_path):
    from policies.engine import default_policy

    with installation.serve("demo", "--patients", "6") as url:
        sign_ins = printed_sign_ins(installation)
        assert b"Synthetic demo data" in fetch(f"{url}/sign-in/")[1]
        again = installation.run("demo", "--port", free_port(), check=False)
        assert "running already" in again.stderr

    assert {role for _, role in sign_ins.values()} == default_policy().roles.keys() - {"operator"}
    assert installation.json("user", "list") == {"users": []}

    demo = Installation(tmp_path / "unused")
    demo.env["WARDKEY_HOME"] = str(installation.home / "demo")
    assert demo.call(empty_trays) == []
    demo.run("audit", "export", tmp_path / "log")
    key = demo.run("audit", "key").stdout.strip()
    demo.python("-c", "from wardkey.verifier.cli import main; main()", tmp_path / "log", "--key", key)
    demo.remove()


def test_the_demo_takes_no_folder_that_is_not_its_own(installation):
    (installation.home / "demo").mkdir()
    (installation.home / "demo" / "thesis.txt").write_text("the only copy")
    done = installation.run("demo", "--port", free_port(), "--reset", check=False)
    assert done.returncode == 1
    assert "something other than a demo" in done.stderr
    assert (installation.home / "demo" / "thesis.txt").exists()
