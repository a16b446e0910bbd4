"""The portal's routes, an area to a line."""

from django.urls import include, path

urlpatterns = [
    path("", include("wardkey.portal.signin")),
    path("", include("wardkey.portal.home.urls")),
    path("", include("wardkey.portal.patients.urls")),
    # Last, since it takes anything after "patients/" for a patient's id.
    path("", include("wardkey.portal.chart.urls")),
]
