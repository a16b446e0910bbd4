"""The routes of partners' clients."""

from django.urls import path

from wardkey.portal.partners import views

urlpatterns = [
    path("partners/", views.listing, name="partners"),
    path("partners/new/", views.register, name="partner-register"),
    path("partners/<client>/", views.client_page, name="partner"),
    path("partners/<client>/terms/", views.terms, name="partner-terms"),
    path("partners/<client>/keys/", views.add_key, name="partner-key"),
    path("partners/<client>/revoke/", views.revoke, name="partner-revoke"),
]
