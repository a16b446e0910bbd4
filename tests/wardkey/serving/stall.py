"""Imported by a worker as a module of jobs; see `stalling`."""

import itertools
import threading

from django.conf import settings

from ehr import gate

_write, _calls, _stalled = gate.write, itertools.count(1), settings.WARDKEY_HOME / "stalled"


def _stalling(*arguments, **options):
    if next(_calls) == 3 and not _stalled.exists():
        _stalled.touch()
        threading.Event().wait()
    return _write(*arguments, **options)


gate.write = _stalling
