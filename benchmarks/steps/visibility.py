"""How much of an outside export a reader gets who is denied all five categories: as it is, and with local names."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ehr.fhir.codec import Resource, decode
from ehr.fhir.elements import elements, text

FOLDERS = (
    "synthea-bundles-2024",
    "synthea-bundles-2021-hiv",
    "bulk-ndjson-smart-10",
    "bulk-ndjson-pathling",
    "au-core",
)
_KINDS = {"Observation": "results"} | {
    f"Medication{name}": "medicines" for name in ("Request", "Statement", "Administration", "Dispense")
}
# Bills and notes decide nothing about these, and are most of the bytes.
_LEFT_OUT = {"Claim", "ExplanationOfBenefit", "DocumentReference", "Provenance"}
_STANDARDS = ("http://snomed.info/sct", "http://loinc.org", "http://www.nlm.nih.gov/research/umls/rxnorm")


def _short_title(name: str) -> str:
    """As a laboratory's or a pharmacy's own system would: "Body weight" becomes "BODY WEIGH"."""
    return " ".join(word[:5] for word in re.findall(r"[^\W_]+", name.upper())[:3])


def _with_local_names(node: dict[str, Any]) -> None:
    for name in ("display", "text") if "code" in node or "coding" in node else ():
        if isinstance(node.get(name), str):
            node[name] = _short_title(node[name])


def _with_local_codes(node: dict[str, Any]) -> None:
    _with_local_names(node)
    if node.get("system") in _STANDARDS and "code" in node:
        node |= {"system": "urn:example:local", "code": f"L{node['code']}"}


COPIES: dict[str, Callable[[dict[str, Any]], None]] = {
    "as they are": lambda node: None,
    "local names": _with_local_names,
    "local names and codes": _with_local_codes,
}


def measure(corpus: Path, folder: str, copy: str) -> Counter[tuple[str, bool]]:
    """In an installation. Counts ordinary medicines, ordinary results and sensitive ones, by whether they are shown."""
    from ehr import gate
    from ehr.importers.importer import import_records
    from policies.accounts.users import add_account
    from policies.actors import Actor, operator
    from policies.wards.relationships import relate

    resources = [one for one in _resources(corpus / "fhir" / folder) if one["resourceType"] not in _LEFT_OUT]
    _tag(resources, corpus / "fhir" / "sensitive-codes.csv")
    for node in _nodes(resources):
        COPIES[copy](node)
    source = re.sub(r"\W", "-", f"{folder}-{copy}")
    patients = list(import_records(operator(), resources, source=source).patients)
    read = {}
    for role in ("doctor", "partner"):  # by default the one is denied no category, and the other all five
        employer = "Benchmark Clinic" if role == "partner" else None
        account = add_account(by=operator(), username=f"{role}-{source}", role=role, organisation=employer)
        relate(by=operator(), account=account, patients=patients)
        releases = (gate.read(Actor(account.id, "benchmark"), gate.Search(id_, _KINDS)) for id_ in patients)
        read[role] = {one["id"]: text(one, "meta.source") for release in releases for one in release.resources}
    return Counter((tag, id_ in read["partner"]) for id_, tag in read["doctor"].items())


def _tag(resources: list[Resource], listing: Path) -> None:
    """Sensitive: it has a listed code. Ordinary: it has none, and nor has anything that it cites, such as its visit."""
    with listing.open(encoding="utf-8") as lines:
        listed = {row["code"] for row in csv.DictReader(lines) if row["category"] != "SOCIAL"}
    coded = (one for one in resources if any(text(node, "code") in listed for node in _nodes(one)))
    telling = {one["id"] for one in coded if "id" in one}
    for one in (one for one in resources if one["resourceType"] in _KINDS):
        cited = {re.split("[/:]", text(node, "reference"))[-1] for node in _nodes(one)}
        tag = "sensitive" if one.get("id") in telling else "" if cited & telling else _KINDS[one["resourceType"]]
        one["meta"] = {"source": tag} if tag else {}


def _resources(folder: Path) -> Iterator[Resource]:
    """A bundle's references are made relative, so that its entries can stand in one NDJSON file."""
    for path in sorted(folder.glob("*.ndjson")):
        yield from map(decode, path.read_bytes().splitlines() if path.stem != "log" else ())
    for path in sorted(folder.glob("*.json")):
        entries = elements(decode(path.read_bytes()), "entry")
        names = {text(one, "fullUrl") or "none": "{resourceType}/{id}".format(**one["resource"]) for one in entries}
        for node in _nodes(entries):
            if node.get("reference") in names:
                node["reference"] = names[node["reference"]]
        yield from (one["resource"] for one in entries)


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _nodes(child)
