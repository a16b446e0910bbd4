"""Processes that start quickly, because each is forked from a server that has already imported the libraries.

The server holds nothing of Wardkey and no settings. So each process still imports Wardkey, reads its own environment
and opens its own database.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
from multiprocessing import forkserver
from pathlib import Path
from tempfile import TemporaryDirectory

_LIBRARIES = """
    celery.app.base cryptography.x509 django.contrib.auth django.core.management.commands.migrate
    django.db.backends.postgresql.base django.db.backends.sqlite3.base django.db.migrations.executor django.test
    django.views.generic environ joserfc.jwk joserfc.jws jwt msgspec nacl.bindings numpy psycopg pytest requests
    sqlalchemy.orm tqdm
"""
_server = multiprocessing.get_context("forkserver")
_server.set_forkserver_preload(_LIBRARIES.split())


def run(function, *arguments, env, timeout):
    """Like `subprocess.run` with captured text, for a function that the new process can import."""
    with TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _server.Process(target=_start, args=[function, arguments, env, outputs])
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, "the process did not end in time"
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text() for path in outputs))


def stop():
    """Waits for the server to end, so that `time` counts the work of its processes."""
    forkserver._forkserver._stop()


def _start(function, arguments, env, outputs):
    from django.conf import settings

    gc.freeze()  # the collector would write to, and so copy, the memory that is shared with the server
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        with path.open("wb") as file:
            os.dup2(file.fileno(), stream.fileno())
    assert not settings.configured, "one of the server's libraries reads the settings when it is imported"
    os.environ.clear()
    os.environ.update(env)
    function(*arguments)
