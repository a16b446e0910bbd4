"""Where Wardkey listens by default, and whether it can."""

import os
import socket

ADDRESS = "127.0.0.1"
DEFAULT_PORT = 8000


class CannotServe(OSError):
    """The message is shown to the operator as it is."""


def check_port(port: int, address: str = ADDRESS) -> None:
    """Granian binds with SO_REUSEPORT, and would quietly share the port with another Wardkey. This bind does not."""
    if not 1 <= port <= 65535:
        raise CannotServe("the port must be between 1 and 65535")
    try:
        socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise CannotServe(f"port {port} can't be used ({cause}); choose another with --port") from None
