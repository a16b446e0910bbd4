"""The routes of a chart."""

from django.urls import path, register_converter
from django.urls.converters import StringConverter

from wardkey.portal.chart import views
from wardkey.portal.present.sections import SECTIONS


class _Section(StringConverter):
    """Matches the chart's own tabs only, which leaves every other address under a patient to other areas."""

    regex = "|".join(SECTIONS)


register_converter(_Section, "section")

urlpatterns = [
    path("patients/<patient>/", views.section, name="chart"),
    path("patients/<patient>/<section:slug>/", views.section, name="chart-section"),
    path("patients/<patient>/records/<name>/<record>/", views.record, name="record"),
    path("patients/<patient>/records/<name>/<record>/attachments/<int:number>/", views.attachment, name="attachment"),
]
