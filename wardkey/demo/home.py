"""The demo's own home: a folder inside WARDKEY_HOME, marked by a file, that shares nothing with a real one."""

import fcntl
import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

import msgspec
from django.conf import settings

_HAS_LOCK = "WARDKEY_DEMO_LOCKED_BY"  # the process that locked the home before it started itself again


class DemoError(Exception):
    pass


class _Occupied(DemoError):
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


def move_in(port: int, arguments: list[str]) -> NoReturn:
    """Starts the command again in the demo's home, since settings are read once.

    While a demo runs in the usual home, another gets a home that is named for its port.
    """
    home = Path(settings.WARDKEY_HOME) / "demo"
    try:
        lock = _occupy(home)
    except _Occupied:
        lock = _occupy(home := home.with_name(f"demo-{port}"))
    os.set_inheritable(lock, True)
    own = {"WARDKEY_HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path), _HAS_LOCK: str(os.getpid())}
    os.execve(sys.executable, [sys.executable, "-P", "-m", "wardkey", *arguments], os.environ | own)


def occupy() -> None:
    """Keeps other demos out of this home until the process ends."""
    if os.environ.pop(_HAS_LOCK, "") != str(os.getpid()):
        _occupy(Path(settings.WARDKEY_HOME))


def _occupy(home: Path) -> int:
    for folder in (home.parent, home):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (home / marker().name).exists() and any(one.name != marker().name for one in home.iterdir()):
        raise DemoError(f"{home} holds something other than a demo; move it, or set another WARDKEY_HOME")
    lock = os.open(home / marker().name, os.O_CREAT | os.O_RDONLY, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise _Occupied(f"the demo in {home} is running already") from None
    return lock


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
