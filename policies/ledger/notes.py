"""What one request has logged, so that its answer can name its event and say whether anything was saved."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_noted: ContextVar[dict[str, dict[str, int]] | None] = ContextVar("noted", default=None)
_changed: ContextVar[bool] = ContextVar("changed", default=False)


def note(account: str, places: Mapping[str, int], *, changed: bool) -> None:
    """For events that have been committed: the place of the latest permitted one in each chain."""
    if changed:
        _changed.set(True)
    if (events := _noted.get()) is not None:
        events.setdefault(account, {}).update(places)


@contextmanager
def noting() -> Iterator[None]:
    """Within it, `noted` gives the place of an account's latest permitted act in each chain, once it is committed."""
    token, changed = _noted.set({}), _changed.set(False)
    try:
        yield
    finally:
        _noted.reset(token)
        _changed.reset(changed)


def noted(account: str) -> Mapping[str, int]:
    return (_noted.get() or {}).get(account, {})


def has_changed() -> bool:
    """Whether an event with changes has been committed since `noting` began."""
    return _changed.get()
