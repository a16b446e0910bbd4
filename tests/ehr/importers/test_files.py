"""Files as people save and pack them, and files that are broken or hostile."""

import gzip
import io
import json
import random
import tarfile
import zipfile

import pytest

from ehr.fhir.codec import encode
from ehr.importers import documents, entries, files, sorting
from tests.ehr.importers.importing import bundle, charts, lines, load, new_source, reasons
from tests.ward import condition, patient

pytestmark = pytest.mark.django_db

RECORDS = [patient(given="Zoë"), condition("a"), condition("b")]
NDJSON = lines(*RECORDS)
PRETTY = json.dumps(bundle(*RECORDS), indent=2, ensure_ascii=False)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


@pytest.fixture
def load_file(tmp_path):
    def save_and_load(name, content):
        (tmp_path / name).write_bytes(content)
        return load(tmp_path / name, source=new_source())

    return save_and_load


SAVED_AS = {
    "a.ndjson": NDJSON,
    "no-last-newline.jsonl": NDJSON.rstrip(),
    "WINDOWS.NDJSON": b"\xef\xbb\xbf" + NDJSON.replace(b"\n", b"\r\n\r\n"),
    "joined.ndjson": b"".join(b"\xef\xbb\xbf" + lines(one) for one in RECORDS),
    "lines.json": NDJSON,
    "no-suffix": NDJSON,
    "powershell.ndjson": NDJSON.decode().encode("utf-16"),
    "array.json": encode(RECORDS),
    "pretty.json": b"\n" + PRETTY.encode(),
    "pretty.ndjson": PRETTY.encode(),
    "commas-first.json": b"[" + b"\n,".join(NDJSON.splitlines()) + b"]",
    "a.ndjson.gz": gzip.compress(NDJSON),
    "a.zip": zipped({"z/Patient.json": lines(RECORDS[0]), "a.ndjson": lines(*RECORDS[1:]), "__MACOSX/a.json": "?"}),
    "nested.zip": zipped({"inner.zip": zipped({"a.ndjson.gz": gzip.compress(NDJSON)})}),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_however_it_was_saved_a_file_gives_the_same_chart(load_file, name):
    report = load_file(name, SAVED_AS[name])
    assert report.rejected == report.notices == []
    assert charts(report) == charts(load(*RECORDS))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"resourceType":"Condition",', "not valid JSON at column 29"),
        (b'{"resourceType":"Patient","name":"Zo\xeb"}', "not UTF-8"),
        (b'{"id":"x"}', "no resourceType"),
        (b"[" * 100_000, "nested more than 64"),
        (b'{"resourceType":"Patient","a":[' + b"{}," * 150_000 + b"1]}", "values of under 8 bytes"),
        (b'{"resourceType":"Patient","id":"x","a":' + b"[" * 80 + b"]" * 80 + b"}", "nested more than 64"),
        (b'{"resourceType":"Patient","a":' + b"[" * 900 + b"]" * 900 + b"}", "nested more than 64"),
        (b'{"resourceType":"Patient","a":1e99999999999999999999}', "out of range"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("at", [0, 2])
def test_a_bad_line_is_reported_with_its_place_and_the_rest_is_kept(load_file, line, cause, at):
    sound = NDJSON.splitlines()
    report = load_file("a.ndjson", b"\n".join([*sound[:at], line, *sound[at:]]))
    [(file, number, reason)] = report.rejected
    assert (file.endswith("a.ndjson"), number, report.outcomes) == (True, at + 1, {"created": 3})
    assert cause in reason


def test_a_fault_in_a_pretty_file_is_placed_by_line_and_column(load_file):
    report = load_file("a.json", PRETTY.replace('"transaction"', "transaction").encode())
    [(_, line, reason)] = report.rejected
    assert (line, report.outcomes) == (3, {})
    assert reason.startswith("not valid JSON at column")


def test_pretty_resources_one_after_another_are_refused_with_the_remedy(load_file):
    [reason] = reasons(load_file("a.json", "\n".join(json.dumps(one, indent=2) for one in RECORDS).encode()))
    assert "put each resource on a line of its own" in reason


def test_a_cut_off_bundle_stores_nothing(load_file):
    one_entry_a_line = b'{"resourceType":"Bundle","entry":[\n' + b",\n".join(map(encode, bundle(*RECORDS)["entry"]))
    for content in (PRETTY.encode()[:-30], one_entry_a_line):
        report = load_file("a.json", content)
        assert (report.outcomes, len(report.rejected)) == ({}, 1)


def test_a_file_that_is_no_record_is_skipped_in_a_folder_and_refused_when_named(tmp_path):
    others = {
        "log.ndjson": b'{"eventId":"kickoff"}\n',
        "README.md": b"# Export",
        "logo.png": b"\x89PNG\0",
        "e.json": b"",
    }
    for name, content in (others | {"a.ndjson": NDJSON}).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "loop").symlink_to(tmp_path)
    report = load(tmp_path)
    assert (report.outcomes, report.rejected, len(report.notices)) == ({"created": 3}, [], len(others))
    assert len(load(*(tmp_path / name for name in others)).rejected) == len(others)


def test_a_tar_archive_in_a_folder_is_rejected_and_not_passed_over(tmp_path):
    (tmp_path / "a.ndjson").write_bytes(NDJSON)
    with tarfile.open(tmp_path / "more.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.ndjson", "b.ndjson")
    assert reasons(load(tmp_path)) == ["a tar archive is not read; unpack it, or use zip"]


def test_a_missing_path_an_empty_folder_and_xml_are_named(tmp_path, load_file):
    assert reasons(load(tmp_path)) == ["the folder holds no records"]
    assert reasons(load(tmp_path / "lost")) == ["can't be read: no such file or folder"]
    assert reasons(load_file("a.xml", b'<Patient xmlns="http://hl7.org/fhir"/>')) == [
        "FHIR XML is not read; export JSON"
    ]


@pytest.mark.parametrize(
    ("pack", "cause"),
    [
        (gzip.compress, "unpacks to more than 300 times"),
        (lambda data: zipped({"a.ndjson": data, "b.ndjson": data}), "unpacks to more than 300 times"),
        (lambda data: zipped({"a.zip": zipped({"a.ndjson": data})}), "unpacks to more than 300 times"),
        (lambda data: zipped({"a.ndjson": data}, zipfile.ZIP_BZIP2), "a method other than deflate"),
        (lambda data: gzip.compress(gzip.compress(gzip.compress(gzip.compress(data)))), "nested more than 3 deep"),
    ],
)
def test_a_bomb_is_stopped(load_file, monkeypatch, pack, cause):
    monkeypatch.setattr(files, "LEAST_ALLOWANCE", 2**20)
    [reason] = reasons(load_file("bomb.ndjson.gz", pack(b'{"resourceType":"Binary","data":"' + b"A" * 2**23)))
    assert cause in reason


@pytest.mark.parametrize(
    ("module", "limit", "value", "content", "cause"),
    [
        (documents, "LARGEST_DOCUMENT", 100, PRETTY.encode(), "a single document may have"),
        (entries, "MOST_ENTRIES", 2, PRETTY.encode(), "may have 2 entries"),
        (files, "LARGEST_INNER_ZIP", 100, SAVED_AS["nested.zip"], "a zip inside an archive may have"),
        (sorting, "MOST_FAULTS_OF_A_FILE", 5, b"{}\n{x}\n" * 5000, "not read past this line, after 5 faults"),
        (documents, "MOST_EMPTY_LINES", 5, NDJSON + b"\n" * 7, "over 5 empty lines"),
    ],
    ids=["document", "entries", "inner zip", "faults", "empty lines"],
)
def test_past_a_limit_reading_stops_and_says_why(load_file, monkeypatch, module, limit, value, content, cause):
    monkeypatch.setattr(module, limit, value)
    report = load_file("a.json", content)
    assert any(cause in reason for reason in reasons(report))
    assert len(report.rejected) <= 6


def test_a_cut_off_gzip_keeps_the_lines_before_the_cut(load_file):
    many = lines(patient(), *(condition(random.Random(n).randbytes(100).hex()) for n in range(400)))
    report = load_file("a.ndjson.gz", gzip.compress(many)[:-2000])
    [(_, line, reason)] = report.rejected
    assert reason.startswith("can't be read from here on")
    assert report.outcomes["created"] == line - 1 > 100


@pytest.mark.parametrize("name", ["a.ndjson", "pretty.json", "powershell.ndjson", "a.ndjson.gz", "a.zip", "nested.zip"])
def test_no_damage_to_a_file_raises_or_goes_unmentioned(load_file, name):
    chance = random.Random(name)
    for _ in range(25):
        damaged = bytearray(SAVED_AS[name])
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        report = load_file(name, damaged)
        assert report.outcomes["created"] == 3 or report.rejected or report.notices
