"""The routes of erasure."""

from django.urls import path

from wardkey.portal.erasure import views

urlpatterns = [
    path("erasures/", views.register, name="erasures"),
    path("erasures/<erased>/certificate/", views.certificate, name="erasure-certificate"),
    path("patients/<patient>/erasure/", views.ask, name="erasure-ask"),
    path("patients/<patient>/erasure/hold/", views.hold, name="erasure-hold"),
    path("patients/<patient>/erasure/decline/", views.decline, name="erasure-decline"),
    path("patients/<patient>/erasure/approve/", views.approve, name="erasure-approve"),
]
