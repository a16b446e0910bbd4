"""The routes of the review queue."""

from django.urls import path

from wardkey.portal.reviews import views

urlpatterns = [
    path("reviews/", views.queue, name="reviews"),
    path("reviews/<review>/", views.review, name="review"),
]
