"""An interface engine's end of an HL7 feed: it sends each message until that is answered."""

import socket
import threading
import time
from contextlib import suppress

from benchmarks.hospital.clients.web import PAUSE_SECONDS
from benchmarks.hospital.site.processes import PATIENCE_SECONDS
from benchmarks.hospital.site.site import ADDRESS
from benchmarks.hospital.tally import Tally

_START, _END = b"\x0b", b"\x1c\r"


class NotStored(Exception):
    pass


class Sender:
    def __init__(self, port: int, tally: Tally) -> None:
        self._port, self._tally, self._lock = port, tally, threading.Lock()
        self._connection: socket.socket | None = None
        self.acknowledged: list[str] = []

    def send(self, message: str) -> None:
        self.repeat(message)
        self.acknowledged.append(message)
        self._tally.count("messages")

    def repeat(self, message: str) -> None:
        """Returns once the answer is AA."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self._lock:
            while not (answer := self._attempt(message)):
                if time.monotonic() > deadline:
                    raise NotStored("a message was never answered")
                self._tally.count("messages that got no answer, and were sent again")
                self.close()
                time.sleep(PAUSE_SECONDS)
        if "\rMSA|AA|" not in answer:
            raise NotStored(f"{message.split('|')[8]} was answered with {answer.split(chr(13))[1]}")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _attempt(self, message: str) -> str:
        with suppress(OSError):
            self._connection = self._connection or socket.create_connection((ADDRESS, self._port), PATIENCE_SECONDS)
            self._connection.sendall(_START + message.encode() + _END)
            answer = b""
            while piece := self._connection.recv(65536):
                if (answer := answer + piece).endswith(_END):
                    return answer.decode()
        return ""
