"""The ids of patients and records. A record's id begins with that of its owner: a patient, or the directory."""

import secrets

from audit.tlog.entry import ORGANISATION
from privacy.keys.cipher import Keys


def new_patient_id() -> str:
    """Random, so that nothing leads from a person to their chain once their key is gone."""
    return secrets.token_hex(8)


def record_id(keys: Keys, source: str, name: str, key: str) -> str:
    """Two patients' records never share one, whatever ids their source gave them."""
    return f"{keys.owner}-{keys.pseudonym('record', chr(0).join((source, name, key)))[:8].hex()}"


def owner_of(record: str) -> str:
    return record.partition("-")[0]


def in_directory(record: str) -> bool:
    return owner_of(record) == ORGANISATION
