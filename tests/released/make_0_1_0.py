"""Makes the files in `0.1.0/`. It runs only against commit 05d0035, and is kept to show how they were made.

    PYTHONPATH=CHECKOUT_OF_05d0035 python make_0_1_0.py NEW_FOLDER

Each stage runs in a process and a home of its own. The clock is set back, so that whatever expires has long expired.
"""

import gzip
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from random import Random
from wsgiref.simple_server import make_server

import django
from django.utils import timezone

BEGINS = datetime(2025, 1, 6, 9, tzinfo=UTC)
TODAY, DAY = BEGINS.date(), 86_400
HL7 = "http://terminology.hl7.org/CodeSystem/"
PASSWORD, APP_KEY = "a throwaway synthetic passphrase", "THROWAWAYTHROWAWAYTHROWAWAY23456"
FIELDS = [
    {"name": "marker", "type": "number", "constraints": {"minimum": -4, "maximum": 4}},
    {"name": "age", "type": "integer", "constraints": {"minimum": 18, "maximum": 90}},
    {"name": "ward", "type": "string", "constraints": {"enum": ["east", "north", "west"]}},
    {"name": "ill", "type": "string", "constraints": {"enum": ["no", "yes"]}},
]


def main(out):
    out.mkdir()
    with tempfile.TemporaryDirectory() as scratch:

        def stage(function, name, hours):
            home = Path(scratch, name)
            env = {"PYTHONPATH": os.environ["PYTHONPATH"], "WARDKEY_HOME": str(home), "LOGNAME": "synthetic"}
            subprocess.run([sys.executable, __file__, out, function.__name__, str(hours)], env=env, cwd=out, check=True)
            return home

        freeze_home(stage(live, "home", 0), out / "home")
        stage(read_home, "home", 1)  # reading is logged, so it comes after the freeze
        shutil.copytree(Path(scratch, "home", "keys"), Path(scratch, "restored", "keys"))
        freeze_home(stage(restore, "restored", 2), out / "restored-home")
        stage(post_long_consents, "long", 0)
    for path in [*out.glob("*.log"), *out.glob("records-*.json")]:
        compress(path, path.with_name(f"{path.name}.gz"))
        path.unlink()


def freeze_home(home, target):
    shutil.copytree(home, target, ignore=shutil.ignore_patterns("*.sqlite3*"))
    with closing(sqlite3.connect(home / "wardkey.sqlite3")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    compress(home / "wardkey.sqlite3", target / "wardkey.sqlite3.gz")


def compress(source, target):
    target.write_bytes(gzip.compress(source.read_bytes(), mtime=0))


def move_clock(seconds):
    before, shift = time.time_ns, int(seconds * 10**9)
    time.time_ns = lambda: before() + shift
    time.time = lambda: time.time_ns() / 10**9
    timezone.now = lambda: datetime.fromtimestamp(time.time(), UTC)


@contextmanager
def clock_a_day_fast():
    move_clock(DAY)
    yield
    move_clock(-DAY)


def wardkey(*arguments):
    from django.core.management import call_command

    call_command(*map(str, arguments), stdout=(out := io.StringIO()))
    return out.getvalue()


def note(**entries):
    path = Path("manifest.json")
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | entries, indent=2) + "\n")


def fhir_consent(patient, provision, scope="patient-privacy"):
    return {
        "resourceType": "Consent",
        "status": "active",
        "scope": {"coding": [{"system": f"{HL7}consentscope", "code": scope}]},
        "category": [{"coding": [{"system": "http://loinc.org", "code": "59284-0"}]}],
        "patient": {"reference": f"Patient/{patient}"},
        "dateTime": "2024-06-01",
        "policyRule": {"coding": [{"system": f"{HL7}v3-ActCode", "code": "OPTIN"}]},
        "provision": provision,
    }


def post_consent(actor, consent):
    from tests.wardkey.api.calling import Api

    answer = Api(actor).post("Consent", consent)
    assert answer.status_code == 201, answer.body
    return answer.body["id"]


def live():
    from policies.actors import operator
    from wardkey.backup.making import back_up

    wardkey("init", "--name", "Synthetic General Hospital")
    charts = admit_patients()
    users = open_accounts(charts)
    consents = give_consents(charts, users)
    administer(charts, users)
    do_research(users)
    give_a_partner_copies(charts["ordinary"], users["partner"])
    wardkey("erase", "approve", charts["erased"].id, "--yes")
    wardkey("keys", "rotate")
    spare = Path("spare.wardkey")
    back_up(by=operator(), path=spare, progress=lambda *_: None)
    wardkey("keys", "retire", "--backup", spare, "--yes")
    spare.unlink()
    from tests import ward

    with clock_a_day_fast():
        assert ward.seen(users["doctor"], charts["fast-clock"])
        fast = ward.events(charts["fast-clock"])[-1].time
    back_up(by=operator(), path=Path("backup.wardkey"), progress=lambda *_: None)  # the command logs a whole path
    go_on_after_the_backup(charts, users, consents)
    wardkey("audit", "export", "export.log")
    Path("checkpoint.txt").write_text(wardkey("audit", "checkpoint"))
    note(
        ended=time.time_ns() // 10**6,
        fast_clock_event=fast,
        log_key=wardkey("audit", "key").strip(),
        password=PASSWORD,
        app_key=APP_KEY,
        accounts={name: actor.id for name, actor in users.items()},
        patients={name: chart.id for name, chart in charts.items()},
        records={name: chart.ids for name, chart in charts.items()},
        consents=consents,
    )


def admit_patients():
    from ehr.intake.importer import import_records

    from policies.actors import operator
    from tests import ward as w

    import_records(operator(), [w.resource("Practitioner", "osei", name=[{"family": "Osei", "given": ["Amara"]}])])
    nopat = {"security": [{"system": f"{HL7}v3-ActCode", "code": "NOPAT"}]}
    modifier = [{"url": "http://synthetic.example/do-not-give", "valueBoolean": True}]
    records = {
        "ordinary": [
            *(w.encounter("visit"), w.condition("asthma", encounter=w.ref("Encounter/visit")), w.allergy("allergy")),
            *(w.condition("hiv", w.HIV), w.note("note", "Breathing well. Café ✓"), w.prescription("inhaler")),
            *(w.claim("claim", visit="visit"), w.coverage("coverage"), w.observation("weight", Decimal("72.50"))),
            *(w.observation(f"series{number}", 60 + number) for number in range(40)),
        ],
        "mltraining": [w.observation("weight")],
        "nopat": [w.observation("held", 81, meta=nopat), w.observation("open")],
        "modifier": [w.prescription("modified", modifierExtension=modifier)],
        "fast-clock": [w.condition("asthma")],
        "linked": [w.condition("depression", w.DEPRESSION)],
        "duplicate": [w.allergy("allergy")],
        "erased": [w.condition("asthma")],
        "erased-later": [w.condition("asthma")],
    }
    charts = {
        name: w.admit(*own, family=f"Synthetic-{name}", ssn=f"999-41-72{number:02}")
        for number, (name, own) in enumerate(records.items())
    }
    charts["ordinary"].add(w.observation("weight", Decimal("73.10"))).add(w.observation("weight", Decimal("73.00")))
    return charts


def open_accounts(charts):
    from django.test import Client
    from ehr.rights.proxies import Terms, invite_proxy
    from policies.invitations import redeem

    from policies import factors
    from policies.actors import Actor
    from tests import ward
    from tests.hospital import app_code

    users = {"doctor": ward.user("doctor", *charts.values(), username="doctor", password=PASSWORD, name="Amara Osei")}
    for role in ("nurse", "reception", "pharmacist", "insurer", "privacy-officer", "researcher", "admin"):
        users[role] = ward.user(role, username=role)
    users["second-officer"] = ward.user("privacy-officer", username="second-officer")
    users["partner"] = ward.user("partner", charts["ordinary"], charts["nopat"], username="partner")
    for name in ("ordinary", "mltraining", "nopat", "fast-clock", "erased", "erased-later"):
        users[f"patient-{name}"] = ward.user("patient", charts[name], username=f"patient-{name}", password=PASSWORD)
    terms = Terms(until=TODAY + timedelta(365))
    invited = invite_proxy(by=users["patient-ordinary"], patient=charts["ordinary"].id, name="A Proxy", terms=terms)
    users["proxy"] = Actor(redeem(code=invited.code, username="proxy", password=PASSWORD).id, "test")
    factors.enrol(by=users["doctor"], secret=APP_KEY, code=app_code(APP_KEY))
    for password, status in (("not the password", 200), (PASSWORD, 302)):
        assert Client().post("/sign-in/", {"login": "patient-ordinary", "password": password}).status_code == status
    return users


def give_consents(charts, users):
    from ehr.erasure.requests import ask_erasure

    from tests import ward
    from tests.mlops import research

    refusal = {"type": "deny", "purpose": [{"system": f"{HL7}v3-ActReason", "code": "MLTRAINING"}]}
    refusing = charts["mltraining"]
    for name in ("erased", "erased-later"):
        ask_erasure(by=users[f"patient-{name}"], patient=charts[name].id)
    ward.withdraw(ward.consent(charts["ordinary"], "deny", users["doctor"]), users["privacy-officer"])
    return {
        "partner-sees-hiv": ward.consent(charts["ordinary"], "permit", users["partner"], categories=("HIV",)),
        "nurse-sees-no-psy": ward.consent(charts["linked"], "deny", users["nurse"], categories=("PSY",)),
        "ordinary-research": research.agree(charts["ordinary"], training=True),
        "mltraining-research": research.agree(refusing, training=True),
        "mltraining-deny": post_consent(users["patient-mltraining"], fhir_consent(refusing.id, refusal)),
    }


def administer(charts, users):
    """Staff, the policy, an emergency, a link, a hold and some refusals."""
    from ehr.care import duplicates
    from ehr.emergency import break_glass
    from ehr.erasure.requests import set_hold
    from msgspec.structs import replace
    from policies.invitations import redeem

    from ehr import reviews, staffing
    from ehr.models import Review
    from policies import versions
    from policies.actors import Actor, operator
    from policies.engine import default_policy
    from policies.ledger import Refused
    from tests import ward

    admin, officer, ordinary = users["admin"], users["privacy-officer"], charts["ordinary"]
    invited = staffing.invite(by=admin, name="A Locum", role="doctor")
    users["locum"] = Actor(redeem(code=invited.code, username="locum", password=PASSWORD).id, "test")
    users["promoted"] = ward.user("billing", username="promoted")
    staffing.set_role(by=admin, account=ward.account_of(users["promoted"]), role="nurse", organisation=None)
    longer = replace(default_policy(), emergency_minutes=default_policy().emergency_minutes + 30)
    versions.approve(by=users["second-officer"], code=versions.propose(by=officer, policy=longer, base=1))
    assert not ward.seen(users["locum"], ordinary)
    break_glass(by=users["locum"], patient=ordinary.id, reason="Collapsed in the corridor")
    for name in ("locum", "doctor", "pharmacist", "insurer", "partner", "proxy", "patient-ordinary"):
        assert ward.seen(users[name], ordinary), name
    reviews.close_review(by=officer, review=Review.objects.get(kind="emergency").id, finding="justified")
    linked, duplicate = charts["linked"].id, charts["duplicate"].id
    duplicates.ask_to_link(by=users["reception"], patient=linked, other=duplicate, reason="The same photo id")
    duplicates.decide(by=officer, review=Review.objects.get(kind="link").id, same=True)
    ward.consent(linked, "deny", users["partner"])
    set_hold(by=operator(), patient=charts["modifier"].id, held=True, reason="A synthetic lawsuit")
    with suppress(Refused):
        staffing.invite(by=users["nurse"], name="Not Allowed", role="doctor")


def do_research(users):
    from mlops.datasets.reader import read_table
    from mlops.datasets.rows import upload
    from mlops.datasets.schema import read_schema
    from mlops.modelling.model import Model
    from policies.actors import operator
    from privacy.dp.cost import EPSILON
    from tests.mlops import research, runs

    research.set_budget(epsilon="10", unreviewed="5")
    research.ask(users["researcher"], "medical-costs")
    random, lines = Random(0), ["marker,age,ward,ill"]
    for number in range(300):
        ward = random.choice(FIELDS[2]["constraints"]["enum"])
        ill = number % 2
        lines.append(f"{random.gauss(2 * ill - 1, 0.7):.2f},{random.randint(18, 90)},{ward},{('no', 'yes')[ill]}")
    (folder := Path("model")).mkdir()
    (folder / "schema.json").write_text(json.dumps({"fields": FIELDS}))
    (folder / "rows.csv").write_text("\n".join([*lines[:9], ",,,no", ""]))
    schema, table = read_schema((folder / "schema.json").read_bytes()), io.BytesIO("\n".join(lines).encode())
    upload(by=operator(), name="markers", schema=schema, file=table, basis="Synthetic", budget=10 * EPSILON)
    trained = runs.trained(rounds=5)
    (folder / "card.json").write_bytes(trained.package.card)
    (folder / "card.signature").write_bytes(trained.package.signature)
    (folder / "weights.safetensors").write_bytes(trained.package.weights)
    rows = read_table(io.BytesIO((folder / "rows.csv").read_bytes()), schema)[0].rows
    predictions = Model.load(trained.card.plan.recipe, trained.package.weights).predict(rows)
    note(model={"run": trained.id, "name": trained.name, "predictions": predictions.tolist()})


def give_a_partner_copies(chart, partner):
    from django.core.handlers.wsgi import WSGIHandler
    from joserfc.jwk import ECKey
    from policies.relationships import relate
    from tests.wardkey.api.test_bulk import work

    from policies.actors import operator
    from policies.models import Account
    from tests.partner import register
    from tests.wardkey.api.calling import Api

    (folder := Path("partner")).mkdir()
    (folder / "everything.json").write_bytes(Api(partner).get(f"Patient/{chart.id}/$everything").content)
    key, private = ECKey.generate_key("P-384"), folder / "throwaway-private.jwk"
    private.write_text(json.dumps(key.as_dict(private=True)))
    (folder / "public.pem").write_bytes(key.as_pem(private=False))
    client = register(key.as_pem(private=False).decode(), "Hillside Clinic")
    relate(by=operator(), account=Account.objects.get(id=client), patients=[chart.id])
    with ThreadPoolExecutor() as pool, make_server("127.0.0.1", 0, WSGIHandler()) as server:
        server.timeout, url = 0.02, f"http://127.0.0.1:{server.server_port}/fhir"
        options = "--client", client, "--private-key", private, "--out", folder / "asymmetric"
        pulling = pool.submit(wardkey, "partner", "pull", url, *options)
        while not pulling.done():
            server.handle_request()
            work()
    pulling.result()
    note(client=client)


def go_on_after_the_backup(charts, users, consents):
    """A restore gets the erasure and the withdrawal from the export, and loses every kind of write."""
    from ehr.intake.importer import import_records
    from policies.relationships import relate

    from ehr import gate
    from policies.actors import operator
    from tests import ward

    ordinary = charts["ordinary"]
    ordinary.add(ward.observation("weight", Decimal("74.20")), ward.observation("late"), ward.observation("retyped"))
    gate.correct_labels(users["doctor"], "Condition", ordinary["asthma"], ["PSY"])
    ward.withdraw(consents["partner-sees-hiv"], users["privacy-officer"])
    import_records(operator(), [ward.resource("Practitioner", "reyes", name=[{"family": "Reyes"}])])
    charts["admitted-later"] = ward.admit(ward.condition("asthma"), family="Synthetic-later", ssn="999-41-7299")
    relate(by=operator(), account=ward.account_of(users["doctor"]), patients=[charts["admitted-later"].id])
    wardkey("erase", "approve", charts["erased-later"].id, "--yes")
    note(ordinary_source=ordinary.source)


def read_back(path):
    """Every version of every record, as the gate gives it to these readers."""
    from ehr import gate
    from ehr.fhir.codec import encode
    from policies.actors import Actor

    manifest, found = json.loads(Path("manifest.json").read_text()), {}
    for reader in ("doctor", "patient-ordinary", "insurer", "partner"):
        actor, found[reader] = Actor(manifest["accounts"][reader], "test"), {}
        for patient in manifest["patients"].values():
            with suppress(gate.Refused):
                for latest in gate.read_chart(actor, patient).resources:
                    name, id_ = latest["resourceType"], latest["id"]
                    for version in range(1, int(latest["meta"]["versionId"]) + 1):
                        [resource] = gate.read_record(actor, name, id_, version).resources
                        found[reader][f"{id_}/{version}"] = resource
    Path(path).write_bytes(encode(found))


def read_home():
    read_back("records-in-home.json")


def restore():
    from tests import ward

    manifest = json.loads(Path("manifest.json").read_text())
    wardkey("restore", "backup.wardkey", "--log", "export.log")
    read_back("records-in-backup.json")
    ordinary = ward.Chart(
        manifest["patients"]["ordinary"], manifest["ordinary_source"], manifest["records"]["ordinary"]
    )
    ordinary.add(ward.observation("retyped", 75))
    wardkey("audit", "checkpoint")
    note(restored_log_key=wardkey("audit", "key").strip())


def post_long_consents():
    from tests import ward

    wardkey("init", "--name", "Synthetic General Hospital")
    days = [(date(2020, 1, 1) + timedelta(number)).isoformat() for number in range(4 * 99)]
    chart = ward.admit(*(ward.observation(day, effectiveDateTime=day) for day in days))
    patient, doctor = ward.user("patient", chart), ward.user("doctor", chart)
    for start in range(0, len(days), 99):
        denies = [{"type": "deny", "dataPeriod": {"start": day, "end": day}} for day in days[start : start + 99]]
        post_consent(patient, fhir_consent(chart.id, {"type": "permit", "provision": denies}))
    assert ward.seen(doctor, chart) == {"p"}
    wardkey("audit", "export", "long-consents.log")
    note(long_consents={"log_key": wardkey("audit", "key").strip(), "patient": chart.id, "doctor": doctor.id})


if __name__ == "__main__" and len(sys.argv) == 2:
    main(Path(sys.argv[1]).resolve())
elif __name__ == "__main__":
    move_clock(BEGINS.timestamp() + 3600 * int(sys.argv[3]) - time.time())
    os.environ |= {"DJANGO_SETTINGS_MODULE": "wardkey.settings", "WARDKEY_HOSTS": "testserver,127.0.0.1"}
    django.setup()
    globals()[sys.argv[2]]()
