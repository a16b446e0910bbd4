"""The scheduler: the sequencer, the sweeper of jobs, the chores and the courier. Any number may run at once."""

import threading

from audit import sequencer
from ehr.importers.mirror import pulling as mirrors
from ehr.jobs import sweeper
from ehr.notes import scanning
from ehr.oversight.alerts import screening
from mlops.federation import client
from mlops.joint import coordinating as joint_coordinating
from mlops.joint import participation as joint_participation
from mlops.training import coordinating, participation
from wardkey.serving import chores
from wardkey.serving.presence import present
from wardkey.serving.signals import until_signalled
from wardkey.siem import stream

# Each queues a recurring job if that is due.
_SCHEDULES = (
    screening.schedule,
    mirrors.schedule,
    scanning.schedule,
    coordinating.schedule,
    participation.schedule,
    joint_coordinating.schedule,
    joint_participation.schedule,
)


def run() -> None:
    """Works until SIGTERM or Ctrl-C, and seals what is logged before it ends."""
    stop = until_signalled()
    start(stop)
    with present("scheduler"):
        sequencer.run(stop)


def start(stop: threading.Event) -> None:
    """All but the sequencer, each in a thread."""
    threading.Thread(target=sweeper.run, args=[stop, *_SCHEDULES], daemon=True).start()
    threading.Thread(target=stream.run, args=[stop], daemon=True).start()
    threading.Thread(target=chores.run, args=[stop], daemon=True).start()
    threading.Thread(target=client.run, args=[stop], daemon=True).start()
