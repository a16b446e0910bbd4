"""`wardkey import`, and what a real import and real reads leave behind."""

import gzip
import json
import os
import re
import resource
import sys
from pathlib import Path

import psycopg
import pytest
from django.core.management import CommandError, call_command

from ehr import gate
from ehr.fhir.codec import encode
from ehr.importers.importer import import_records
from policies.accounts.users import find_account
from policies.actors import Actor, operator
from tests import ward
from tests.ehr.importers.importing import bundle, lines
from tests.ward import condition, patient

SECRETS = ["Quennell", "Odalys", "Larkspur", ward.SSN, ward.SSN.replace("-", ""), ward.PASSPORT, "1980-02-29"]
SECRETS += ["immunodeficiency", "86406008", "Dolutegravir", "Confided"]


def test_it_prints_counts_or_with_json_nothing_but_the_result(db, tmp_path, capsys):
    (tmp_path / "a.ndjson").write_bytes(lines(patient(), condition("c")))
    (tmp_path / "README").write_text("An export")
    call_command("import", tmp_path)
    assert capsys.readouterr().out == "Records: 2 created, 0 updated, 0 unchanged, 0 rejected. Patients: 1.\n"
    call_command("import", tmp_path, "--json", "--source", "other")
    output = capsys.readouterr()
    result = json.loads(output.out)
    assert [result[key] for key in ("created", "updated", "unchanged", "rejected")] == [2, 0, 0, []]
    assert gate.read(ward.user("doctor", *result["patients"]), gate.Search(*result["patients"])).total == 2
    assert "README:1: skipped" in output.err


def test_a_bad_source_is_one_line(db, tmp_path):
    with pytest.raises(CommandError, match="between 1 and 100 printable"):
        call_command("import", tmp_path, "--source", "")


def import_with_little_memory(*paths):
    """Leaves this process 200 MB more than it holds."""
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + 200 * 2**20,) * 2)
    report = import_records(operator(), map(Path, paths))
    return [remark.reason for remark in report.rejected], report.outcomes["created"]


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_hostile_files_are_refused_under_a_memory_cap_and_the_next_is_stored(installation, tmp_path):
    start, megabyte = b'{"resourceType":"Patient","a":', gzip.compress(b" " * 2**20)
    contents = {
        "nested more than 64": start + b"[" * 200_000,
        "under 8 bytes": start + b"[" + b"{}," * 4_000_000 + b"1]}",
        "unpacks to more than 300 times": gzip.compress(start) + megabyte * 200,
        "more memory than there is": start,
        "": json.dumps(patient(), indent=2).encode(),
    }
    paths = [tmp_path / f"{number}.json" for number in range(len(contents))]
    for path, content in zip(paths, contents.values(), strict=True):
        path.write_bytes(content)
    os.truncate(paths[3], 2**32)
    reasons, created = installation.call(import_with_little_memory, *map(str, paths))
    assert [reason for cause, reason in zip(filter(None, contents), reasons, strict=True) if cause not in reason] == []
    assert created == 1


def read_as(username, id_):
    actor = Actor(find_account(username).id, "test")
    gate.read(actor, gate.Patients(gate.Criteria(name="Odalys Quennell", born="1980-02-29", identifier=ward.SSN)))
    gate.read(actor, gate.Patients(gate.Criteria(name="Quennell")))
    ward.consent(id_, "deny", categories=("PSY",))
    with pytest.raises(gate.Refused):
        gate.read(actor, gate.Search(id_, ["Claim"], logged={"query": "code=86406008"}))
    return ward.as_text(gate.read(actor, gate.Search(id_)).resources)


def everything_stored(installation):
    stored = [path.read_bytes() for path in installation.home.rglob("*") if path.is_file()]
    if installation.database:
        with psycopg.connect(installation.env["DATABASE_URL"]) as connection:
            for (table,) in connection.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            ).fetchall():
                with connection.cursor().copy(f'COPY "{table}" TO STDOUT (FORMAT binary)') as copy:
                    stored.append(b"".join(copy))
    else:
        assert (installation.home / "wardkey.sqlite3-wal").stat().st_size
        assert (installation.home / "broker.sqlite3").exists()
    return b"\n".join(stored)


def test_a_real_import_and_reads_leave_no_patient_data_in_clear_and_a_log_that_verifies(installation, tmp_path):
    chart = [condition("hiv", ward.HIV), ward.prescription("pills", ward.DOLUTEGRAVIR), ward.claim("bill")]
    (sound := tmp_path / "a.json").write_bytes(encode(bundle(patient(), *chart, ward.note("note", "Confided"))))
    strays = lines(
        patient("p", "Odalys", "Other", birthDate="1999"), condition("c", ward.HIV, subject={"display": "Odalys"})
    )
    (faulty := tmp_path / "b.ndjson").write_bytes(strays + encode(patient())[:-9])
    # The server's open connections keep the write-ahead log on disk.
    with installation.serve("serve", "--web-processes", "1"):
        runs = [installation.run("import", path, "--json", check=False) for path in (sound, faulty)]
        first, second = (json.loads(run.stdout) for run in runs)
        installation.run("user", "add", "ada", "--role", "doctor")
        installation.run("relate", "ada", *first["patients"])
        assert "immunodeficiency" in installation.call(read_as, "ada", *first["patients"])
        installation.run("audit", "export", export := tmp_path / "log.txt")
        left = everything_stored(installation)
    assert [run.returncode for run in runs] == [0, 1]
    assert [(one["file"], one["line"]) for one in second["rejected"]] == [(str(faulty), line) for line in (1, 2, 3)]
    assert re.fullmatch(r"CommandError: 3 rejected, the first at \S+b.ndjson:1: .+\n", runs[1].stderr)
    left += export.read_bytes() + installation.log.read_bytes() + "".join(r.stdout + r.stderr for r in runs).encode()
    assert first["patients"][0].encode() in left
    assert [secret for secret in SECRETS if secret.lower().encode() in left.lower()] == []
    key = installation.run("audit", "key").stdout.strip()
    verdict = json.loads(
        installation.python(Path(sys.executable).with_name("wardkey-verify"), export, "--key", key, "--json").stdout
    )
    assert (verdict["ok"], verdict["problems"]) == (True, [])
    assert verdict["replayed"] == verdict["events"] > 10
