"""Tells apart the clinicians to whom different sources give the same staff number.

An account and an admission are matched by staff number, and either may come first. The plain number `77` belongs to the
first clinician who is known by it. Anyone else with that number goes by `SOURCE|77`. The table `StaffNumber` remembers
whom each of these stands for.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from ehr.fhir.codec import Resource, decode
from ehr.fhir.elements import texts
from ehr.fhir.identifiers import folded
from ehr.gate.lookups import practitioner_id
from ehr.gate.store.records import RecordStore
from policies.accounts.users import AccountError
from policies.engine.policy import ADMITTING_FEED
from policies.models import Account, StaffNumber, open_name, seal_name
from policies.wards.wards import staff_number_of
from privacy.models import organisation_keys

# The source of an import that names none, and the one that all HL7 senders share. Neither says which system it was.
SHARED_SOURCES = ("default", "hl7v2")
_TITLES = frozenset({"dr", "doctor", "prof", "mr", "mrs", "ms", "md", "rn", "np", "phd", "jr", "sr"})


class Clinician(msgspec.Struct, frozen=True):
    """What is known of someone who has a staff number. An empty member is unknown."""

    source: str = ""
    system: str = ""  # of the identifier
    name: frozenset[str] = frozenset()  # its words, without titles and initials

    @classmethod
    def of(cls, source: str, system: str = "", name: str = "") -> Self:
        words = (word for word in folded(name[:400]) if word not in _TITLES and (len(word) > 1 or not word.isascii()))
        return cls("" if source in SHARED_SOURCES else source, system, frozenset(words))

    def is_same(self, other: Self) -> bool:
        """Whether two who have one number are one person. Two sources must show it, by the name or by the system."""
        systems_differ = bool(self.system and other.system) and self.system != other.system
        if self.source and self.source == other.source and not systems_differ:
            return True
        if self.name and other.name:
            return not self.has_other_name(other)
        if self.system and other.system:
            return not systems_differ
        return not (self.source and other.source)

    def has_other_name(self, other: Self) -> bool:
        """Names agree if they share two words, or the only word of one. Beside a shared word, `Rob` is `Robert`."""
        alike = {
            (one, word) for one in self.name for word in other.name if one.startswith(word) or word.startswith(one)
        }
        shared = min(len({one for one, _ in alike}), len({word for _, word in alike})) if self.name & other.name else 0
        return shared < min(2, len(self.name), len(other.name))


class Resolved(NamedTuple):
    code: str  # the number, with or without its source. It is empty if both forms stand for other people.
    is_new_collision: bool = False


def resolve(number: str, clinician: Clinician, *, remember: bool) -> Resolved:
    """Returns the form of the number that stands for this clinician. Only a trusted writer may `remember` it."""
    own = _with_source(number, clinician)
    known = _known([own, number])
    for code, earlier in known.items():
        if earlier.is_same(clinician):
            blanks = {
                name: getattr(clinician, name) for name in earlier.__struct_fields__ if not getattr(earlier, name)
            }
            if remember and any(blanks.values()):
                _row(code, replace(earlier, **blanks)).save()
            return Resolved(code)
    code = own if number in known or _is_another_accounts(number, clinician) else number
    if code in known:
        return Resolved("")
    if not remember:
        return Resolved(code)
    StaffNumber.objects.bulk_create([_row(code, clinician)], ignore_conflicts=True)
    if not _known([code])[code].is_same(clinician):  # another transaction has just taken it
        return resolve(number, clinician, remember=True)
    return Resolved(code, is_new_collision=code == own)


def possible_codes(number: str, clinician: Clinician) -> list[str]:
    """For a consent, which must also bind an account that gets the number later, in either form."""
    own = _with_source(number, clinician)
    known = _known([own, number])
    is_anothers = number in known and (own in known or known[number].has_other_name(clinician))
    return [own] if is_anothers and not known[number].is_same(clinician) else [own, number]


class Identity(NamedTuple):
    """How records name the user of an account."""

    entry: str  # the id of their Practitioner in the directory, if it has been imported
    code: str  # their staff number, with its source if that is needed


def identify(number: str, *, source: str, name: str, account: Account | None = None) -> Identity:
    """For a new account, or for `account`. Raises `AccountError` if the number seems to be someone else's."""
    if not (number := number.removeprefix("Practitioner/")):
        return Identity("", "")
    entry = practitioner_id(source, number) or ""
    user = Clinician.of(source, name=(entry and name_in_directory(entry)) or name)
    if entry or user.source:
        code = resolve(number, user, remember=True).code
    else:
        code, first = number, _known([number]).get(number)
        if first and first.has_other_name(user) and _several_feeds_admit():
            raise _someone_elses(number, f"someone of another name in the source {first.source or source!r}")
    if not (account and account.staff_number == staff_number_of(code)):
        for other, colleague in _accounts_with(code):  # a deactivated account counts, since it can be reactivated
            is_same = other.practitioner == entry if entry and other.practitioner else user.name and colleague.name
            if not is_same or colleague.has_other_name(user):
                freeing = f"`wardkey user set {other.username} --practitioner ''`"
                raise _someone_elses(number, f"the user {other.username}; to take it from them, run {freeing}")
    return Identity(entry, code)


def name_in_directory(entry: str) -> str:
    store = RecordStore(organisation_keys())
    return "".join(name_of(decode(store.content(one))) for one in store.by_id([entry], bodies=True).values())


def name_of(practitioner: Resource) -> str:
    return " ".join(word for part in ("given", "family", "text") for word in texts(practitioner, f"name.{part}"))


def _someone_elses(number: str, whose: str) -> AccountError:
    return AccountError(
        f"the practitioner number {number[:64]!r} belongs to {whose}; if another system gives it to this user, name"
        " that feed or source with --source"
    )


def _is_another_accounts(number: str, clinician: Clinician) -> bool:
    """An account's own name counts only if there is room for doubt, since hospitals spell one name in many ways."""
    accounts = [(account, user) for account, user in _accounts_with(number) if account.is_active]
    others = [account for account, user in accounts if user.has_other_name(clinician)]
    return bool(others) and (len(accounts) > 1 or bool(others[0].practitioner) or _several_feeds_admit())


def _accounts_with(code: str) -> Iterator[tuple[Account, Clinician]]:
    for one in Account.objects.filter(staff_number=staff_number_of(code)) if code else ():
        name = (one.practitioner and name_in_directory(one.practitioner)) or one.full_name
        yield one, Clinician.of("", name=name)


def _several_feeds_admit() -> bool:
    return Account.objects.filter(role=ADMITTING_FEED, is_active=True).count() > 1


def _with_source(number: str, clinician: Clinician) -> str:
    return f"{clinician.source}|{number}"


def _known(codes: Sequence[str]) -> dict[str, Clinician]:
    """Returns whom each code stands for, in the order given, and leaves out a code that stands for nobody yet."""
    hashes = {code: staff_number_of(code) for code in codes}
    rows = StaffNumber.objects.in_bulk(hashes.values())
    sealed = ((code, rows[id_]) for code, id_ in hashes.items() if id_ in rows)
    return {code: msgspec.json.decode(open_name(row.sealed, _place(row.id)), type=Clinician) for code, row in sealed}


def _row(code: str, clinician: Clinician) -> StaffNumber:
    id_ = staff_number_of(code)
    return StaffNumber(id_, seal_name(msgspec.json.encode(clinician).decode(), _place(id_)))


def _place(id_: str) -> str:
    return f"staff-number/{id_}"
