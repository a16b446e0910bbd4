import pytest


@pytest.fixture
def spare(request, tmp_path):
    """A new machine, with the keys of the test module's `FROZEN` release and nothing else."""
    spare = request.module.FROZEN.keys(tmp_path / "spare")
    yield spare
    spare.remove()
