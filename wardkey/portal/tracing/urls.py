"""The routes of tracing."""

from django.urls import path

from wardkey.portal.tracing import views

urlpatterns = [
    path("trace/", views.for_the_officer, name="trace"),
    path("patients/<patient>/privacy/trace/", views.for_the_patient, name="trace-own"),
]
