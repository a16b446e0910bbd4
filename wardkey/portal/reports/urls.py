"""The routes of the reports."""

from django.urls import path

from wardkey.portal.reports import activity, disclosures, hospital, patient

urlpatterns = [
    path("reports/", hospital.index, name="reports"),
    path("reports/emergencies/", hospital.emergencies, name="report-emergencies"),
    path("reports/activity/", activity.of_a_user, name="report-activity"),
    path("my-activity/", activity.own, name="my-activity"),
    path("patients/<patient>/reports/", patient.access_log, name="report-access"),
    path("patients/<patient>/reports/flag/", patient.flag, name="flag"),
    path("patients/<patient>/reports/disclosures/", disclosures.accounting, name="disclosures"),
    path("patients/<patient>/reports/disclosures/new/", disclosures.enter, name="disclosure-new"),
    path("patients/<patient>/reports/disclosures/<int:entry>/", disclosures.withdraw, name="disclosure-withdraw"),
]
