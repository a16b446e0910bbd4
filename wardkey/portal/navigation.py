"""The menu, and the links that areas add to a patient's chart. Offering a link grants nothing."""

from collections.abc import Callable
from dataclasses import dataclass

from policies.engine.terms import Action, Kind
from wardkey.portal.viewer import Viewer


@dataclass(frozen=True, slots=True)
class Entry:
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
MENU: tuple[Entry, ...] = (
    Entry("My record", "my-record", lambda viewer: viewer.may("read", "identity", "self")),
    Entry("People I act for", "my-record", lambda viewer: viewer.may("read", "identity", "proxy")),
    Entry("Members", "patients", lambda viewer: viewer.may("read", "identity", "member")),
    Entry("Patients", "patients", lambda viewer: bool(viewer.ties("read", "identity") - {"self", "proxy", "member"})),
)

# After the chart's own tabs.
CHART_TABS: tuple[ChartLink, ...] = ()

# Buttons in the patient's banner.
CHART_ACTIONS: tuple[ChartLink, ...] = ()
