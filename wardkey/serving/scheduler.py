"""The scheduler: the sequencer, the sweeper of jobs, and the chores. Any number may run, since each takes turns."""

import signal
import threading

from audit import sequencer
from ehr.alerts import screening
from ehr.jobs import sweeper
from wardkey import chores
from wardkey.serving.presence import present

# Each queues a recurring job if that is due.
_SCHEDULES = (screening.schedule,)


def run() -> None:
    """Works until SIGTERM or Ctrl-C, and seals what is logged before it ends."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    threading.Thread(target=sweeper.run, args=[stop, *_SCHEDULES], daemon=True).start()
    threading.Thread(target=chores.run, args=[stop], daemon=True).start()
    with present("scheduler"):
        sequencer.run(stop)
