"""Privacy costs and noisy values, as people read them."""

from django import template

from privacy.dp.cost import DELTA, plain

register = template.Library()


@register.filter
def epsilon(units: int) -> str:
    return plain(units)


@register.filter
def delta(units: int) -> str:
    return plain(units, DELTA)


@register.filter
def figure(value: float | str) -> str:
    """Four digits or so. More would be noise."""
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
