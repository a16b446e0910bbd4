"""The routes of the pages about wards."""

from django.urls import path

from wardkey.portal.wards import access_review, admissions, lists, rotas

urlpatterns = [
    path("my-ward/", lists.my_ward, name="my-ward"),
    path("wards/", lists.wards, name="wards"),
    path("wards/cover/", rotas.cover, name="cover"),
    path("wards/rota/", rotas.upload, name="upload-rota"),
    path("wards/<ward>/", lists.ward, name="ward"),
    path("wards/<ward>/rota/", rotas.rota, name="rota"),
    path("wards/<ward>/rota/add/", rotas.add_shift, name="add-shift"),
    path("patients/<patient>/desk/admit/", admissions.admit, name="admit"),
    path("patients/<patient>/desk/transfer/<record>/", admissions.transfer, name="transfer"),
    path("patients/<patient>/desk/discharge/<record>/", admissions.discharge, name="discharge"),
    path("patients/<patient>/desk/confirm/<record>/", admissions.confirm, name="confirm-stay"),
    path("access-review/", access_review.review, name="access-review"),
]
