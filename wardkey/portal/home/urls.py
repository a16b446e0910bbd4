"""The routes of the home page."""

from django.urls import path

from wardkey.portal.home import views

urlpatterns = [
    path("", views.home, name="home"),
    path("my-record/", views.my_record, name="my-record"),
]
