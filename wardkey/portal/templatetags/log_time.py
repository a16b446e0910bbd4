"""The log's times, which are milliseconds since 1970, as people read them."""

from datetime import datetime

from django import template
from django.utils.timezone import get_current_timezone

register = template.Library()


@register.filter
def log_time(time: int) -> str:
    local = datetime.fromtimestamp(time / 1000, get_current_timezone())
    return f"{local.day} {local:%b %Y, %H:%M %Z}"
