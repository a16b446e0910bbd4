"""The benchmarks are too slow for the suite, but a rename must not break them unseen."""

import os
import subprocess
import sys
from pathlib import Path

_IMPORT_ALL = """
import importlib, pkgutil, django, benchmarks
from django.conf import settings
settings.INSTALLED_APPS += ["rest_framework.authtoken", "benchmarks.baseline"]
django.setup()
for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
    print(importlib.import_module(module.name).__name__)
"""


def test_every_module_of_the_benchmarks_imports(tmp_path):
    """In a process of its own, so that the baseline's model stays out of the other tests' registry."""
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "wardkey.settings", "WARDKEY_HOME": str(tmp_path)}
    root = Path(__file__).parent.parent
    done = subprocess.run(
        [sys.executable, "-c", _IMPORT_ALL], cwd=root, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert {"benchmarks.growth", "benchmarks.baseline.urls"} <= set(done.stdout.split())
