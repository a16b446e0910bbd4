"""Finding an asymmetric export's transcript in a log that verifies."""

from typing import IO

import msgspec

from policies.engine.events import Event, TransferSigned
from privacy.watermarks.transcripts import Invalid, digest
from wardkey.verifier.anchors import Trust
from wardkey.verifier.verify import verify


def signing_of(transcript: str, log: IO[bytes], trust: Trust) -> Event:
    """Returns the event that logged the transcript. Raises `Invalid`."""
    report = verify(log, trust)
    if not report.ok or report.file != "log":
        raise Invalid("the log is no export that verifies with that key; wardkey-verify says why")
    wanted = digest(transcript)
    log.seek(0)
    log.readline()
    for line in log:
        if b'"sign-transfer"' in line:
            event = msgspec.json.decode(line, type=Event)
            if any(isinstance(change, TransferSigned) and change.digest == wanted for change in event.changes):
                return event
    raise Invalid("the claim's transcript is not in this log")
