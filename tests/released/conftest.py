import pytest

from tests.released.frozen import frozen_keys


@pytest.fixture
def spare(tmp_path):
    """A new machine, with the frozen keys and nothing else."""
    spare = frozen_keys(tmp_path / "spare")
    yield spare
    spare.remove()
