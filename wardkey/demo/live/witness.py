"""The demo's witness. It has its own key and memory, and sees only what the log sends it by the C2SP protocol."""

import os
import threading
import time
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from django.conf import settings

from audit import signing, watching, witnesses
from audit.keyfiles import create_secret_file, replace_secret_file
from audit.models import Witness
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.notes import Key, NoteError, Signature, Signer, Use
from audit.tlog.witnessing import LONGEST_BODY, SIZE_TYPE, Submission
from audit.watching import Declined
from policies import ledger
from policies.actors import operator
from wardkey.demo.live.loopback import Handler, serve_in_a_thread

NAME = "witness.larkhaven.example"


def start() -> None:
    """Serves the witness, and has the log ask it from now on."""
    witness = Cosigner(Path(settings.WARDKEY_HOME) / "witness", signing.signer().key)
    url = serve_in_a_thread(partial(_Handler, witness))
    with ledger.organisation(operator()) as home:
        home.record("administer", details={"witness added": f"{witness.key} {url}"})
        if not Witness.objects.filter(key=str(witness.key)).update(url=url):
            witnesses.add(witness.key, url)


class Cosigner:
    def __init__(self, folder: Path, log: Key) -> None:
        create_secret_file(folder / "secret", os.urandom(32).hex())
        self._signer = Signer(NAME, Use.WITNESS, bytes.fromhex((folder / "secret").read_text()))
        self.key, self._log, self._turn = self._signer.key, log, threading.Lock()
        create_secret_file(folder / "public.key", f"{self.key}\n")
        self._last = folder / f"checkpoint-{log.id.hex()}"

    def cosign(self, submission: Submission) -> Signature:
        """Raises `Declined`. It stores the checkpoint before it signs."""
        with self._turn:
            last = Checkpoint.parse(self._last.read_text()) if self._last.exists() else None
            watching.check(submission, self._log, last)
            replace_secret_file(self._last, str(submission.checkpoint))
        return self._signer.cosign(submission.checkpoint.note, int(time.time()))


class _Handler(Handler):
    def __init__(self, witness: Cosigner, *arguments: Any) -> None:
        self._witness = witness
        super().__init__(*arguments)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        body = self.rfile.read(min(int(length), LONGEST_BODY)) if length.isdecimal() else b""
        try:
            status, text = HTTPStatus.OK, str(self._witness.cosign(Submission.parse(body)))
        except NoteError as error:
            status, text = HTTPStatus.BAD_REQUEST, f"{error}\n"
        except Declined as declined:
            status, text = declined.status, f"{declined}\n"
        self.answer(status, SIZE_TYPE if status == HTTPStatus.CONFLICT else "text/plain; charset=utf-8", text.encode())
