"""Progress of long work, on standard error."""

import sys
from typing import Any

from tqdm import tqdm


class Progress:
    """One bar for each stage. Work that ends within two seconds shows none, and a log file gets few updates."""

    def __init__(self, in_bytes: tuple[str, ...] = ()) -> None:
        self._in_bytes, self._stage = in_bytes, ""
        self._bar: tqdm[Any] | None = None

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if self._bar is None or stage != self._stage:
            self.close()
            self._stage, unit = stage, "B" if stage in self._in_bytes else ""
            interval = 0.2 if sys.stderr.isatty() else 5
            self._bar = tqdm(desc=stage, total=total, unit=unit, unit_scale=bool(unit), delay=2, mininterval=interval)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
