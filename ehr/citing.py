"""The directory records that released records cite, which make a copy's references resolve."""

import re
from collections.abc import Collection, Sequence

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import Resource, encode
from policies.actors import Actor

# Inside a JSON string a quote is escaped, so no text can pass for a reference.
_CITATION = re.compile(rf'"reference":"([A-Za-z]+/{ORGANISATION}-[0-9a-f]+)"'.encode())


def cited_in_directory(resources: Sequence[Resource]) -> set[str]:
    """Each as `Type/id`. The records are as the gate released them."""
    return {found.decode() for found in _CITATION.findall(encode(resources))}


def with_all_cited(actor: Actor, references: Collection[str], types: Collection[str]) -> list[Resource]:
    """Those of the records that have these types, and what they cite in turn. Raises `Refused`."""
    found: list[Resource] = []
    asked, waiting = set[str](), set(references)
    while waiting:
        named = {id_: name for name, _, id_ in (one.partition("/") for one in waiting) if name in types}
        read = gate.read_directory(actor, {*named.values()}, named) if named else []
        found += read
        asked |= waiting
        waiting = cited_in_directory(read) - asked
    return found
