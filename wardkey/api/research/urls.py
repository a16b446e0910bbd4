"""The routes of the research API."""

from wardkey.api.research import budgets, datasets, joint, releases, training

urlpatterns = [pattern for module in (datasets, releases, budgets, joint, training) for pattern in module.urlpatterns]
