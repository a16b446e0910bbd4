"""A small web server on a free port of this machine, for the demo's witness and its app."""

import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from wardkey.serving.ports import ADDRESS


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def answer(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """The app's addresses hold codes, which belong in no terminal."""


class _Server(ThreadingTCPServer):
    daemon_threads = True


def serve_in_a_thread(handler: Callable[..., Handler]) -> str:
    """Returns the server's address. It ends with this process."""
    server = _Server((ADDRESS, 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{ADDRESS}:{server.server_address[1]}"
