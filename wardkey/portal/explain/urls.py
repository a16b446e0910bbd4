"""The routes of explanations."""

from django.urls import path

from wardkey.portal.explain import views

urlpatterns = [
    path("patients/<patient>/explain/", views.explain, name="explain"),
    path("patients/<patient>/explain/past/", views.past, name="explain-past"),
]
