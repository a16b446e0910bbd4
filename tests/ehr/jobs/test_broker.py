"""Only Wardkey's own settings choose the broker, and over TLS it must prove who it is."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.installation import ROOT, free_port, wait_for


def ask(question, home, **variables):
    script = f"import django; django.setup(); from ehr.jobs.broker import *; print({question})"
    own = {"WARDKEY_HOME": str(home), "DJANGO_SETTINGS_MODULE": "wardkey.settings", "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | own | variables, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def test_celerys_own_variables_choose_nothing(tmp_path):
    (tmp_path / ".wardkey-demo").touch()
    names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    question = "app.conf.broker_read_url, app.conf.broker_write_url, app.conf.result_backend"
    own = f"sqla+sqlite:///{tmp_path.resolve()}/broker.sqlite3"
    assert ask(question, tmp_path, **{f"CELERY_{name}": "memory://" for name in names}) == f"{own} {own} None"


@pytest.mark.skipif(not (shutil.which("redis-server") and shutil.which("openssl")), reason="needs Redis and OpenSSL")
def test_redis_over_tls_needs_a_trusted_certificate_for_its_name(tmp_path):
    port, key, certificate = free_port(), tmp_path / "key", tmp_path / "certificate"
    make = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
    make += ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate]
    subprocess.run(make, check=True, capture_output=True)
    serve = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), "--dir", tmp_path]
    serve += ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no", "--save", ""]

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    def reaches(host, query=""):
        return ask("is_reachable()", tmp_path, REDIS_URL=f"rediss://{host}:{port}/0{query}") == "True"

    with subprocess.Popen(serve, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(listens)
            assert not reaches("localhost")
            assert not reaches("127.0.0.1", f"?ssl_ca_certs={certificate}")
            assert reaches("localhost", f"?ssl_ca_certs={certificate}")
        finally:
            server.kill()
