"""What the administrator's pages share."""

from collections.abc import Callable
from typing import TypeVar

from django import forms

from policies.accounts.users import AccountError
from policies.editing.wording import capital

_T = TypeVar("_T")


def attempt(form: forms.Form, act: Callable[[], _T]) -> _T | None:
    """What the act returns, or None with the form saying why it was not done."""
    if form.is_valid():
        try:
            return act()
        except AccountError as error:
            form.add_error(None, f"{capital(str(error))}.")
    return None
