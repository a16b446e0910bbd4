"""Finding the processes that a test's own server has started."""

import subprocess


def _table():
    listing = subprocess.run(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], capture_output=True, text=True, check=True)
    rows = (line.split(None, 3) for line in listing.stdout.splitlines())
    return [(int(pid), int(parent), command) for pid, parent, state, command in rows if not state.startswith("Z")]


def children(parent, part=""):
    return [pid for pid, its_parent, command in _table() if its_parent == parent and f"child {part}" in command]


def descendants(parent):
    return [one for pid, its_parent, _ in _table() if its_parent == parent for one in [pid, *descendants(pid)]]


def still_running(pids):
    return set(pids) & {pid for pid, _, _ in _table()}
