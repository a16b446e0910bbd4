"""Asking witnesses to cosign. Each request runs in a thread of its own, which never touches the database."""

import http.client
import logging
import re
import socket
import threading
import time
from contextlib import closing, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from audit import tree
from audit.models import Witness
from audit.tlog.checkpoints import SIZE, Checkpoint
from audit.tlog.notes import Key, Note, NoteError, Use
from audit.tlog.witnessing import LONGEST_BODY, Submission

MOST_WITNESSES = 16
INTERVAL = 10.0  # seconds between requests to one witness, while the log grows
PATIENCE = 5.0  # seconds to connect, and as many again for the whole answer

_URL = re.compile(r"https?://(?:[A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?(?:/[A-Za-z0-9._~%/-]*)?")
_REFUSALS: dict[int, str] = {
    HTTPStatus.MOVED_PERMANENTLY: "it redirects, which is not followed; its address may need https://",
    HTTPStatus.FORBIDDEN: "it knows this log under another key",
    HTTPStatus.NOT_FOUND: "it does not watch this log, or the address is wrong",
    HTTPStatus.UNPROCESSABLE_ENTITY: "it refuses a fork: this log does not extend the one that it cosigned",
}

logger = logging.getLogger("wardkey.witnesses")


class WitnessError(ValueError):
    pass


def add(key: Key, url: str) -> None:
    """`url` is the witness's submission prefix, such as https://HOST/witness for a Wardkey."""
    if not _URL.fullmatch(url):
        raise WitnessError("a witness's address is http(s)://HOST[:PORT][/PATH], with no user name or query")
    if Witness.objects.exclude(name=key.name).count() >= MOST_WITNESSES:
        raise WitnessError(f"a log has at most {MOST_WITNESSES} witnesses")
    Witness(key.name, str(key), url.rstrip("/").removesuffix("/add-checkpoint")).save()


class Request(threading.Thread):
    """One request to a witness. It starts at once. Call `store_result` when it has ended."""

    def __init__(self, witness: Witness, checkpoint: Checkpoint) -> None:
        super().__init__(daemon=True)
        self.witness, self.checkpoint = witness, checkpoint
        # A witness that claims a larger size may be lying or have been reset, and old 0 makes it say so again.
        old = witness.size if witness.size <= checkpoint.size else 0
        self._body = bytes(Submission(old, tree.consistency_proof(old, checkpoint.size), checkpoint))
        self._status, self._answer = 0, "it did not answer in time"
        self.start()

    def run(self) -> None:
        try:
            self._status, self._answer = _post(f"{self.witness.url}/add-checkpoint", self._body)
        except (OSError, ValueError, OverflowError, http.client.HTTPException) as error:
            self._answer = f"it gave no answer ({getattr(error, 'strerror', None) or type(error).__name__})"

    def store_result(self) -> bool:
        """Returns whether to ask again, because the witness had last cosigned another size than this log assumed."""
        row = Witness.objects.filter(name=self.witness.name, key=self.witness.key)
        trouble = _REFUSALS.get(self._status, f"it answered with status {self._status}")
        if self._status == HTTPStatus.OK:
            if cosigned := self._cosigned():
                row.update(size=cosigned.size, cosigned=str(cosigned), trouble="")
                return False
            trouble = "its answer holds no valid cosignature by its key"
        elif self._status == HTTPStatus.CONFLICT and re.fullmatch(rf"(?:{SIZE})\n", self._answer):
            size = int(self._answer)
            row.update(size=size)
            if size <= self.checkpoint.size:
                return True
            trouble = f"it has cosigned a log of {size} events, and was shown one of {self.checkpoint.size}"
        elif not self._status:
            trouble = self._answer
        if row.exclude(trouble=trouble).update(trouble=trouble):
            logger.warning("the witness %s did not cosign: %s", self.witness.name, trouble)
        return self._status == HTTPStatus.CONFLICT

    def _cosigned(self) -> Checkpoint | None:
        with suppress(NoteError):
            note = Note.parse(f"{self.checkpoint.note.text}\n{self._answer}")
            signature = Key.parse(self.witness.key, Use.WITNESS).signature_on(note)
            if signature and note.text == self.checkpoint.note.text:
                return self.checkpoint.with_signatures(signature)
        return None


def _post(url: str, body: bytes) -> tuple[int, str]:
    """Connects to that address alone: it follows no redirect."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    with closing(kind(parts.netloc, timeout=PATIENCE)) as connection:
        connection.connect()
        # A socket's timeout starts anew with each byte, so an answer that trickles in is cut off here.
        deadline = threading.Timer(PATIENCE, _hang_up, [connection.sock])
        deadline.daemon = True
        deadline.start()
        try:
            connection.request("POST", parts.path, body, {"Content-Type": "text/plain; charset=utf-8"})
            with connection.getresponse() as response:
                return response.status, response.read(LONGEST_BODY).decode(errors="replace")
        finally:
            deadline.cancel()


def _hang_up(line: socket.socket) -> None:
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def has_cosigned(witness: Witness, checkpoint: Checkpoint) -> bool:
    return witness.cosigned.startswith(checkpoint.note.text)


class Collector:
    """Keeps the witnesses up to date for the sequencer, and never waits for one."""

    def __init__(self) -> None:
        self._requests: dict[str, Request] = {}
        self._due: dict[str, float] = {}

    def step(self, checkpoint: Checkpoint) -> None:
        for name, request in list(self._requests.items()):
            if not request.is_alive():
                del self._requests[name]
                request.store_result()
                self._due[name] = time.monotonic() + INTERVAL
        for witness in Witness.objects.exclude(name__in=self._requests):
            if not has_cosigned(witness, checkpoint) and self._due.get(witness.name, 0) <= time.monotonic():
                self._requests[witness.name] = Request(witness, checkpoint)
