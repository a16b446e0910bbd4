"""Keeps a referral's letter (its ServiceRequest) and the access that it grants in step: when one ends, both do."""

from collections.abc import Collection, Mapping
from datetime import date

from ehr.fhir.elements import first
from ehr.gate.dependents import encounters
from ehr.gate.dependents.dependents import Dependents, look_again
from ehr.gate.readers import patient_if_reader, readers
from ehr.metadata.records import RecordMetadata
from ehr.metadata.states.referrals import STATES, Name, is_letter, state_of
from ehr.metadata.summaries import ListSummary
from ehr.notifications import Link
from ehr.periods import Period, day_of, moment_of
from policies.engine.events import RelationshipSet
from policies.ledger import Chain
from policies.models import Account
from policies.wards import referrals
from policies.wards.referrals import Referral

_DAY = 86_400_000


def follow(dependents: Dependents) -> None:
    edit, ends = dependents.edit, dict[str, int]()
    for before, after, _ in dependents.changed("ServiceRequest"):
        if before and is_letter(before):
            ends[after.id] = _end_of(after)
            if ends[after.id] > _end_of(before):
                dependents.refuse(after, "a referral can't be renewed or lengthened, so make another")
    # A letter that comes back when a merge is undone may have ended in the other chart.
    ends |= {id_: _end_of(one) for id_ in edit.copied if is_letter(one := edit.records[id_]) and not one.withdrawn}
    if (cancelled := encounters.cancelled(dependents)) or ends:
        _settle(dependents, ends, cancelled)


def catch_up(dependents: Dependents) -> None:
    if any(map(is_letter, dependents.stored("ServiceRequest"))):
        _settle(dependents, {}, ())


def follow_care(chain: Chain) -> bool:
    """Call it in the transaction of an act that ends or shortens someone's care. Returns whether there are referrals.

    Their access ends now. Their letters say so once the caller, or else the scheduler, has run `catching_up`.
    """
    if found := bool(referrals.follow(chain)):
        look_again(chain.name, day_of(chain.context.time))
    return found


def _settle(dependents: Dependents, ends: Mapping[str, int], cancelled: Collection[str]) -> None:
    edit = dependents.edit
    foreseen = referrals.foresee(edit.chain, ends, cancelled)
    for letter in filter(is_letter, dependents.stored("ServiceRequest") if foreseen or not cancelled else ()):
        referral, before = foreseen.get(letter.id), edit.before.get(letter.id, letter)
        _write_end(dependents, letter, referral)
        if referral and _end_of(before) > edit.chain.context.time >= referral.end and letter.id not in edit.copied:
            _tell(dependents, letter, referral)

    def end_access(chain: Chain) -> None:
        settled, now = referrals.follow(chain, ends, cancelled), chain.context.time
        if any(max(one.end, now) < foreseen.get(id_, one).end for id_, one in settled.items()):
            look_again(chain.name, dependents.day)  # reception has changed the care team in the meantime

    if foreseen:
        dependents.then(end_access)


def _write_end(dependents: Dependents, letter: RecordMetadata, referral: Referral | None) -> None:
    stated, now = _end_of(letter), dependents.edit.chain.context.time
    end = min(stated, referral.end) if referral else stated
    if not stated or now < stated == end:
        return
    content = dependents.edit.content(letter)
    state: Name = "active" if now < end else "ended" if stated <= now and stated - end < _DAY else "withdrawn"
    last_day = min(day_of(end - 1) if state == "active" else dependents.day, day_of(stated - 1)).isoformat()
    if (state, last_day) != ("active", _summary(letter).last_day):
        period = first(content, "occurrencePeriod") | {"end": last_day}
        dependents.amend(letter, content | {"status": STATES[state].status, "occurrencePeriod": period})


def _tell(dependents: Dependents, letter: RecordMetadata, referral: Referral) -> None:
    patient, made = dependents.edit.chain.name, moment_of(letter.versions[0].saved)
    message = f"The referral that was made to you on {made} has been withdrawn."
    dependents.tell(lambda chain: referred_staff(chain, referral.to), message)
    message = f"The referral that you made on {made} has been withdrawn."
    dependents.tell(lambda chain: [referral.by.removeprefix("user:")], message)
    message = "A referral of yours has been withdrawn."
    dependents.tell(lambda chain: patient_if_reader(chain, letter.id), message, Link("privacy", (patient,)))


def referred_staff(chain: Chain, holder: str) -> list[str]:
    """Returns the accounts to which a referral to this holder opens the chart, or opened it."""
    column = "id" if referrals.tie_of(holder) == "care" else "organisation"
    staff = Account.objects.filter(**{column: holder.partition(":")[2]}, service=False).values_list("id", flat=True)
    return readers(chain, chain.name, staff, also=[RelationshipSet(referrals.tie_of(holder), holder)])


def _summary(letter: RecordMetadata) -> ListSummary:
    return letter.summary or ListSummary()


def _end_of(letter: RecordMetadata) -> int:
    """Returns when the letter says that access ends, or 0 if it grants none."""
    summary = _summary(letter)
    if letter.withdrawn or not summary.last_day or not STATES[state_of(summary)].opens_chart:
        return 0
    return Period(day := date.fromisoformat(summary.last_day), day).end
