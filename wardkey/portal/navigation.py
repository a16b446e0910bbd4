"""The menu, and the extra tabs and buttons of a patient's chart. Showing a link grants no access."""

from collections.abc import Callable
from dataclasses import dataclass

from ehr.administration.approvals import count_waiting
from ehr.notes.reviewing import charts_asked_for
from ehr.workflows.queues.listing import writes_any
from policies.engine.events import HOME
from policies.engine.terms import Action, Kind
from wardkey.portal.home import to_do
from wardkey.portal.viewer import Viewer


@dataclass(frozen=True, slots=True)
class MenuItem:
    label: str
    route: str  # a URL's name
    offered: Callable[[Viewer], bool]
    count: Callable[[Viewer], int] | None = None  # what waits there; asked on every page, so keep it to one query


@dataclass(frozen=True, slots=True)
class ChartLink:
    label: str
    route: str  # the name of a URL that takes `patient`
    needs: tuple[Action, Kind]  # what the rules must let the viewer do in this very chart
    offered: Callable[[Viewer], bool] = lambda viewer: True


# A role's first entry is its home page.
MENU: tuple[MenuItem, ...] = (
    MenuItem("My record", "my-record", lambda viewer: viewer.may("read", "identity", "self")),
    MenuItem("People I act for", "my-record", lambda viewer: viewer.may("read", "identity", "proxy")),
    MenuItem("My privacy", "my-privacy", lambda viewer: viewer.may("read", "consent", "self")),
    MenuItem("My proxy number", "proxy-number", lambda viewer: viewer.account.role == "proxy"),
    MenuItem("My ward", "my-ward", lambda viewer: viewer.works_on_a_ward),
    MenuItem("My work", "work", lambda viewer: viewer.has_desk),
    MenuItem("Administration", "administration", lambda viewer: viewer.has("administer")),
    MenuItem("Users", "users", lambda viewer: viewer.has("administer")),
    MenuItem("Wards", "wards", lambda viewer: viewer.deals_with_wards),
    MenuItem("Organisations", "organisations", lambda viewer: viewer.has("administer")),
    MenuItem("Groups", "groups", lambda viewer: viewer.has("administer") and not viewer.has("review")),
    MenuItem("Partners", "partners", lambda viewer: viewer.has("administer")),
    MenuItem("Apps", "app-list", lambda viewer: viewer.has("administer") and not viewer.has("review")),
    MenuItem("Waiting", "account-requests", lambda viewer: viewer.has("administer"), lambda viewer: count_waiting()),
    MenuItem("Imports", "imports", lambda viewer: viewer.has("import")),
    MenuItem("Feeds", "feeds", lambda viewer: viewer.has("administer")),
    MenuItem(
        "Notes to review", "note-requests", lambda viewer: viewer.has("review-notes"), lambda _: charts_asked_for()
    ),
    # What waits for an officer, and their rarer pages, are on this page: add them to `to_do`, not here.
    MenuItem("To do", "to-do", to_do.has_any, to_do.waiting_in_all),
    MenuItem("Members", "patients", lambda viewer: viewer.may("read", "identity", "member")),
    MenuItem(
        "Patients", "patients", lambda viewer: bool(viewer.ties("read", "identity") - {"self", "proxy", "member"})
    ),
    MenuItem("Emergency", "emergency", lambda viewer: viewer.has("break-glass")),
    MenuItem("Reviews", "reviews", lambda viewer: viewer.has("review")),
    MenuItem("Reports", "reports", lambda viewer: viewer.has("review")),
    MenuItem("Policy", "policy", lambda viewer: viewer.has("policy")),
    MenuItem("Research", "research", lambda viewer: viewer.has("release")),
    MenuItem("Budgets", "budgets", lambda viewer: viewer.has("release") or viewer.has("budget")),
    MenuItem("Models", "models", lambda viewer: viewer.has("release")),
    MenuItem("Log", "log", lambda viewer: viewer.has("audit")),
    MenuItem("Log", "log-events", lambda viewer: viewer.has("administer") and not viewer.has("audit")),
)

# After the chart's own tabs.
CHART_TABS: tuple[ChartLink, ...] = (
    ChartLink("Risk", "risk", ("write", "clinical"), lambda viewer: writes_any(viewer.role, "clinical")),
    ChartLink("Apps", "apps", ("read", "identity"), lambda viewer: viewer.account.organisation_id in (None, HOME)),
    ChartLink("Front desk", "front-desk", ("read", "identity"), lambda viewer: viewer.has("relate")),
    ChartLink("Privacy", "privacy", ("read", "consent")),
    ChartLink("Reports", "report-access", ("read", "log"), lambda viewer: viewer.has("review")),
    ChartLink("Explain access", "explain", ("read", "consent"), lambda viewer: viewer.has("review")),
)

# Buttons in the patient's banner.
CHART_ACTIONS: tuple[ChartLink, ...] = (
    ChartLink("Add to the chart", "add", ("write", "clinical")),
    ChartLink("Erasure", "erasure-ask", ("write", "consent"), lambda viewer: viewer.has("erase")),
    ChartLink("Record a paper consent", "consent-paper", ("write", "consent"), lambda viewer: viewer.has("review")),
)
