"""Nothing that a doctor can open in a chart from outside holds a national id or a charge."""

import json
import re
from decimal import Decimal

import pytest

from ehr.importers.importer import import_records
from policies.accounts.users import add_account
from policies.actors import operator
from policies.wards.relationships import relate
from tests.corpus import FHIR, needs_corpus
from tests.wardkey.portal.pages import crawl


def secrets_in(resources):
    """Read from the file itself, not by the code that is under test."""
    [patient] = (one for one in resources if one["resourceType"] == "Patient")
    national = (one for one in patient["identifier"] if re.search("'(SS|DL|PPN)'", str(one.get("type"))))
    ids = {spelling for one in national for spelling in (one["value"], one["value"].replace("-", ""))}
    totals = (one["total"]["value"] for one in resources if one["resourceType"] == "Claim")
    # A small or a round amount could be a laboratory value by chance.
    return ids, {f"{total:{style}}" for total in totals if total > 500 and total % 1 for style in (".2f", ",.2f")}


def found_in(pages, values):
    text = re.sub(r"<svg.*?</svg>", "", "\n".join(pages.values()), flags=re.DOTALL)
    return {value for value in values if value in text}


@needs_corpus
@pytest.mark.parametrize("folder", ["synthea-bundles-2024", "synthea-bundles-2021-hiv"])
def test_a_doctors_pages_hold_no_national_id_or_charge(folder, client_of):
    charts = (path for path in (FHIR / folder).glob("*.json") if "Information" not in path.name)
    smallest = min(charts, key=lambda path: path.stat().st_size)
    entries = json.loads(smallest.read_bytes(), parse_float=Decimal)["entry"]
    ids, charges = secrets_in([entry["resource"] for entry in entries])
    [patient] = import_records(operator(), [smallest]).patients
    relate(by=operator(), account=add_account(by=operator(), username="doctor", role="doctor"), patients=[patient])
    add_account(by=operator(), username="patient", role="patient", patient=patient)

    own = {tab: client_of("patient").get(f"/patients/{patient}/{tab}/").text for tab in ("claims", "details")}
    assert found_in(own, ids)
    assert found_in(own, charges)
    pages = crawl(client_of("doctor"), patient, records_of_a_type=3)
    assert any("/attachments/" in url for url in pages)
    assert found_in(pages, ids | charges) == set()
