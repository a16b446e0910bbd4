"""Files that today's code had made again would open with today's code, and prove nothing."""

import hashlib

from tests.released.frozen import FROZEN


def test_the_frozen_files_are_those_that_the_release_made():
    listing = (FROZEN.parent / "0.1.0.sha256").read_text()
    files = (path for path in FROZEN.rglob("*") if path.is_file())
    found = {path.relative_to(FROZEN).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert found == {name: digest for digest, name in map(str.split, listing.splitlines())}
