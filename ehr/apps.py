"""Registers the record tables with Django, so that no module outside the gate has to import them."""

from importlib import import_module

from django.apps import AppConfig


class EhrConfig(AppConfig):
    name = "ehr"

    def import_models(self) -> None:
        super().import_models()
        import_module("ehr.models.records")
