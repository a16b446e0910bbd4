import os
import shutil

import pytest
from hypothesis import settings as hypothesis_settings

from tests.installation import Installation

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """An installation needs a folder, so a test with neither a folder nor the test database can reach no database."""
    for item in items:
        if {"django_db_setup", "tmp_path_factory"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
            item.add_marker("stateful")


@pytest.fixture(scope="session")
def chromium():
    """The path of the system's Chromium. CI must not pass without its browser tests."""
    if path := next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None):
        return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("browser tests need Chromium on PATH (on Debian: apt-get install chromium)")


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """The `db` fixture gives a founded hospital, and rolls back what a test adds.

    The log can't be emptied, so a test that needs real commits uses `installation`, never `transactional_db`.
    """
    from wardkey import installation

    with django_db_blocker.unblock():
        installation.create("Synthetic General Hospital")


@pytest.fixture
def installation(tmp_path):
    fresh = Installation(tmp_path / "home")
    fresh.run("init")
    yield fresh
    fresh.remove()
