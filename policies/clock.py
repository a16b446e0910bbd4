"""Which time an act is judged at, when clocks disagree.

Rules follow the clock of the machine that decides. If they followed the latest time in the log instead, one event from
a clock that ran a day fast would keep its chart a day ahead: opt-outs would end early, and grants would last too long.
"""

import time

# Machines that are kept in step differ by less than this. Within it, a chain's time never falls.
SKEW_MS = 5000
# A grant holds from this long before it was made, so that it works at once on a machine whose clock is a little behind.
# One that was made under a clock further ahead does not hold once the clock has been corrected.
LEEWAY_MS = 10 * 60_000


def now() -> int:
    """Milliseconds since 1970."""
    return time.time_ns() // 1_000_000


def time_of_next(clock: int, last: int) -> int:
    """The time of a chain's next event, where its last event has the time `last`."""
    return last if clock < last <= clock + SKEW_MS else clock
