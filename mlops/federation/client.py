"""Sends a site's calls to its coordinators, with a thread for each. Only these threads wait for a peer, never a job."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from django.db import connection

from mlops.federation import messages, peers, server
from mlops.federation.messages import Message, MessageRejected, Reply
from mlops.federation.peers import Hospital
from mlops.federation.terms import ProtocolError
from mlops.joint import participation as joint
from mlops.models import Peer
from mlops.training import participation as training
from policies.clock import now

_TIMEOUT_SECONDS = 30
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 3.0
_STATUSES = {
    400: "it runs another version of Wardkey, or does not answer to that host name",
    403: "it has not been introduced to this hospital, has another key, or its clock is five minutes off",
}

_log = logging.getLogger("wardkey.federation")


def run(stop: threading.Event) -> None:
    threads: dict[str, threading.Thread] = {}
    while True:
        try:
            for key in (peers.identity().key, *(one.key for one in peers.others() if one.url)):
                if key not in threads or not threads[key].is_alive():
                    threads[key] = threading.Thread(target=_keep_calling, args=[key, stop], daemon=True)
                    threads[key].start()
        except Exception:
            _log.exception("the peers can't be read, and will be tried again")
            connection.close()
        if stop.wait(_LONGEST_PAUSE):
            return


def _keep_calling(key: str, stop: threading.Event) -> None:
    """Calls often while a run is moving, and less and less often while nothing happens."""
    busy_at, pause, own = time.monotonic() - 60, 0.0, key == peers.identity().key
    try:
        while not stop.wait(pause):
            if own:
                moved = exchange(key, partial(server.answer, key))
            elif (peer := peers.by_key(key)) and peer.url:
                moved = _call_peer(peer)
            else:
                return
            busy_at = time.monotonic() if moved else busy_at
            pause = 0.01 if moved else min(max((time.monotonic() - busy_at) / 5, _SHORTEST_PAUSE), _LONGEST_PAUSE)
    except Exception:
        _log.exception("a call to a coordinator failed, and will be tried again")
    finally:
        connection.close()


def _call_peer(peer: Hospital) -> bool:
    moved, trouble = False, ""
    try:
        moved = exchange(peer.key, partial(call, peer))
    except (MessageRejected, ProtocolError) as error:
        trouble = str(error)
    except (OSError, HTTPException) as error:
        trouble = f"it can't be reached ({type(error).__name__})"
    if (changed := Peer.objects.filter(key=peer.key).exclude(trouble=trouble)).exists():
        changed.update(trouble=trouble)
        if trouble:
            _log.warning("coordinator %s: %s", peer.key[:16], trouble)
    return moved


def exchange(coordinator: str, send: Callable[[Message], Reply]) -> bool:
    """Calls about runs, and then about joint statistics. Returns True once either side has had anything to say."""
    return training.exchange(coordinator, send) or joint.exchange(coordinator, lambda call: send(call).joint)


def call(peer: Hospital, says: Message) -> Reply:
    """Follows no redirect, and believes only a reply that the peer has signed for this very call."""
    address, message = urlsplit(peer.url), messages.write_call(peers.identity(), peer.key, says, now())
    connect = HTTPSConnection if address.scheme == "https" else HTTPConnection
    with closing(connect(address.netloc, timeout=_TIMEOUT_SECONDS)) as line:
        line.request("POST", f"{address.path}/{messages.ROUTE}", message, {"Content-Type": messages.MEDIA_TYPE})
        response = line.getresponse()
        if (status := response.status) not in (200, 409):
            raise MessageRejected(status, _STATUSES.get(status, f"it answered with the HTTP status {status}"))
        return messages.read_reply(response.read(messages.LARGEST + 1), peer.key, message)
