"""The route of the notifications."""

from django.urls import path

from wardkey.portal.notifications import views

urlpatterns = [path("notifications/", views.notifications, name="notifications")]
