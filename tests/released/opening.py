"""Steps that run inside an upgraded or restored installation's own process, through `Installation.call`."""

from contextlib import suppress

from django.test import Client

from ehr import gate
from ehr.fhir.codec import decode, encode
from policies.actors import Actor
from tests import ward
from tests.hospital import app_code
from tests.released.frozen import MANIFEST, unpacked
from tests.wardkey.backup.operating import wardkey

ACCOUNTS, PATIENTS, RECORDS = MANIFEST["accounts"], MANIFEST["patients"], MANIFEST["records"]
# Since 0.1.0 a NOPAT label travels with its record, which is then withheld from some readers.
_NOPAT = RECORDS["nopat"]["held"]


def actor(name):
    return Actor(ACCOUNTS[name], "test")


def records_that_differ(frozen, folder):
    """Each version of a record that a reader now gets otherwise than 0.1.0 gave it, or gets anew, or no longer gets."""
    differing = []
    for reader, then in decode(unpacked(frozen, folder).read_bytes()).items():
        now = dict(_versions(actor(reader)))
        assert then and now
        for place in sorted(then.keys() | now.keys()):
            before, after = then.get(place), now.get(place)
            if place.startswith(_NOPAT) and after:
                after["meta"]["security"] = [one for one in after["meta"]["security"] if one["code"] != "NOPAT"]
            if encode(before) != encode(after):  # as text, since 72.50 equals 72.5
                differing.append(f"{reader}: {place}")
    return differing


def _versions(reader):
    for patient in PATIENTS.values():
        with suppress(gate.Refused):
            for latest in gate.read(reader, gate.Search(patient)).resources:
                for version in range(1, int(latest["meta"]["versionId"]) + 1):
                    [resource] = gate.read(reader, gate.Record(latest["resourceType"], latest["id"], version)).resources
                    yield f"{latest['id']}/{version}", resource


def signs_in(name, password=MANIFEST["password"], with_app=False):
    client = Client(SERVER_NAME="localhost")
    client.post("/sign-in/", {"login": name, "password": password})
    if with_app:
        client.post("/sign-in/code/", {"code": app_code(MANIFEST["app_key"])})
    return client.get("/notifications/").status_code == 200


def look_around(frozen, folder):
    """What every installation that comes from the frozen home must get right."""
    found = {"differing": records_that_differ(frozen, folder), "compared": wardkey("audit", "compare").strip()}
    ward.Chart(PATIENTS["ordinary"], MANIFEST["ordinary_source"], RECORDS["ordinary"]).add(ward.observation("today"))
    found["signs in"] = [signs_in("doctor", with_app=True), signs_in("patient-ordinary"), signs_in("proxy", "wrong")]
    wardkey("audit", "export", f"{folder}/today.log")
    return found | {"key": wardkey("audit", "key").strip()}


SOUND = {
    "differing": [],
    "compared": "The tables and the stored records agree with the log.",
    "signs in": [True, True, False],
}
