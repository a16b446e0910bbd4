"""A small disk that a test can fill."""

import errno
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


class Disk:
    def __init__(self, path, can_fill):
        self.path, self.can_fill = path, can_fill

    @contextmanager
    def full(self):
        assert self.can_fill, "this would fill the machine's own disk"
        ballast = self.path / "ballast"
        with ballast.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(2**20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
        try:
            yield
        finally:
            ballast.unlink()


@contextmanager
def small_disk():
    """Only root can mount one. Anyone else gets a plain folder, which is not filled."""
    path = Path(tempfile.mkdtemp(prefix="wardkey-disk-"))
    mount = ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", path]
    mounted = bool(shutil.which("mount")) and subprocess.run(mount, capture_output=True).returncode == 0
    path.chmod(0o755)
    try:
        yield Disk(path, mounted)
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", path], check=True)
        shutil.rmtree(path)
