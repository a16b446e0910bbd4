"""The people and records that a consent form offers. Each list holds only what its reader may know of."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import F

from ehr import gate
from ehr.consent.drafting import Named
from ehr.oversight.explanations.audience import WhoSees
from policies.editing.wording import capital
from policies.engine import Role
from policies.engine.events import HOME, WARD
from policies.engine.terms import RESEARCH, lineage
from policies.models import Account, Organisation
from policies.wards.wards import ward_names
from wardkey.portal.consent import words
from wardkey.portal.consent.choosing.records import RECORD_TYPES, practitioners, records
from wardkey.portal.consent.opening import Privacy
from wardkey.portal.picker import Choice, Lists, Source, accounts

Choices = list[tuple[str, str]]


@dataclass(frozen=True)
class Options:
    tied: Choices  # those who reach the chart now
    proxies: frozenset[str]
    others: Source
    visits: Source | None
    records: Source | None
    authors: Source
    purposes: Choices

    def named(self, handle: str) -> Named:
        if label := dict(self.tied).get(handle):
            return Named(handle, label)
        return next(
            Named(handle, one.label) for source in (self.others, self.authors) if (one := source.choice(handle))
        )


def staff() -> Source:
    """The hospital's own people, by name and role."""
    employed = Account.objects.filter(organisation=HOME, is_active=True, service=False)
    return Lists(accounts(employed.exclude(role="operator"), _account))


def options_for(privacy: Privacy) -> Options:
    typing = "HX-Request" in privacy.request.headers  # then only a picker's list is taken from the page
    reaches = [] if typing else [one for one in gate.read(privacy.actor, WhoSees(privacy.patient)).reaches if one.name]
    tied = {
        ":".join(one.handle.split(":")[:2]): _person(one.name, one.role) if one.handle[0] == "u" else one.name
        for one in reaches
    }
    roles = privacy.opened.release.permissions.context.policy.roles
    bound = {name: role for name, role in roles.items() if _bound_by_consent(role)}
    employed = Account.objects.filter(role__in=bound, is_active=True).exclude(organisation=None)
    people = employed.filter(organisation=HOME)

    def groups(_: str) -> Iterator[Choice]:
        yield from (Choice(f"role:{name}", f"all {words.everyone_in(name)}", "Everyone in a job") for name in bound)
        # An organisation with no account may be a private payer, whose name is another patient's business.
        for one in Organisation.objects.filter(id__in=employed.values("organisation")).exclude(id=HOME):
            yield Choice(f"org:{one.id}", one.name, "Organisation")
        yield from (Choice(WARD + id_, name, "Everyone who works on a ward") for id_, name in ward_names().items())
        members = employed.exclude(groups=F("practitioner")).values_list("groups", "practitioner")
        teams = {team for names, practitioner in members for team in names.split() if team != practitioner}
        yield from (Choice(f"group:{team}", f"the team {team}") for team in teams)

    clinicians = people.filter(role__in=[name for name, role in bound.items() if role.clinical])
    purposes = {code for role in bound.values() for code in role.purposes if RESEARCH not in lineage(code)}
    return Options(
        tied=_by_label(list(tied.items())),
        proxies=frozenset(one.handle for one in reaches if "proxy" in one.ties),
        others=Lists(groups, accounts(people, _account)),
        visits=records(privacy, ["Encounter"]),
        records=records(privacy, RECORD_TYPES),
        authors=Lists(practitioners(privacy), accounts(clinicians, _account)),
        purposes=_by_label([(code, capital(words.purpose(code))) for code in purposes]),
    )


def _bound_by_consent(role: Role) -> bool:
    rules = role.rules_for("read")
    return bool(rules) and not role.above_consent and all("self" not in rule.ties for rule in rules)


def _account(account: Account) -> Choice:
    return Choice(f"user:{account.id}", _person(account.display_name, account.role))


def _person(name: str, role: str) -> str:
    return f"{name} ({words.role(role).lower()})"


def _by_label(choices: Choices) -> Choices:
    return sorted(choices, key=lambda choice: choice[1].casefold())
