"""A server to ask, and clients that ask it as fast as it answers."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle, islice
from typing import Any, NamedTuple

from benchmarks.scratch import Environment

ADDRESS = "127.0.0.1"
WARDKEY = ("-m", "wardkey", "serve", "--web-processes")
_STARTING_SECONDS = 120


class Server(NamedTuple):
    port: int
    token: str

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection(ADDRESS, self.port, timeout=120))

    def ask(self, connection: HTTPConnection, path: str) -> bytes:
        connection.request("GET", f"/fhir/{path}", headers={"Authorization": self.token})
        answer = connection.getresponse()
        if answer.status != 200:
            raise SystemExit(f"a request was answered with status {answer.status}")
        return answer.read()

    def resources(self, path: str) -> list[dict[str, Any]]:
        with self.connect() as connection:
            entries = json.loads(self.ask(connection, path)).get("entry", ())
        return [entry["resource"] for entry in entries if entry["search"]["mode"] == "match"]

    def throughput(self, paths: Sequence[str], clients: int, seconds: float) -> float:
        """Requests a second. Each client goes round the paths from a place of its own."""
        start = time.perf_counter()

        def client(number: int) -> int:
            with self.connect() as connection:
                for done, path in enumerate(islice(cycle(paths), number * len(paths) // clients, None)):
                    if time.perf_counter() - start > seconds:
                        return done
                    self.ask(connection, path)
            raise ValueError("there is nothing to ask for")

        with ThreadPoolExecutor(clients) as pool:
            return sum(pool.map(client, range(clients))) / (time.perf_counter() - start)


@contextmanager
def serving(environment: Environment, command: Sequence[str], token: str) -> Iterator[Server]:
    """Runs `python COMMAND --port N` until the block ends."""
    with socket.create_server((ADDRESS, 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [sys.executable, *command, "--port", str(port)]
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + _STARTING_SECONDS
            while not _listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit("a server did not start")
                time.sleep(0.2)
            yield Server(port, token)
        finally:
            process.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((ADDRESS, port)) == 0
