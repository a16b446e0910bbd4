"""Makes the files in `0.2.0/`. It runs only against commit 91edee9, and is kept to show how they were made.

    PYTHONPATH=CHECKOUT_OF_91edee9 python make_0_2_0.py NEW_FOLDER

Each stage runs in a process of its own. The clock is set back, so that whatever expires has long expired.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import django
from make_0_1_0 import APP_KEY, PASSWORD, compress, freeze_home, move_clock, note, read_back, wardkey

BEGINS = datetime(2025, 6, 2, 9, tzinfo=UTC)


def main(out):
    out.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        env = {"PYTHONPATH": os.environ["PYTHONPATH"], "WARDKEY_HOME": str(home), "LOGNAME": "synthetic"}
        subprocess.run([sys.executable, __file__, out, "live", "0"], env=env, cwd=out, check=True)
        shutil.rmtree(home / "run")  # locks and rate counters, which any process makes again
        freeze_home(home, out / "home")
        # Reading is logged, so it comes after the freeze.
        subprocess.run([sys.executable, __file__, out, "read_home", "60"], env=env, cwd=out, check=True)
    for path in [*out.glob("*.log"), *out.glob("*.ndjson"), *out.glob("records-*.json")]:
        compress(path, path.with_name(f"{path.name}.gz"))
        path.unlink()


def live():
    from policies.actors import operator
    from tests import ward
    from wardkey.backup.making import back_up

    wardkey("init", "--name", "Synthetic General Hospital")
    charts = admit_patients()
    users = open_accounts(charts)
    ward.consent(charts["ordinary"], "permit", users["partner"], categories=("HIV",))
    do_research(charts, users)
    leave_things_open(users)
    back_up(by=operator(), path=Path("backup.wardkey"), progress=lambda *_: None)  # the command logs a whole path
    wardkey("audit", "export", "export.log")
    Path("checkpoint.txt").write_text(wardkey("audit", "checkpoint"))
    note(
        ended=time.time_ns() // 10**6,
        log_key=wardkey("audit", "key").strip(),
        password=PASSWORD,
        app_key=APP_KEY,
        accounts={name: actor.id for name, actor in users.items()},
        patients={name: chart.id for name, chart in charts.items()},
        records={name: chart.ids for name, chart in charts.items()},
        ordinary_source=charts["ordinary"].source,
    )


def admit_patients():
    from ehr.intake.importer import import_records

    from policies.actors import operator
    from tests import ward as w
    from tests.mlops.research import swab

    osei = w.resource("Practitioner", "osei", name=[{"family": "Osei", "given": ["Amara"]}])
    import_records(operator(), [osei])
    in_visit = {"encounter": w.ref("Encounter/visit")}
    records = {
        "ordinary": [
            *(w.encounter("visit"), w.condition("asthma", **in_visit), w.condition("hiv", w.HIV), w.allergy("allergy")),
            *(w.note("note", "Breathing well. Café ✓"), w.claim("claim", visit="visit"), w.coverage("coverage")),
            w.observation("weight", Decimal("72.50"), performer=[w.ref("Practitioner/osei")], **in_visit),
        ],
        "referred": [w.condition("depression", w.DEPRESSION), w.prescription("inhaler")],
        "studied": [swab("swab")],
    }
    charts = {
        name: w.admit(*own, family=f"Synthetic-{name}", ssn=f"999-41-72{number:02}")
        for number, (name, own) in enumerate(records.items())
    }
    charts["ordinary"].add(w.observation("weight", Decimal("73.10"), **in_visit))
    return charts


def open_accounts(charts):
    from policies import factors
    from tests import ward
    from tests.hospital import app_code

    users = {role: ward.user(role, username=role) for role in ("insurer", "researcher", "admin")}
    users["doctor"] = ward.user("doctor", *charts.values(), username="doctor", password=PASSWORD)
    users["partner"] = ward.user("partner", charts["ordinary"], charts["referred"], username="partner")
    users["patient-ordinary"] = ward.user("patient", charts["ordinary"], username="patient-ordinary", password=PASSWORD)
    factors.enrol(by=users["doctor"], secret=APP_KEY, code=app_code(APP_KEY))
    return users


def do_research(charts, users):
    """The release leaves a summary of the chart."""
    from tests.mlops import research

    research.agree(charts["studied"])
    research.set_budget()
    note(counted=research.exact(users["researcher"], "covid-surveillance", by=("sex", "covid")))


def leave_things_open(users):
    """An approved invitation, a token, and a partner's bulk export that is packed and has not been fetched."""
    from policies.tokens import issue_token
    from tests.wardkey.api.test_bulk import kick_off, work

    from ehr import staffing
    from policies.actors import operator
    from tests import ward
    from tests.approving import approve_all
    from tests.wardkey.api.calling import Api

    invited = staffing.invite(by=users["admin"], name="A Locum", role="doctor")
    approve_all()
    token = issue_token(by=operator(), account=ward.account_of(users["partner"]))
    status = kick_off(Api(users["partner"], token))
    work()
    note(invitation=invited.code, token=token, export=status)


def read_home():
    from tests.wardkey.api.calling import Api

    manifest = json.loads(Path("manifest.json").read_text())
    partner = Api(None, manifest["token"])
    files = partner.get(manifest["export"]).body["output"]
    Path("bulk.ndjson").write_bytes(b"".join(partner.client.get(file["url"]).getvalue() for file in files))
    read_back("records-in-home.json")


if __name__ == "__main__" and len(sys.argv) == 2:
    main(Path(sys.argv[1]).resolve())
elif __name__ == "__main__":
    move_clock(BEGINS.timestamp() + int(sys.argv[3]) - time.time())
    os.environ |= {"DJANGO_SETTINGS_MODULE": "wardkey.settings", "WARDKEY_HOSTS": "testserver,127.0.0.1"}
    django.setup()
    globals()[sys.argv[2]]()
