"""The routes of labels."""

from django.urls import path

from wardkey.portal.labels import views

urlpatterns = [
    path("policy/labels/", views.value_sets, name="value-sets"),
    path("patients/<patient>/records/<name>/<record>/labels/", views.correct, name="correct-labels"),
    path("patients/<patient>/records/<name>/<record>/release/<int:version>/", views.release, name="release-record"),
]
