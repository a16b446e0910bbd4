"""The people and roles that can reach a chart, each with their permissions on it."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from ehr.gate.consent_terms import consent_name
from ehr.gate.reader import ChartReader
from policies.engine.events import DEPARTMENT, HOME, STAFF_NUMBER, WARD, AccountSet, RelationshipSet
from policies.engine.terms import Tie
from policies.engine.wards import counts_for
from policies.ledger import Permissions
from policies.models import Account, Organisation, Rota, Ward


@dataclass(frozen=True, slots=True)
class Onlooker:
    handle: str  # user:ID, org:ID:ROLE or ward:ID:ROLE for their staff, or role:NAME for anyone with that role's ties
    name: str  # empty for a role
    role: str
    organisation: str
    permissions: Permissions

    @property
    def supposed(self) -> bool:
        return self.handle.startswith("role:")


class Onlookers:
    """A reader who does not oversee the chart learns of roles only, under the consents that they can see."""

    def __init__(self, chart: ChartReader) -> None:
        self._asker, self.whole = chart.permissions, chart.access.verdicts.oversees
        self._context = chart.permissions.context
        self._roles = self._context.policy.roles
        if not self.whole:
            seen = {consent_name(id_) for id_, one in chart.metadata(["Consent"]).items() if chart.access.shows(one)}
            consents = {name: root for name, root in self._context.consents.items() if name in seen}
            self._context = self._context._replace(relationships=(), assignments=(), consents=consents)

    def find(self, handle: str) -> Onlooker | None:
        match handle.split(":"):
            case ["role", role] if role in self._roles and not self._roles[role].ties_for("read") & {"self", "proxy"}:
                return self.in_role(role)
            case ["user", id_] if self.whole and id_.isprintable():
                return next(self._people([id_]), None)
            case ["org", id_, _] if self.whole and id_.isprintable():
                return next((one for one in self._staff_of([id_]) if one.handle == handle), None)
            case ["ward", id_, _] if self.whole and id_.isprintable():
                return next((one for one in self._on_wards([id_]) if one.handle == handle), None)
        return None

    def in_role(self, name: str, *, emergency: bool = False) -> Onlooker:
        role, handle = self._roles[name], f"role:{name}"
        ties: Set[Tie] = {"emergency"} if emergency else role.ties_for("read") - {"staff", "emergency"}
        supposed = AccountSet("", name, HOME if role.organisation == "hospital" else None)
        context = self._context._replace(actor=supposed, relationships=[RelationshipSet(tie, handle) for tie in ties])
        return Onlooker(handle, "", name, "", self._asker.supposing(context))

    def everyone(self) -> list[Onlooker]:
        """Returns everyone who has a tie or is named in a consent, and the roles that need no tie."""
        context = self._context
        holders = {one.holder for one in context.relationships if one.holds_at(context.time) and one.tie != "self"}
        assigned = {
            one.holder for one in context.assignments if counts_for(one, "", context.time, context.policy.handover)
        }

        def reaches(name: str, ties: Set[Tie]) -> bool:
            if not self.whole:
                return bool(ties) and not ties & {"self", "proxy"}
            ordered = "order" in ties and DEPARTMENT + name in assigned
            return "staff" in ties or ordered or ("inpatient" in ties and bool(_ids(WARD, assigned)))

        roles = [self.in_role(name) for name, role in self._roles.items() if reaches(name, role.ties_for("read"))]
        if not self.whole:
            return roles
        named = {handle for root in context.consents.values() for part in root.walk() for handle in part.recipients}
        personal = {one for one in holders | assigned if not one.startswith((WARD, DEPARTMENT, "org:"))}
        people = self._people(_ids("user:", personal | named) + _known_as(personal | named) + _covering(personal))
        return [*self._on_wards(_ids(WARD, assigned)), *people, *self._staff_of(_ids("org:", holders)), *roles]

    def _people(self, ids: list[str]) -> Iterator[Onlooker]:
        accounts = Account.objects.filter(id__in=ids, is_active=True).select_related("organisation")
        permissions = self._asker.as_each(accounts)
        for account in accounts:
            employer = account.organisation.name if account.organisation else ""
            yield Onlooker(f"user:{account.id}", account.display_name, account.role, employer, permissions[account.id])

    def _on_wards(self, ids: list[str]) -> Iterator[Onlooker]:
        for ward in Ward.objects.filter(id__in=ids):
            for name, role in self._roles.items():
                if role.organisation == "hospital" and "care" in role.ties_for("read"):
                    on_shift = self._as(AccountSet("", name, HOME, wards=(ward.id,)))
                    yield Onlooker(f"{WARD}{ward.id}:{name}", ward.name, name, "", on_shift)

    def _staff_of(self, ids: list[str]) -> Iterator[Onlooker]:
        for organisation in Organisation.objects.filter(id__in=ids):
            for name, role in self._roles.items():
                if role.organisation == organisation.kind:
                    staff = self._as(AccountSet("", name, organisation.id))
                    yield Onlooker(f"org:{organisation.id}:{name}", organisation.name, name, "", staff)

    def _as(self, supposed: AccountSet) -> Permissions:
        return self._asker.supposing(self._context._replace(actor=supposed))


def _known_as(handles: set[str]) -> list[str]:
    """The accounts that are in one of the groups, or have one of the staff numbers."""
    groups, numbers = set(_ids("group:", handles)), _ids(STAFF_NUMBER, handles)
    grouped = Account.objects.exclude(groups="").values_list("id", "groups") if groups else ()
    numbered = Account.objects.filter(staff_number__in=numbers).values_list("id", flat=True)
    return [*numbered, *(id_ for id_, own in grouped if not groups.isdisjoint(own.split()))]


def _covering(handles: set[str]) -> list[str]:
    """The accounts that cover, at some time, for someone who has one of the handles."""
    rotas = Rota.objects.filter(duties__contains='"colleague"') if handles else ()
    return [one.account for one in rotas if any(duty.holder in handles for duty in one.change.duties)]


def _ids(prefix: str, handles: set[str]) -> list[str]:
    return [handle.removeprefix(prefix) for handle in handles if handle.startswith(prefix)]
