"""The routes of runs and models."""

from django.urls import path

from wardkey.portal.training import assessing, registry, runs

urlpatterns = [
    path("models/", registry.overview, name="models"),
    path("models/train/", runs.start, name="run-start"),
    path("models/runs/<run>/", runs.show, name="run"),
    path("models/runs/<run>/stop/", runs.stop, name="run-stop"),
    path("models/cards/<model>/", registry.card, name="model"),
    path("patients/<patient>/risk/", assessing.overview, name="risk"),
    path("patients/<patient>/risk/<model>/", assessing.assess, name="risk-assess"),
]
