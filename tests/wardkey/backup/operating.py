"""Steps that run inside an installation's own process, through `Installation.call`."""

import io
import json
from pathlib import Path

from django.core.management import CommandError, call_command

from audit import signing
from audit.tlog.notes import Key, Use
from ehr.oversight.erasure.requests import ask_erasure
from ehr.workflows.emergency import break_glass
from policies.actors import Actor
from tests import ward
from wardkey.verifier.anchors import Trust
from wardkey.verifier.verify import verify


def wardkey(*arguments):
    """All that a command prints, with its failure. It spares the start of a process for each."""
    out = io.StringIO()
    try:
        call_command(*map(str, arguments), stdout=out, stderr=out)
    except CommandError as error:
        out.write(f"failed: {error}")
    return out.getvalue()


def wardkey_json(*arguments):
    return json.loads(wardkey(*arguments, "--json"))


def problems_of(path):
    """What the verifier finds in a file, under the log's present key."""
    with Path(path).open("rb") as file:
        report = verify(file, Trust(Key.parse(str(signing.signer().key), Use.LOG)))
    return [str(one) for one in report.problems.listed]


def problems_in_the_log(folder):
    wardkey("audit", "export", export := Path(folder) / "checked.log")
    return problems_of(export)


def fill():
    """Three patients in a doctor's care. `leaving` has asked to be erased, and `sharing` lets a partner see HIV."""
    charts = {name: ward.admit(ward.condition("hiv", ward.HIV)) for name in ("staying", "leaving", "sharing")}
    doctor, partner = ward.user("doctor", *charts.values()), ward.user("partner", charts["sharing"])
    ask_erasure(by=ward.user("patient", charts["leaving"], username="odalys"), patient=charts["leaving"].id)
    consent = ward.consent(charts["sharing"], "permit", partner, categories=("HIV",))
    break_glass(by=ward.user("nurse"), patient=charts["staying"].id, reason="Collapse")
    ids = {name: chart.id for name, chart in charts.items()}
    return ids | {"doctor": doctor.id, "partner": partner.id, "consent": consent}


def records_seen(account, patient):
    return len(ward.seen(Actor(account, "test"), ward.Chart(patient, "")))
