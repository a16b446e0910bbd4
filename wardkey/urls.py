"""Every route."""

from django.urls import include, path

handler500 = "wardkey.web.refusals.server_error"

urlpatterns = [
    path("", include("wardkey.serving.health")),
    path("", include("wardkey.operations.metrics")),
    path("", include("wardkey.witness")),
    path("", include("wardkey.federation")),
    path("", include("wardkey.api.urls")),
    path("", include("wardkey.api.research")),
    path("", include("wardkey.api.training")),
    path("", include("wardkey.portal.urls")),
]
