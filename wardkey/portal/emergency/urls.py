"""The routes of emergency access."""

from django.urls import path

from wardkey.portal.emergency import views

urlpatterns = [
    path("emergency/", views.look_up, name="emergency"),
    path("emergency/unidentified/", views.unidentified, name="emergency-unidentified"),
    path("patients/<patient>/emergency/", views.break_glass, name="break-glass"),
    path("patients/<patient>/emergency/end/", views.end, name="emergency-end"),
]
