"""The demo's own home: a folder inside WARDKEY_HOME, marked by a file, that shares nothing with a real one."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import msgspec
from django.conf import settings


class DemoError(Exception):
    pass


class SignIn(msgspec.Struct):
    user: str
    role: str
    who: str


class Cast(msgspec.Struct):
    """The sign-ins that the marker file holds once the demo is fully built."""

    password: str
    sign_ins: list[SignIn]


def marker() -> Path:
    return Path(settings.WARDKEY_DEMO_FILE)


def move_in(arguments: list[str]) -> NoReturn:
    """Starts the command again in the demo's home, since settings are read once."""
    home = Path(settings.WARDKEY_HOME) / "demo"
    for folder in (home.parent, home):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (home / marker().name).exists() and any(home.iterdir()):
        raise DemoError(f"{home} holds something other than a demo; move it, or set another WARDKEY_HOME")
    (home / marker().name).touch(mode=0o600)
    environment = os.environ | {"WARDKEY_HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path)}
    os.execve(sys.executable, [sys.executable, "-P", "-m", "wardkey", *arguments], environment)


@contextmanager
def occupied() -> Iterator[None]:
    with marker().open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DemoError(f"the demo in {settings.WARDKEY_HOME} is running already") from None
        yield


def read_cast() -> Cast | None:
    """None if the demo has not been built, or was interrupted while it was."""
    try:
        return msgspec.json.decode(marker().read_bytes(), type=Cast)
    except msgspec.DecodeError:
        return None


def write_cast(cast: Cast) -> None:
    marker().write_bytes(msgspec.json.format(msgspec.json.encode(cast)))


def clear() -> None:
    marker().write_bytes(b"")
    for path in Path(settings.WARDKEY_HOME).iterdir():
        if path != marker():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
