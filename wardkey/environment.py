"""Reads numbers, switches and the time zone from the environment. A bad value stops Wardkey and names the setting."""

from zoneinfo import ZoneInfo

import environ

_OFF = ("false", "off", "no", "n", "0", "")


def number(env: environ.Env, name: str, least: int = 1) -> int | None:
    """Returns None if the variable is unset or empty."""
    if not (text := env.str(name, "").strip()):
        return None
    if not (text.isdecimal() and len(text) <= 9 and int(text) >= least):
        raise SystemExit(f"wardkey: {name} must be a whole number from {least} to 999999999")
    return int(text)


def switch(env: environ.Env, name: str) -> bool:
    """`env.bool` would read a mistyped `true` as false, and so turn production mode off."""
    text = env.str(name, "").strip().lower()
    if text not in (*env.BOOLEAN_TRUE_STRINGS, *_OFF):
        raise SystemExit(f"wardkey: {name} must be true or false")
    return text not in _OFF


def time_zone(env: environ.Env, name: str) -> str:
    try:
        return ZoneInfo(env.str(name, "").strip() or "UTC").key
    except (KeyError, ValueError, OSError):
        raise SystemExit(f"wardkey: {name} must name a time zone, such as America/Chicago") from None
