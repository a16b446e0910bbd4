"""Each part is killed with SIGKILL and started again at once, as a service manager would. Memory is watched too."""

from benchmarks.hospital.day import Day
from benchmarks.hospital.site.processes import wait_until


def kill(day: Day, name: str) -> None:
    """The outage lasts until Wardkey says that it is ready: for PostgreSQL to serve charts, and otherwise in full."""
    site, part = day.site, day.site.parts[name]

    def is_back() -> bool:
        if not part.is_running:  # PostgreSQL gives up while any of its old processes is left
            part.start()
        return site.answers("/health/ready" if name == "postgres" else "/health")

    with day.tally.outage(name):
        part.kill()
        wait_until(is_back, f"{name} to come back")
    wait_until(lambda: site.answers("/health"), f"every part to recover from the loss of {name}")


def measure_memory(day: Day) -> None:
    for name, part in day.site.parts.items():
        day.tally.megabytes[name] = max(day.tally.megabytes[name], part.megabytes())
