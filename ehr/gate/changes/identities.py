"""Judging a Patient that comes again under the same id and describes someone else."""

from ehr.fhir.codec import Resource
from ehr.metadata.people import differences, is_provisional, person_of, record_numbers
from ehr.metadata.records import RecordMetadata
from ehr.metadata.submissions import AnotherPerson, Fault, Submission


def changed_identity(stored: RecordMetadata, arriving: Submission, patient: Resource) -> Fault | None:
    """Returns a notice if the Patient differs and may replace the stored one. Raises `AnotherPerson`.

    A trauma patient or a newborn gets their real name under the record number that they had. From a file, which may be
    another system's, that is not believed of someone who already had a real name and a national id.
    """
    assert stored.person
    person, other = stored.person, person_of(patient, None)
    traits, provisional = differences(person, other), is_provisional(person)
    is_same_key = stored.source == arriving.source and (stored.key == arriving.key or arriving.renumbered)
    if is_same_key and len(traits) < 2:
        if arriving.common_id and person.terms and person.terms.isdisjoint(other.terms):
            reason = "a stored patient has this id, and shares no name, birth date or identifier with it"
            raise AnotherPerson(Fault(arriving, f"{reason}; name the source"))
        return None
    differ = " and ".join(traits) or "ids"
    has_same_number = not record_numbers(patient).isdisjoint(stored.identifiers)
    if not is_same_key or not (arriving.live or (has_same_number and (provisional or not person.secrets))):
        reason = f"another person has this id already (the {differ} differ); import this one under another source"
        raise AnotherPerson(Fault(arriving, reason))
    if provisional:
        return Fault(arriving, "the patient has been identified, so their details have changed")
    reason = f"the {differ} have changed under one record number, so it may be another person"
    return Fault(arriving, reason, for_officer=True)
