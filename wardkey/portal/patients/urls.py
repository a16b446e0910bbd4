"""The route of the patient list."""

from django.urls import path

from wardkey.portal.patients import views

urlpatterns = [path("patients/", views.patients, name="patients")]
