"""Importing, and what an import leaves, in terms that are the same from one source to the next."""

import re
import secrets

from ehr import gate
from ehr.fhir.codec import encode
from ehr.importers.importer import import_records
from policies import ledger
from policies.actors import operator
from tests import ward

_ID = re.compile(r"(?:org-|[0-9a-f]{16}-)?[0-9a-f]{16}(?=\")")


def new_source():
    return secrets.token_hex(4)


def load(*inputs, source="default"):
    return import_records(operator(), inputs, source=source)


def bundle(*resources, kind="transaction"):
    entries = [{"fullUrl": f"urn:uuid:url-of-{one.get('id')}", "resource": one} for one in resources]
    return {"resourceType": "Bundle", "type": kind, "entry": entries}


def lines(*resources):
    return b"".join(encode(one) + b"\n" for one in resources)


def reasons(report):
    return [remark.reason for remark in sorted(report.rejected)]


def records_of(patient, *types):
    return gate.read(ward.user("patient", patient), gate.Search(patient, types or None)).resources


def charts(*reports, only=None):
    """For each patient's key: their records as they see them, labels included, and their insurers and pharmacies."""
    directory, found = ward.stored("org"), {}
    for patient in {id_ for report in reports for id_, key in report.patients.items() if not only or key in only}:
        chain = ledger.unlocked(operator(), patient)[patient]
        ties = {one for one in chain.context.relationships if one.tie != "self"}
        keys = {id_: facts.key for id_, facts in (directory | ward.stored(patient)).items()}
        texts = (encode(one | {"meta": one["meta"]["security"]}).decode() for one in records_of(patient))
        found[keys[patient]] = sorted(_with_keys(text, keys) for text in texts), ties
    return found


def _with_keys(text, keys):
    return _ID.sub(lambda id_: keys.get(id_[0], id_[0]), text)
