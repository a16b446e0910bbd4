"""Every route."""

from django.urls import include, path

from wardkey.api import urls as api

handler500 = "wardkey.web.refusals.server_error"

urlpatterns = [
    *api.urlpatterns,  # first and not nested, since that halves the cost of resolving them
    path("", include("wardkey.serving.health")),
    path("", include("wardkey.operations.metrics")),
    path("", include("wardkey.scim.urls")),
    path("", include("wardkey.witness")),
    path("", include("wardkey.federation")),
    path("", include("wardkey.api.research.urls")),
    path("", include("wardkey.portal.urls")),
]
