"""The log's times, which are milliseconds since 1970, as people read them."""

from django import template

from wardkey.portal.present.dates import moment

register = template.Library()


@register.filter
def log_time(time: int) -> str:
    local = moment(time)
    return f"{local.day} {local:%b %Y, %H:%M %Z}"
