"""The people and records that a consent form offers. Each list holds only what its reader may know of."""

from dataclasses import dataclass

from ehr import gate
from ehr.consent.drafting import Named
from ehr.fhir.codec import Resource
from ehr.fhir.references import references_in
from policies.editing.wording import capital
from policies.engine import Role
from policies.engine.events import HOME
from policies.engine.terms import RESEARCH, lineage
from policies.models import Account, Organisation
from wardkey.portal.consent import words
from wardkey.portal.consent.opening import Privacy
from wardkey.portal.present.chart import Chart, key
from wardkey.portal.present.modifiers import with_cautions
from wardkey.portal.present.values import name_of

RECORD_TYPES = (
    "Condition", "MedicationRequest", "Observation", "DiagnosticReport", "Procedure", "Immunization",
    "DocumentReference", "Claim",
)  # fmt: skip

Choices = list[tuple[str, str]]


@dataclass(frozen=True)
class Options:
    tied: Choices  # those who reach the chart now
    proxies: frozenset[str]
    others: dict[str, Choices]
    visits: Choices
    records: dict[str, Choices]
    authors: Choices
    purposes: Choices

    def named(self, handle: str) -> Named:
        known = dict(self.tied + self.authors + [one for group in self.others.values() for one in group])
        return Named(handle, known[handle])


def staff() -> Choices:
    """The hospital's own people, by name and role."""
    accounts = Account.objects.filter(organisation=HOME, is_active=True, service=False).exclude(role="operator")
    return _by_label([(f"user:{one.id}", _person(one.display_name, one.role)) for one in accounts])


def title(chart: Chart, resource: Resource) -> str:
    entry = chart.entry(resource)
    name = with_cautions(entry.title, resource)
    return f"{name}, {entry.when}" if entry.when else name


def options_for(privacy: Privacy) -> Options:
    """The chart must have been opened with `RECORD_TYPES` and Encounter."""
    chart, actor = privacy.opened.chart, privacy.actor
    reaches = [one for one in gate.read(actor, gate.WhoSees(privacy.patient)).reaches if one.name]
    tied = {
        ":".join(one.handle.split(":")[:2]): _person(one.name, one.role) if one.handle[0] == "u" else one.name
        for one in reaches
    }
    policy = gate.permissions(actor, privacy.patient).context.policy
    bound = {name: role for name, role in policy.roles.items() if _bound_by_consent(role)}
    accounts = list(Account.objects.filter(role__in=bound, is_active=True).exclude(organisation=None))
    people = _by_label(
        [(f"user:{one.id}", _person(one.display_name, one.role)) for one in accounts if one.organisation_id == HOME]
    )
    # One with no account may be a private payer, whose name is another patient's business.
    outside = Organisation.objects.filter(id__in={one.organisation_id for one in accounts} - {HOME})
    teams = {group for one in accounts for group in one.groups.split() if group != one.practitioner}
    others = {
        "People at the hospital": people,
        "Organisations": _by_label([(f"org:{one.id}", one.name) for one in outside]),
        "Everyone in a job": _by_label([(f"role:{name}", f"all {words.everyone_in(name)}") for name in bound]),
        "Teams": [(f"group:{team}", f"the team {team}") for team in sorted(teams)],
    }
    clinicians = {f"user:{one.id}" for one in accounts if bound[one.role].clinical}
    purposes = {code for role in bound.values() for code in role.purposes if RESEARCH not in lineage(code)}
    return Options(
        tied=_by_label(list(tied.items())),
        proxies=frozenset(one.handle for one in reaches if "proxy" in one.ties),
        others={heading: group for heading, group in others.items() if group},
        visits=[(key(one), title(chart, one)) for one in chart.of("Encounter")],
        records={
            chart.entry(records[0]).kind: [(key(one), title(chart, one)) for one in records]
            for name in RECORD_TYPES
            if (records := chart.of(name))
        },
        authors=_by_label([one for one in people if one[0] in clinicians] + _practitioners(privacy)),
        purposes=_by_label([(code, capital(words.purpose(code))) for code in purposes]),
    )


def _practitioners(privacy: Privacy) -> Choices:
    cited = {reference for one in privacy.opened.chart.resources for _, reference in references_in(one)}
    ids = [one.partition("/")[2] for one in cited if one.startswith("Practitioner/")]
    found = gate.read(privacy.actor, gate.Directory(["Practitioner"], ids=ids)).resources if ids else []
    return [(key(one), name_of(one)) for one in found if name_of(one)]


def _bound_by_consent(role: Role) -> bool:
    rules = role.rules_for("read")
    return bool(rules) and not role.above_consent and all("self" not in rule.ties for rule in rules)


def _person(name: str, role: str) -> str:
    return f"{name} ({words.role(role).lower()})"


def _by_label(choices: Choices) -> Choices:
    return sorted(choices, key=lambda choice: choice[1].casefold())
