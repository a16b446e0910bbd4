"""Grants the access that a referral gives, and ends it when the referrer's own access ends.

A holder has one tie with a patient, however many reasons there are for it. The reasons are in the patient's log: what
reception granted, and each referral with who made it. A referral lasts no longer than its referrer's own care, so the
end of one tie can end a line of them.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from audit.models import Event as Stored
from policies.engine.acts import ACTS
from policies.engine.events import Event, RecordsWritten, RelationshipEnded, RelationshipSet
from policies.engine.rules.denial import LONGEST_FOLLOW_UP
from policies.engine.terms import Tie
from policies.engine.wards import involvement
from policies.ledger import Chain, Details, history, open_details

_ENDING = "end-referral"
_ACTS = [name for name, act in ACTS.items() if "care" in act.ties]
_REFERRALS, _GRANTED = "referrals", "granted"  # among an event's sealed details
_FOREVER = 2**62


class Referral(msgspec.Struct, frozen=True):
    letter: str  # the id of its record
    by: str  # a handle, like `to`
    to: str
    end: int
    follow_up: int = 0  # until when it may outlast the stay or the cover through which its referrer had the patient
    stays: tuple[str, ...] = ()  # the ids of those stays' encounters


class _Reasons(NamedTuple):
    granted: dict[str, int]  # until when each holder has the patient without a referral
    referrals: dict[str, Referral]  # by letter


def tie_of(holder: str) -> Tie:
    return "care" if holder.startswith("user:") else "referral"


def grant(chain: Chain, letter: str, to: str, end: int) -> None:
    """Logs the actor's referral. A tie that lasts longer is kept."""
    context, referral = chain.context, Referral(letter, f"user:{chain.actor.id}", to, end)
    if (actor := context.actor) and "care" in context.involvement.ties:
        each = (
            (one, involvement(context.policy, actor, context.rota, [one], (), context.time))
            for one in context.assignments
        )
        stays = sorted({one.record for one, involved in each if "care" in involved.ties})
        referral = replace(referral, follow_up=context.time + LONGEST_FOLLOW_UP, stays=tuple(stays))
    held = _held(chain, to)
    changes = [] if held and (held.end or _FOREVER) >= end else [RelationshipSet(tie_of(to), to, end=end)]
    chain.record("refer", changes=changes, details={_REFERRALS: [referral]})


def foresee(chain: Chain, ends: Mapping[str, int] = {}, cancelled: Collection[str] = ()) -> dict[str, Referral]:
    """Every referral by its letter, as `follow` would leave it."""
    return _settled(_read(chain), chain.context.time, ends, cancelled)


def follow(chain: Chain, ends: Mapping[str, int] = {}, cancelled: Collection[str] = ()) -> dict[str, Referral]:
    """Ends or shortens each referral whose basis has ended, and its tie. Returns every referral by its letter.

    Call it in the transaction of an act that takes care away. `ends` gives the time at which some letters now end,
    and `cancelled` the encounters that have turned out not to have taken place.
    """
    reasons, now = _read(chain), chain.context.time
    settled = _settled(reasons, now, ends, cancelled)
    changed = [one for letter, one in settled.items() if one != reasons.referrals[letter]]
    changes = list[RelationshipSet | RelationshipEnded]()
    for holder in sorted({one.to for one in changed}):
        end = max(reasons.granted.get(holder, 0), *(one.end for one in settled.values() if one.to == holder))
        if (held := _held(chain, holder)) and end < (held.end or _FOREVER):
            changes.append(replace(held, end=end) if end > now else RelationshipEnded(held.tie, holder))
    if changed:
        chain.record(_ENDING, changes=changes, details={_REFERRALS: changed})
    return settled


def carry(origin: Chain, target: Chain, copies: Mapping[str, str], joined: Collection[str], act: str) -> bool:
    """In a merge, once the holders in `joined` have been given the survivor. Returns whether there were referrals.

    `copies` gives each record's new id. A merge opens the survivor to no other hospital, so a referral to one ends.
    """
    granted, referrals = _read(origin)
    if not referrals:
        return False
    to_partners = {letter: 0 for letter, one in referrals.items() if tie_of(one.to) == "referral"}
    carried = [
        replace(one, letter=copies[letter], stays=tuple(copies.get(id_, id_) for id_ in one.stays))
        for letter, one in follow(origin, to_partners).items()
        if letter in copies
    ]
    target.record(act, details={_REFERRALS: carried, _GRANTED: {holder: granted.get(holder, 0) for holder in joined}})
    follow(target)
    return True


def _held(chain: Chain, holder: str) -> RelationshipSet | None:
    return next((one for one in chain.context.relationships if (one.tie, one.holder) == (tie_of(holder), holder)), None)


def _settled(reasons: _Reasons, now: int, ends: Mapping[str, int], cancelled: Collection[str]) -> dict[str, Referral]:
    """Access is traced outwards from what reception granted, so two referrals never hold each other up."""
    running = []
    for one in (one for one in reasons.referrals.values() if one.end > now):
        stays = tuple(id_ for id_ in one.stays if id_ not in cancelled)
        follow_up = one.follow_up if stays or not one.stays else 0
        running.append(replace(one, end=min(one.end, ends.get(one.letter, _FOREVER)), follow_up=follow_up, stays=stays))
    reach = dict(reasons.granted)

    def end_of(one: Referral) -> int:
        return min(one.end, max(one.follow_up, reach.get(one.by, 0)))

    while further := [one for one in running if end_of(one) > reach.get(one.to, 0)]:
        for one in further:
            reach[one.to] = max(end_of(one), reach.get(one.to, 0))
    return reasons.referrals | {one.letter: replace(one, end=max(now, end_of(one))) for one in running}


def _read(chain: Chain) -> _Reasons:
    granted, referrals = reasons = _Reasons({}, {})
    for event in history.logged(chain.name, _ACTS):
        details: Details = {} if event.act == "relate" else open_details(event, chain.keys)
        ties = [one for one in event.changes if isinstance(one, RelationshipSet | RelationshipEnded)]
        if _REFERRALS in details:
            referrals |= {one.letter: one for one in msgspec.convert(details[_REFERRALS], list[Referral])}
            granted |= details.get(_GRANTED, {})
        elif event.act == "refer":
            referrals |= {one.letter: one for one in _without_details(event)}
        else:
            for tie in (one for one in ties if one.tie == tie_of(one.holder)):  # it replaces whatever the holder had
                is_set = isinstance(tie, RelationshipSet)
                end = (tie.end or _FOREVER) if isinstance(tie, RelationshipSet) else event.time
                granted[tie.holder] = end if is_set else 0
                cut = [one for one in referrals.values() if one.to == tie.holder and one.end > end]
                referrals |= {one.letter: replace(one, end=end if is_set else 0) for one in cut}
    return reasons


def _without_details(event: Event) -> Iterator[Referral]:
    """Until 0.4.0 the event did not name its letter, which is the new record in the event before it."""
    before = history.decode(Stored.objects.values_list("data", flat=True).get(chain=event.chain, seq=event.seq - 1))
    written = (record for one in before.changes if isinstance(one, RecordsWritten) for record in one.records)
    letter = next((id_ for id_, version, _ in written if version == 1), str(event.seq))
    for tie in event.changes:
        if isinstance(tie, RelationshipSet) and tie.end:
            yield Referral(letter, f"user:{event.actor}", tie.holder, tie.end)
