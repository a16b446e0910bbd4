"""Files that today's code had made again would open with today's code, and prove nothing."""

import hashlib

import pytest

from tests.released.frozen import RELEASES


@pytest.mark.parametrize("folder", [one.folder for one in RELEASES], ids=lambda folder: folder.name)
def test_the_frozen_files_are_those_that_the_release_made(folder):
    listing = folder.with_name(f"{folder.name}.sha256").read_text()
    files = (path for path in folder.rglob("*") if path.is_file())
    found = {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert found == {name: digest for digest, name in map(str.split, listing.splitlines())}
