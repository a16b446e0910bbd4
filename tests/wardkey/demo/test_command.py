"""Two demos run side by side from one WARDKEY_HOME. `old` was built 40 days ago, and `new` as it started."""

import json
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.installation import Installation, fetch, free_port, wait_for
from tests.manual import follow
from tests.wardkey.demo.running import demo_runner, in_its_home, printed_sign_ins

DAY = 86_400_000


def build_long_ago(adt_port):
    from django.utils.timezone import localtime

    from ehr.feeds.models import Feed
    from wardkey.demo import home
    from wardkey.demo.building.seeding import seed

    home.write_cast(seed(16, localtime() - timedelta(40), lambda *_: None))
    Feed.objects.filter(name="adt").update(port=adt_port)


def has_sent_a_round(demo):
    """Whether the feeds have sent an event of each kind since `demos` started it."""
    return json.loads((demo.home / "inpatients.json").read_text())["turn"] >= demo.first_turn + 6


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    real = demo_runner(tmp_path_factory.mktemp("demos") / "home")
    second = Installation.over(real.env)
    second.log = real.log.with_name("second.log")
    old = in_its_home(real)
    old.home.mkdir(parents=True)
    (old.home / ".wardkey-demo").touch()
    with ExitStack() as running:
        taken = running.enter_context(socket.create_server(("127.0.0.1", 0)))
        old.call(build_long_ago, taken.getsockname()[1])
        old.first_turn = json.loads((old.home / "inpatients.json").read_text())["turn"]
        old.url = running.enter_context(real.serve("demo"))
        url = running.enter_context(second.serve("demo", "--patients", "6"))
        new = in_its_home(real, f"demo-{urlsplit(url).port}")
        new.url, new.sign_ins = url, printed_sign_ins(second)
        yield SimpleNamespace(real=real, old=old, new=new, taken=taken)


def is_synthetic(patient):
    return "HTEST" in {tag["code"] for tag in patient["meta"].get("tag", ())}


def what_the_nurse_finds(since):
    from audit.models import Event
    from ehr import gate
    from ehr.feeds.models import Feed
    from ehr.workflows.wards.census import census, wards_on_duty
    from policies.actors import Actor
    from policies.models import Account

    nurse = Actor(Account.objects.get(username="nurse").id, "test")
    charts = Event.objects.filter(time__gt=since, act="write").values_list("chain", flat=True)
    clinician = Actor(Account.objects.get(username="doctor2").id, "test")
    written = [one for chart in set(charts) for one in gate.read(clinician, gate.Search(chart)).resources]
    recent = [one for one in written if one["meta"]["lastUpdated"] > time.strftime("%F", time.gmtime(since / 1000))]
    return {
        "patients": [census(by=nurse, ward=ward).total for ward in wards_on_duty(gate.permissions(nurse))],
        "errors": sum(Feed.objects.values_list("errors", flat=True)),
        "visits": [(one["status"], len(one["location"])) for one in recent if one["resourceType"] == "Encounter"],
        "synthetic": [is_synthetic(one) for one in written if one["resourceType"] == "Patient"],
        "types": sorted({one["resourceType"] for one in recent}),
    }


def test_a_demo_that_is_started_again_weeks_later_has_a_nurse_on_shift_and_live_feeds(demos):
    wait_for(lambda: has_sent_a_round(demos.old))
    found = demos.old.call(what_the_nurse_finds, int(time.time() * 1000) - DAY)

    [patients] = found["patients"]
    assert patients > 0
    assert found["errors"] == 0
    assert set(found["synthetic"]) == {True}
    assert {"finished", "in-progress"} == {status for status, _ in found["visits"]}
    assert max(wards for _, wards in found["visits"]) > 1
    assert {"DiagnosticReport", "Observation"} <= set(found["types"])
    demos.taken.setblocking(False)
    with pytest.raises(BlockingIOError):  # the program that has the feed's old port was sent nothing
        demos.taken.accept()


def patients_of_the_departments():
    from ehr import gate
    from policies.actors import Actor
    from policies.models import Account

    users = Account.objects.filter(username__in=["laboratory", "radiology"])
    return [len(gate.read(Actor(one.id, "test"), gate.Patients(gate.Criteria())).patients) for one in users]


def test_the_laboratory_and_radiology_have_work_after_the_first_orders_have_lapsed(demos):
    assert demos.old.call(patients_of_the_departments) == [1, 1]


def test_the_tours_commands_do_what_it_says(demos, tmp_path):
    from wardkey.demo.synthetic import INSURERS

    env = demos.new.env | {"FHIR": f"{demos.new.url}/fhir"}
    with_ssn, traced, released, verified, edited = follow("tour.md", tmp_path, env)

    assert (with_ssn, "Márquez" in (tmp_path / "doctor.json").read_text()) == ("insurer.json\n", True)
    assert traced.startswith(INSURERS[0])
    assert "female" in released
    assert "each followed the rules then in force" in verified
    assert "witness.larkhaven.example" in verified
    assert "goes back" not in verified
    assert "The edit was caught." in edited


def what_was_built():
    from audit.models import Event
    from ehr import gate
    from ehr.workflows import duplicates, team
    from ehr.workflows.queues.listing import WorkQueue
    from policies import clock
    from policies.actors import Actor
    from policies.models import Account, Spending

    users = {one.username: Actor(one.id, "test") for one in Account.objects.all()}
    desks = {"encounters": "nurse", "declined": "doctor", "prescriptions": "pharmacist"}
    desks |= {"unbilled": "billing", "claims": "insurer"}
    trays = {queue: gate.read(users[user], WorkQueue(queue)).total for queue, user in desks.items()}
    trays |= {"new": team.unassigned(users["reception"]), "reported": duplicates.awaiting_officer(users["reception"])}
    past = Event.objects.filter(time__lt=clock.now() - 2 * DAY)
    patients = gate.read(users["doctor"], gate.Patients(gate.Criteria())).patients
    return {
        "empty trays": [name for name, waiting in trays.items() if not waiting],
        "days": len({time // DAY for time in past.values_list("time", flat=True)}),
        "ahead": Event.objects.latest("time").time > clock.now(),
        "refusals": past.filter(outcome="deny").count(),
        "emergencies": past.filter(act="break-glass").count(),
        "releases": Spending.objects.filter(stage="released", by=users["researcher"].id).count(),
        "synthetic": {one["name"][0]["family"]: is_synthetic(one) for one in patients},
    }


def test_the_demo_has_every_role_with_work_to_do_and_a_month_behind_it(demos):
    from policies.engine import default_policy

    built = demos.new.call(what_was_built)

    assert {role for _, role in demos.new.sign_ins.values()} == default_policy().roles.keys() - {"operator"}
    assert built["empty trays"] == []
    assert (built["days"] >= 28, built["ahead"]) == (True, False)
    assert (built["refusals"] > 0, built["emergencies"], built["releases"]) == (True, 1, 1)
    assert built["synthetic"].keys() >= {"Márquez", "Abernathy"}  # one was imported, and one registered at the desk
    assert all(built["synthetic"].values())
    assert b"Synthetic demo data" in fetch(f"{demos.new.url}/sign-in/")[1]


def test_each_demo_keeps_to_a_home_of_its_own(demos):
    assert sorted(one.name for one in demos.real.home.iterdir()) == [demos.old.home.name, demos.new.home.name]
    assert "running already" in demos.old.run("demo", "--port", free_port(), "--reset", check=False).stderr


def backdate():
    from django.utils.timezone import localtime

    from wardkey.demo.building.backdating import backdated
    from wardkey.demo.home import DemoError

    try:
        with backdated(localtime() - timedelta(1)):
            return "backdated"
    except DemoError as error:
        return str(error)


def test_only_a_new_demo_can_be_given_a_past(demos, tmp_path):
    no_demo = Installation.over(demos.real.env | {"WARDKEY_HOME": str(tmp_path)})
    assert {one.call(backdate) for one in (demos.new, no_demo)} == {"only a new demo can be given a past"}


def family_of(process):
    children = subprocess.run(["pgrep", "-P", str(process)], capture_output=True, text=True).stdout.split()
    return [process, *(one for child in children for one in family_of(int(child)))]


def test_ctrl_c_leaves_nothing_running_and_the_other_demo_goes_on(demos):
    """It is the last to use `old`."""
    printed_sign_ins(demos.real)
    processes = family_of(demos.real.server.pid)
    demos.real.server.send_signal(signal.SIGINT)

    assert demos.real.server.wait(60) == 0
    assert len(processes) > 4
    states = ["ps", "-o", "stat=", "-p", ",".join(map(str, processes))]
    wait_for(lambda: all(one[:1] == b"Z" for one in subprocess.run(states, capture_output=True).stdout.split()))
    assert "Traceback" not in demos.real.log.read_text()
    assert fetch(f"{demos.new.url}/health")[0] == 200


def test_the_demo_takes_no_folder_that_is_not_its_own(installation):
    (installation.home / "demo").mkdir()
    (installation.home / "demo" / "thesis.txt").write_text("the only copy")
    done = installation.run("demo", "--port", free_port(), "--reset", check=False)
    assert done.returncode == 1
    assert "something other than a demo" in done.stderr
    assert (installation.home / "demo" / "thesis.txt").exists()
