"""Checking each member of a cohort against the consents that the log gives them."""

from collections.abc import Callable, Iterator

from policies.engine import cohorts
from policies.engine.events import CohortRead, Event
from policies.engine.replay import UNTOUCHED, World


def cohort_faults(part: CohortRead, event: Event, world: World, length: Callable[[str], int]) -> Iterator[str]:
    """A position must be past the member's last change of consent, so their consents there are those now in force."""
    if len(part.members) % cohorts.MEMBER_SIZE:
        yield "the cohort's list of members is malformed"
        return
    context, last = world.before(event), ""
    admitted: dict[cohorts.Form, bool] = {}
    for member, position in cohorts.unpack(part.members):
        patient = world.patients.get(member, UNTOUCHED)
        form = tuple(patient.consents.values())
        if form not in admitted:
            admitted[form] = cohorts.admits(context, form, event.purpose)
        if member <= last:  # their own log would not find the entry
            yield f"the cohort lists {member} twice or out of order"
        elif not 0 < position <= length(member):
            yield f"the cohort cites position {position} of {member}, whose chain has {length(member)} events"
        elif position < patient.settled:
            yield f"the cohort holds {member} by consents read at position {position}, which had changed since"
        elif patient.erased_under is not None or not admitted[form]:
            yield f"the cohort holds {member}, who had not consented at position {position}"
        last = member
