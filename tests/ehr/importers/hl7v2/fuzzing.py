"""Damages messages at random, and checks that each is refused with a clear reason or gives valid FHIR.

    WARDKEY_FUZZ_ROUNDS=100000 WARDKEY_FUZZ_SEED=7 make test ARGS=tests/ehr/importers/hl7v2/test_fuzzing.py

With WARDKEY_CORPUS, its messages add to the samples that are damaged.
"""

import random
import re
from collections import Counter
from copy import deepcopy

from ehr.fhir.codec import decode, encode
from ehr.importers.hl7v2 import acknowledgements
from ehr.importers.hl7v2.faults import BadMessage
from ehr.importers.hl7v2.mapping.events import map_message
from ehr.importers.hl7v2.memory import Memory
from ehr.importers.hl7v2.message import Message
from ehr.importers.hl7v2.senders import Sender
from ehr.importers.operations import Put
from wardkey.api.outcomes import Problem
from wardkey.api.write.validation import validate

CANARY = "Zq7canary"
_ODD = [
    *("", '""', " ", "^", "~", "&", "\\", "^^^^^^^^^", "~~", "|", "\r", "\n", "\x00", "\x0b", "\x1c", "\x85", "\u2028"),
    *("\\X00\\", "\\XFF\\", "\\X0D\\", "\\.br\\", "\\.sp9\\", "\\E", "\\H\\", "é", "\u0663\u0663", "²", "\xa0", "a  b"),
    *("0", "-0", "1e9", ".", "NaN", "9" * 40, "<5", "0000", "00010101", "99991231240000", "99991231235959-1400"),
    *("20240230", "2024", "202405", "18500101120000", "20240510+2400", "202405101260", "20240510120000.123456789"),
    *("D", "W", "X", "U", "C", "P", "Y", "N", "V", "A08", "A12", "A13", "A23", "A47", "T11", "T06", "ORU^R01", "MDM"),
    *("ED", "SN", "TM", "DR", "NR", "MO", "CP", "RP", "CWE", "TX", "urn:x y", "1.2.3", "Patient/1", "../..", "x" * 300),
    *(CANARY, f"{CANARY}^{CANARY}^{CANARY}", f"^^^{CANARY}", f"{CANARY}1"),
]


def damaged(message, chance):
    """With a few of its fields, components, segments or bytes changed."""
    for _ in range(chance.choice((1, 1, 2, 3, 6, 20))):
        kind, lines = chance.randrange(10), message.split("\r")
        one, other = chance.randrange(len(lines)), chance.randrange(len(lines))
        if kind < 4:
            pieces = re.split(r"([|^])", message)
            pieces[2 * chance.randrange(len(pieces) // 2 + 1)] = chance.choice(_ODD)
            lines = ["".join(pieces)]
        elif kind < 7:
            fields = lines[one].split("|") + [""] * 50
            fields[chance.randrange(1, chance.choice((8, 30, 50)))] = chance.choice(_ODD + fields[:12])
            lines[one] = "|".join(fields).rstrip("|")
        elif kind == 7:
            lines.insert(other, lines[one])
        elif kind == 8:
            del lines[one]
        else:
            lines[one] = lines[one][: chance.randrange(len(lines[one]) + 1)]
        message = "\r".join(lines)
    data = bytearray(message.encode())
    if data and chance.randrange(10) == 0:
        data[chance.randrange(len(data))] = chance.randrange(256)
    return bytes(data)


class Chart:
    """Stands in for the database, so that later messages meet what earlier ones left."""

    def __init__(self):
        self.memories, self.records = {}, {}

    def patients_numbered(self, number):
        return []

    def was_erased(self, number):
        return False

    def sources_of(self, origin):
        return set()

    def prefetch(self, names):
        pass

    def are_merged(self, origin, identity):
        return False

    def recall(self, name, identity):
        return self.memories.setdefault(name, Memory())

    def take(self, data):
        """Returns whether it was stored. It fails on any exception but a refusal, and on FHIR that is not valid."""
        before = deepcopy(self.memories)
        try:
            message = Message(data)
            parts = map_message(message, Sender("fuzzed", live=True, admits=True), self, 1_715_400_000_000)
        except BadMessage as fault:
            self.memories = before
            _check_answer(acknowledgements.refusal(data, fault), [str(fault)])
            return False
        for part in parts:
            self._apply(part.operations)
        _check_answer(acknowledgements.acceptance(data, message.notices), map(str, message.notices))
        return True

    def _apply(self, operations):
        for put in (one for one in operations if isinstance(one, Put)):
            earlier = self.records.get((put.type, put.key))
            resource = put.revise(earlier) if earlier and put.revise else put.resource
            if resource is not None and resource != earlier:
                _check_valid(resource)
                self.records[put.type, put.key] = resource


def _check_answer(answer, reasons):
    assert re.fullmatch(rb"MSH\|[^\r\x0b\x1c]*\rMSA\|A[AER]\|[^\r\x0b\x1c]*\r(ERR\|[^\r\x0b\x1c]*\r)*", answer), answer
    assert not any(CANARY.lower() in reason.lower() for reason in reasons)


def _check_valid(resource):
    text = encode(resource)
    assert not re.search(rb'[:\[,](""|\[]|\{}|null)[,\]}]', re.sub(rb'"(?:[^"\\]|\\.)+"', b'"x"', text)), text
    try:
        validate(decode(text) | {"id": "x"}, resource["resourceType"])  # Wardkey gives each record an id of its own
    except Problem as problem:
        raise AssertionError(f"{vars(problem)} in {text.decode()[:2000]}") from None


def fuzz(rounds, seed, samples):
    """Returns how many were stored and refused. A failure's note has the message."""
    chance, chart, outcomes = random.Random(seed), Chart(), Counter()
    for number in range(rounds):
        chart = chart if number % 12 else Chart()
        data = damaged(chance.choice(samples), chance)
        try:
            outcomes["stored" if chart.take(data) else "refused"] += 1
        except Exception as error:
            error.add_note(f"seed {seed}, round {number}: {data!r}")
            raise
    return outcomes
