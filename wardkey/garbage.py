"""Keeps Python's collector of reference cycles from scanning objects that are not garbage."""

import atexit
import gc


def collect_less_often() -> None:
    """Call it before the imports of a process.

    Modules and charts are many thousands of small objects with no garbage among them. By default the collector would
    scan them over and over, and once more when the process ends and gives back all of its memory anyway.
    """
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
