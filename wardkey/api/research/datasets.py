"""Listing, uploading, defining and removing datasets."""

import io
from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from mlops.datasets import catalogue
from mlops.datasets.schema import LONGEST_SCHEMA, DatasetError, read_upload_schema
from mlops.releases import reports
from privacy.dp.cost import read_epsilon
from wardkey.api.research.views import ResearchView, route


class _Datasets(ResearchView):
    def get(self, request: Request) -> Response:
        return Response({"datasets": [reports.of_dataset(one) for one in catalogue.datasets(self.actor)]})

    def post(self, request: Request) -> Response:
        from mlops.datasets.rows import upload  # NumPy, which no other route needs

        actor, form = self.actor, request.POST
        files: Any = request.FILES
        catalogue.require(actor, "budget")
        if not {"schema", "table"} <= files.keys():
            raise DatasetError("send the files `schema` and `table`, 30 MB at most, as multipart/form-data")
        document, one_each = (
            files["schema"].read(LONGEST_SCHEMA + 1),
            form.get("one_row_each", "").lower() in ("true", "1"),
        )
        dataset, notices = upload(
            by=actor,
            name=form.get("name", ""),
            schema=read_upload_schema(document, form.get("unit", ""), one_row_each=one_each),
            file=io.BytesIO(files["table"].read()),
            basis=form.get("basis", ""),
            budget=read_epsilon(form.get("budget", ""), "budget"),
        )
        return Response(reports.of_dataset(dataset) | {"notices": notices}, 201)


class _Dataset(ResearchView):
    def get(self, request: Request, dataset: str) -> Response:
        return Response(reports.of_dataset(self.found(catalogue.find, dataset)))

    def put(self, request: Request, dataset: str) -> Response:
        return Response(reports.of_dataset(catalogue.define(by=self.actor, name=dataset, document=request.body)), 201)

    def delete(self, request: Request, dataset: str) -> Response:
        catalogue.remove(by=self.actor, name=self.found(catalogue.find, dataset).name)
        return Response(status=204)


urlpatterns = [
    route("datasets", _Datasets),
    route("datasets/<dataset>", _Dataset),
]
