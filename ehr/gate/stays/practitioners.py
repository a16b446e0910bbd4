"""Turns a record's references to practitioners into the handles of their accounts."""

from collections.abc import Sequence
from functools import cached_property

from ehr.fhir.elements import Element, text
from ehr.fhir.references import identifiers_of
from ehr.gate.stays import staff_numbers
from ehr.gate.stays.references import MOST_NAMES, References, searched_for
from ehr.gate.stays.staff_numbers import SHARED_SOURCES, Clinician, name_in_directory, name_of
from ehr.metadata.records import RecordMetadata
from ehr.notifications import notify, with_power
from ehr.provisions.codes import RECIPIENT
from policies.engine.events import STAFF_NUMBER
from policies.ledger import Chain
from policies.models import Account
from policies.wards.wards import staff_number_of

_FEED = "feed:"  # begins the user name of a feed's account


class Practitioners:
    """Finds the practitioners that one record names. Only a `trusted` import settles whose a staff number is."""

    def __init__(self, chain: Chain, references: References, *, trusted: bool) -> None:
        self._chain, self._references, self._record = chain, references, references.record
        self._remember = trusted and self._record.versions[-1].imported
        self._importer = next((one.by for one in reversed(self._record.versions) if one.imported), "")

    @cached_property
    def _source(self) -> str:
        """The feed that sent the record, or else its source. All HL7 feeds store their records under one source."""
        feeds = Account.objects.filter(id=self._importer, username__startswith=_FEED)
        return (feeds.values_list("username", flat=True).first() or "").removeprefix(_FEED) or self._record.source

    def handles(self, reference: Element) -> set[str]:
        """Returns the handles by which that person's account is known, even if it has not been opened yet."""
        references, name = self._references, text(reference, "display")
        if text(reference, "identifier.system") == RECIPIENT:
            handle = text(reference, "identifier.value")
            return {handle} if handle.startswith("user:") and handle[5:].isalnum() and len(handle) <= 37 else set()
        if person := references.contained(reference):
            is_practitioner = person.get("resourceType") == "Practitioner"
            return self._numbers(identifiers_of(person), name_of(person) or name) if is_practitioner else set()
        entry = references.in_directory(link := references.link(reference))
        if entry and entry.type == "PractitionerRole":
            entry, name = references.cited_by(entry, "practitioner"), ""
        if entry and entry.type == "Practitioner":
            return self._of_entry(entry, name)
        if link is None or link.found or link.type != "Practitioner":
            return set()
        # The directory does not have them yet.
        numbers = self._numbers(identifiers_of(reference) or [searched_for(link.means)], name)
        return numbers | ({f"group:{link.id}"} if link.id else set())

    def _of_entry(self, entry: RecordMetadata, name: str) -> set[str]:
        """Two HL7 feeds that send one number with no authority share an entry, which has the first one's name."""
        is_own = entry.versions[0].by == self._importer or self._source in (entry.source, *SHARED_SOURCES)
        numbers = self._numbers(_identifiers(entry), name or (name_in_directory(entry.id) if is_own else ""))
        if name and not is_own:
            first = Clinician.of("", name=name_in_directory(entry.id))
            if first.has_other_name(Clinician.of("", name=name)):
                return numbers
        return numbers | {f"group:{entry.id}"}

    def _numbers(self, identifiers: Sequence[str], name: str) -> set[str]:
        handles = set()
        for system, _, number in (one.rpartition("|") for one in identifiers[:MOST_NAMES]):
            if not staff_number_of(number):
                continue
            found = staff_numbers.resolve(number, Clinician.of(self._source, system, name), remember=self._remember)
            if found.code:
                handles.add(STAFF_NUMBER + staff_number_of(found.code))
            if found.is_new_collision:
                self._report(number[:64])
        return handles

    def _report(self, number: str) -> None:
        news = (
            f"The source {self._source} seems to give the staff number {number} to a second clinician, so its"
            " admissions open no chart to the first. If the second has an account, the operator can link it with"
            f" `wardkey user set NAME --practitioner {number} --source {self._source}`."
        )
        notify(self._chain, with_power(self._chain, "administer"), news)


def handles_of(practitioner: RecordMetadata) -> set[str]:
    """Returns the handles of every account that is, or may come to be, this entry of the directory."""
    name, handles = name_in_directory(practitioner.id), {f"group:{practitioner.id}"}
    for system, _, number in (one.rpartition("|") for one in _identifiers(practitioner)[:MOST_NAMES]):
        codes = staff_numbers.possible_codes(number, Clinician.of(practitioner.source, system, name))
        handles.update(STAFF_NUMBER + staff_number_of(code) for code in codes if staff_number_of(number))
    return handles


def _identifiers(practitioner: RecordMetadata) -> list[str]:
    """Its id counts too, unless that is a serial number, which could be a colleague's, or was made up for HL7."""
    is_generated = practitioner.key.isdigit() or practitioner.source == "hl7v2"
    return [*([] if practitioner.identifiers and is_generated else [practitioner.key]), *practitioner.identifiers]
