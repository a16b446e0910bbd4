import pytest
from hypothesis import settings as hypothesis_settings

from tests.installation import Installation

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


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
