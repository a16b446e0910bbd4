"""Every route."""

from django.urls import include, path

urlpatterns = [
    path("", include("wardkey.portal.signin")),
]
