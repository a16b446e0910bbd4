"""What every policy page starts from: the policy in force, and the officer's draft, which lives in their session."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from policies.actors import Actor
from policies.editing import versions
from policies.editing.differences import differences
from policies.engine import Policy, read_policy
from policies.models import PolicyVersion
from wardkey.portal.present.sections import Tab

_DRAFT = "policy draft"
_TABS = (
    ("Roles", "policy"),
    ("Changes", "policy-changes"),
    ("History", "policy-history"),
    ("Labels", "value-sets"),
    ("Notes", "policy-notes"),
)


class PolicyEditor:
    """Raises `Refused` for anyone without the power `policy`."""

    def __init__(self, request: HttpRequest, actor: Actor) -> None:
        self.request, self.current = request, versions.current_policy(by=actor)
        kept: tuple[int, str] | None = request.session.get(_DRAFT)
        self.base, text = kept or (self.current.version, self.current.policy.text())
        self.policy = read_policy(text)
        self.origin = read_policy(PolicyVersion.objects.get(version=self.base).text)
        self.changes = differences(self.origin, self.policy)

    @property
    def is_stale(self) -> bool:
        return self.base != self.current.version

    def keep(self, policy: Policy) -> None:
        """Raises `PolicyError`, and keeps the draft as it was, unless this could be published."""
        versions.check_accounts(self.origin, read_policy(policy.text()))
        if differences(self.origin, policy):
            self.request.session[_DRAFT] = self.base, policy.text()
        else:
            self.clear()

    def clear(self) -> None:
        self.request.session.pop(_DRAFT, None)

    def render(self, template: str, tab: str, context: Mapping[str, Any] | None = None) -> HttpResponse:
        tabs = [Tab(label, reverse(route), label == tab) for label, route in _TABS]
        return render(self.request, template, {"editor": self, "tabs": tabs, "tab": tab, **(context or {})})
