"""The routes of the policy."""

from django.urls import path

from wardkey.portal.policy import approving, editing

urlpatterns = [
    path("policy/", editing.overview, name="policy"),
    path("policy/settings/", editing.edit_settings, name="policy-settings"),
    path("policy/new-role/", editing.add_role, name="policy-new-role"),
    path("policy/roles/<role>/", editing.role, name="policy-role"),
    path("policy/roles/<role>/edit/", editing.edit_role, name="policy-edit-role"),
    path("policy/roles/<role>/new-rule/", editing.edit_rule, name="policy-new-rule"),
    path("policy/roles/<role>/rules/<rule>/", editing.edit_rule, name="policy-rule"),
    path("policy/changes/", approving.changes, name="policy-changes"),
    path("policy/history/", approving.history, name="policy-history"),
]
