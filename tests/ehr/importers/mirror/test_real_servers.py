"""`wardkey feed pull` against a second Wardkey and against Medplum's router, with a pull killed on the way."""

import json
import os
import shutil
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests import ward
from tests.installation import Installation
from tests.partner import new_key, pem, register
from tests.ward import observation, patient, ref, resource


def contents():
    """What a doctor reads in each chart, in terms that are the same in a mirror. It runs in an installation."""
    from ehr import gate
    from ehr.models.records import Chart

    found = {}
    for chart in Chart.inside_the_gate.exclude(id="org").values_list("id", flat=True):
        identity, *records = gate.read(ward.user("doctor", chart), gate.Search(chart)).resources
        ids = {f"{one['resourceType']}/{one['id']}" for one in records}
        links = [one["encounter"]["reference"] for one in records if "encounter" in one]
        links += [one["content"][0]["attachment"]["url"] for one in records if "content" in one]
        assert ids.issuperset(links)
        found[identity["name"][0]["family"]] = sorted(
            f"{one['resourceType']} {one.get('valueQuantity', {}).get('value', '')}".strip() for one in records
        )
    return found


def count_charts():
    from ehr.models.records import Chart

    return Chart.inside_the_gate.exclude(id="org").count()


def pull_and_be_killed():
    """Dies as by `kill -9`, once one chart is stored. It runs in an installation."""
    from ehr.feeds.models import Feed
    from ehr.importers.mirror import pulling

    def progress(stage, *_):
        if stage == "Storing":
            os.kill(os.getpid(), signal.SIGKILL)

    pulling.pull(Feed.objects.get(), progress)


def kill_a_pull(mirror):
    with pytest.raises(AssertionError):
        mirror.call(pull_and_be_killed)


def refer_all():
    from ehr.models.records import Chart

    ward.user("partner", *(charts := list(Chart.inside_the_gate.exclude(id="org").values_list("id", flat=True))))
    for chart in charts:  # or a partner gets no free text, which may tell of a sensitive category
        ward.consent(chart, "permit", categories=tuple(ward.SENSITIVE))


def add_client(public):
    return register(public, ward.PARTNER)


THEIRS = {"subject": ref("Patient/q")}
FIRST = [
    patient(),
    patient("q", "Bertil", "Vask", "999-00-1111"),
    ward.encounter("visit"),
    observation("a", 1, encounter=ref("Encounter/visit")),
    observation("b", 2),
    observation("c", 3, **THEIRS),
    ward.note("d", content=[{"attachment": {"contentType": "text/plain", "url": "Binary/file"}}]),
    resource("Binary", "file", **ward.attachment("Seen.")),
]
EDITS = [observation("a", 10, encounter=ref("Encounter/visit")), observation("b", 2, **THEIRS), observation("e", 5)]
EDITED = {
    "Quennell": ["Binary", "DocumentReference", "Encounter", "Observation 10", "Observation 5"],
    "Vask": ["Observation 2", "Observation 3"],
}


def test_a_mirror_of_a_second_wardkey_converges(installation, tmp_path):
    upstream, mirror, key = installation, Installation(tmp_path / "mirror"), new_key()

    def change(*resources):
        (tmp_path / "change.json").write_text(json.dumps(resources))
        upstream.run("import", tmp_path / "change.json", "--source", "theirs")

    (tmp_path / "key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    try:
        mirror.run("init")
        change(*FIRST)
        upstream.call(refer_all)
        client = upstream.call(add_client, pem(key))
        with upstream.serve() as url:
            mirror.run(
                "feed", "add", "up", "--fhir", f"{url}/fhir", "--client", client, "--private-key", tmp_path / "key.pem"
            )
            kill_a_pull(mirror)
            assert mirror.call(count_charts) == 1
            change(*EDITS)
            mirror.run("feed", "pull", "up")
            assert mirror.call(contents) == EDITED
            deletions = [
                {"request": {"method": "DELETE", "url": url}} for url in ("Observation/a", "DocumentReference/d")
            ]
            change({"resourceType": "Bundle", "type": "transaction", "entry": deletions})
            report = mirror.json("feed", "pull", "up")
            assert (report["created"], report["updated"], report["withdrawn"]) == (0, 0, 2)
            assert (
                mirror.call(contents)
                == upstream.call(contents)
                == EDITED | {"Quennell": ["Encounter", "Observation 5"]}
            )
        mirror.run("audit", "compare")
    finally:
        mirror.remove()


@pytest.fixture
def medplum():
    if not (packages := os.environ.get("WARDKEY_MEDPLUM")) or not shutil.which("node"):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(
            "WARDKEY_MEDPLUM must name a folder in which npm has installed @medplum/fhir-router and its definitions"
        )
    command = ["node", Path(__file__).with_name("medplum.mjs"), packages]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/fhir"
        finally:
            server.kill()


def test_a_mirror_of_medplums_router_converges(installation, medplum, tmp_path):
    def change(*resources, method="PUT"):
        for one in resources:
            url, headers = f"{medplum}/{one['resourceType']}/{one['id']}", {"Authorization": "Bearer secret"}
            request = urllib.request.Request(url, json.dumps(one).encode(), headers, method=method)
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60).close()

    (tmp_path / "token").write_text("secret\n")
    change(*FIRST)
    installation.run("feed", "add", "up", "--fhir", medplum, "--token-file", tmp_path / "token")
    kill_a_pull(installation)
    assert installation.json("feed", "pull", "up")["rejected"] == []
    more_than_a_page = [observation(f"many-{number}", 7, **THEIRS) for number in range(520)]
    change(*EDITS, *more_than_a_page)
    assert installation.json("feed", "pull", "up")["rejected"] == []
    assert installation.call(contents) == EDITED | {"Vask": EDITED["Vask"] + ["Observation 7"] * 520}
    change(*more_than_a_page[:2], method="DELETE")
    assert installation.json("feed", "pull", "up")["withdrawn"] == 2
