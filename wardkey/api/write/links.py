"""Resolves the references in a request's writes, to each other and to stored records.

Labels don't spread along a dangling reference, so a reference that could never be resolved is refused.
"""

from collections.abc import Mapping
from typing import Any

from ehr.fhir.binaries import resource_address
from ehr.fhir.bundle_references import Candidate, Resolver
from ehr.fhir.codec import Resource
from ehr.fhir.references import TooDeep, attachments_in, is_conditional, references_in, target_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from wardkey.api.caller import Caller
from wardkey.api.outcomes import Issue, Problem
from wardkey.api.write.conditional_references import StoredRecords
from wardkey.api.write.writes import Write, stored_copy

_NO_ENTRY = Issue("not-found", "Not stored: no entry of this request has that urn:uuid as its fullUrl.")
_NO_MATCH = Issue(
    "not-found",
    "Not stored: the conditional reference matches no entry, and no record that you may see. It takes one"
    " `identifier` or `_id`.",
)
_NOT_IN_DIRECTORY = "Not stored: no such {} is in the directory. Import it first, or cite it by `identifier` alone."
_SEVERAL = Issue("multiple-matches", "Not stored: the reference matches more than one entry or record. Cite one by id.")


class Links:
    def __init__(self, caller: Caller, writes: Mapping[Write, str]) -> None:
        """Each write comes with the id of the record that it updates, or the key of the one that it creates."""
        self._caller, self._keys = caller, writes
        # What each reference means, as Type/key. The two look-ups add to it.
        self.found: dict[Write, dict[str, str]] = {write: {} for write in writes}
        self._searches: list[tuple[Write, str, str]] = []  # each with its element and its conditional reference
        self._earlier: dict[Write, set[str]] = {}
        request = Resolver(self._candidate(write) for write in writes)
        for write in (one for one in writes if not one.has_nothing_to_do):
            self._resolve_within(request, write)
        self._stored = StoredRecords(caller, (key for _, _, key in self._searches))

    def look_up_patients(self) -> None:
        for write, element, key in self._searches:
            if target_of(key).type == "Patient":
                self._take_match(write, element, key, self._stored.matches(key))

    def look_up_the_rest(self, owners: Mapping[Write, str]) -> None:
        for write, element, key in self._searches:
            if target_of(key).type != "Patient":
                self._take_match(write, element, key, self._stored.matches(key, owners[write]))

    def _candidate(self, write: Write) -> Candidate:
        key, incoming = self._keys[write], self._caller.incoming
        return Candidate(write.resource, f"{write.type}/{key}", incoming(write.sent_id) or key, incoming(write.url))

    def _resolve_within(self, request: Resolver, write: Write) -> None:
        literal, url = _use_own_ids(self._caller, write.resource), self._caller.incoming(write.url)
        try:
            references = dict.fromkeys(references_in(write.resource))
        except TooDeep:
            raise write.problem(422, "too-costly", f"The resource is not read: {TooDeep.reason}.") from None
        for element, key in references:
            matches = request.matches(key, url)
            if len(matches) == 1 or key.startswith("urn:uuid:") or (matches and key in literal):
                self._take_match(write, element, key, matches)
            elif key in literal and is_conditional(key):
                self._searches.append((write, element, key))

    def _take_match(self, write: Write, element: str, key: str, matches: set[str]) -> None:
        if len(matches) == 1:
            [self.found[write][key]] = matches
        elif key not in self._stored_references(write):
            where = f"{write.where}.{element}" if element in write.resource else write.where
            issue = _SEVERAL if matches else _NO_ENTRY if key.startswith("urn:") else _NO_MATCH
            if issue is _NO_MATCH and (name := target_of(key).type) in DIRECTORY_TYPES - CHART_TYPES:
                issue = Issue("not-found", _NOT_IN_DIRECTORY.format(name))
            raise Problem(422, issue._replace(where=where))

    def _stored_references(self, write: Write) -> set[str]:
        """Returns the references that the record has already. An update may keep one that dangles."""
        if write.id is not None and write not in self._earlier:
            self._earlier[write] = {key for _, key in references_in(stored_copy(self._caller, write))}
        return self._earlier.get(write, set())


def _use_own_ids(caller: Caller, resource: Resource) -> set[str]:
    """Replaces the caller's ids by Wardkey's, in place. Returns the literal and conditional references."""
    literal = set()
    pending: list[Any] = [resource]
    while pending:
        node = pending.pop()
        if type(node) is dict:
            if type(node.get("reference")) is str:
                node["reference"] = caller.incoming(node["reference"])
                literal.add(node["reference"])
            pending += node.values()
        elif type(node) is list:
            pending += node
    for attachment in attachments_in(resource):
        if type(url := attachment.get("url")) is str and "Binary/" in url:
            attachment["url"] = caller.incoming(resource_address(url))
    return literal
