import gc
import os
import shutil

import pytest
from hypothesis import settings as hypothesis_settings

from tests import forking
from tests.installation import Installation

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # the tests and all that they import stay to the end, so the collector need not scan them again


def pytest_unconfigure():
    forking.stop()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """An installation needs a folder, so a test with neither a folder nor the test database can reach no database."""
    for item in items:
        if {"django_db_setup", "tmp_path_factory"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
            item.add_marker("stateful")


@pytest.fixture(scope="session")
def chromium():
    """The path of the system's Chromium. CI must not pass without its browser tests."""
    names = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]  # the first is the lightest
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("browser tests need Chromium on PATH (on Debian: apt-get install chromium-headless-shell)")


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """The `db` fixture gives a founded hospital, and rolls back what a test adds.

    The log can't be emptied, so a test that needs real commits uses `installation`, never `transactional_db`.
    """
    from wardkey import installation

    with django_db_blocker.unblock():
        installation.create("Synthetic General Hospital")


@pytest.fixture(scope="session")
def initialised(tmp_path_factory):
    """What `wardkey init` leaves, to be copied and never changed."""
    original = Installation(tmp_path_factory.mktemp("initialised") / "home")
    try:
        original.run("init")
        yield original
    finally:
        original.remove()


@pytest.fixture
def installation(initialised, tmp_path):
    """A new installation. Its keys are those of other tests, so a test that needs a second runs `init` for that."""
    fresh = Installation(tmp_path / "home", copy_of=initialised)
    yield fresh
    fresh.remove()
