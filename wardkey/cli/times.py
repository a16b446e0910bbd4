"""Times as commands print them."""

from datetime import datetime

from django.utils.timezone import get_default_timezone


def moment(time: int) -> str:
    return f"{datetime.fromtimestamp(time / 1000, get_default_timezone()):%Y-%m-%d %H:%M %Z}"
