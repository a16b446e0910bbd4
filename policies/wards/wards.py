"""The hospital's wards, and the codes by which other systems name wards and practitioners."""

from collections import Counter
from collections.abc import Iterable

from policies import ledger
from policies.actors import Actor
from policies.engine.events import WardSet
from policies.models import Account, Ward, seal_name, spelling
from privacy.models import organisation_keys

LONGEST_CODE, MOST_WARDS = 100, 2000


class WardError(ValueError):
    """Nothing was changed; the message says why."""


class UnknownWard(WardError):
    def __init__(self, code: str) -> None:
        super().__init__(f"there is no ward {code[:LONGEST_CODE]!r}; add it with `wardkey ward add`")


def ward_id(code: str) -> str:
    """The id is derived from the code, so an admission and its ward match whichever arrives first."""
    return organisation_keys().pseudonym("ward", spelling(code))[:8].hex()


def staff_number_of(code: str) -> str:
    """Returns the keyed hash under which the log holds a staff number, or an empty string for no number."""
    bare = spelling(code).removeprefix("practitioner/")
    return organisation_keys().pseudonym("staff-number", bare)[:8].hex() if bare else ""


def present_wards() -> list[Ward]:
    """Lists the wards that have not been removed, in order of name."""
    return sorted((one for one in Ward.objects.all() if not one.is_removed), key=lambda one: one.name.casefold())


class WardFinder:
    """Finds wards by code, by the code that they were added with or, where only one has it, by name."""

    def __init__(self) -> None:
        wards, self._ids = present_wards(), dict[str, str]()
        for ward in wards:
            name = spelling(ward.name)
            self._ids[name] = "" if name in self._ids else ward.id
        self._ids |= {spelling(ward.code): ward.id for ward in wards}
        self._present = {ward.id for ward in wards}

    def find(self, code: str) -> str:
        """The ward's id, or an empty string."""
        return self._ids.get(spelling(code)) or (id_ if (id_ := ward_id(code)) in self._present else "")

    def require(self, code: str) -> str:
        if not (found := self.find(code)):
            raise UnknownWard(code)
        return found


def ward_ids(codes: Iterable[str]) -> tuple[str, ...]:
    """Returns the wards' ids, sorted as an account holds them. Raises `UnknownWard`."""
    return tuple(sorted(set(map(WardFinder().require, codes))))


def ward_names(*, ever: bool = False) -> dict[str, str]:
    """Returns each ward's name by its id, in order of name. With `ever`, it includes removed wards and is unsorted."""
    return {one.id: one.name for one in (Ward.objects.all() if ever else present_wards())}


def member_counts() -> Counter[str]:
    """Counts the active members of each ward, by the ward's id."""
    listed = Account.objects.filter(is_active=True).exclude(wards="").values_list("wards", flat=True)
    return Counter(ward for wards in listed for ward in wards.split())


def all_wards(*, by: Actor) -> list[tuple[Ward, int]]:
    """Lists the wards in order of name, each with its number of members."""
    with ledger.organisation(by) as home:
        home.record("administer", details={"listed": "wards"})
    members = member_counts()
    return [(one, members[one.id]) for one in present_wards()]


def introduce_wards(codes: Iterable[str]) -> list[WardSet]:
    """The changes that add those of the wards that do not exist yet, for an `administer` event. Raises `WardError`."""
    known = WardFinder()
    new = {change.id: change for code in codes if not known.find(code) and (change := _ward(code))}
    if new and len(present_wards()) + len(new) > MOST_WARDS:
        raise WardError(f"a hospital has at most {MOST_WARDS:,} wards")
    return list(new.values())


def add_wards(*, by: Actor, codes: Iterable[str]) -> int:
    """Returns how many were new."""
    with ledger.organisation(by) as home:
        changes = introduce_wards(codes)
        home.record("administer", changes=changes)
    return len(changes)


def name_ward(*, by: Actor, code: str, name: str) -> None:
    """Gives the ward the name that pages show, and adds it if it is new."""
    with ledger.organisation(by) as home:
        stored = Ward.objects.filter(id=WardFinder().find(code)).first()
        if stored is None:
            introduce_wards([code])  # checks the limit
        home.record("administer", changes=[_ward(stored.code, name, stored.id) if stored else _ward(code, name)])


def rename_ward(*, by: Actor, code: str, name: str = "", new_code: str = "") -> Ward:
    """Its members, rota, patients and the consents that name it all stay. Raises `WardError`."""
    with ledger.organisation(by, change=True) as home:
        finder = WardFinder()
        ward = Ward.objects.get(id=finder.require(code))
        for text in filter(None, (name, new_code)):
            if finder.find(text) not in ("", ward.id):
                raise WardError(f"{text[:LONGEST_CODE]!r} stands for another ward")
        kept = "" if ward.name == ward.code else ward.name
        home.record("administer", changes=[_ward(new_code or ward.code, name or kept, ward.id)])
    return Ward.objects.get(id=ward.id)


def as_removed(ward: Ward) -> WardSet:
    """Returns the change that removes a ward. Its name stays, for the logs of the patients who were there."""
    return WardSet(ward.id, seal_name(f"{ward.code}\n{ward.name}\nremoved", f"ward/{ward.id}"))


def _ward(code: str, name: str = "", id_: str = "") -> WardSet:
    code, name = " ".join(code.split()), " ".join(name.split())
    if not code or not all(len(text) <= LONGEST_CODE and text.isprintable() for text in (code, name)):
        raise WardError(f"a ward's code and its name each have 1 to {LONGEST_CODE} printable characters")
    id_ = id_ or ward_id(code)
    return WardSet(id_, seal_name(f"{code}\n{name or code}", f"ward/{id_}"))
