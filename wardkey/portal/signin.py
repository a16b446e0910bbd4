"""Signing in and out, through django-allauth, with each attempt in the log."""

from typing import Any

from allauth.account import views
from allauth.account.adapter import DefaultAccountAdapter
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from policies import ledger
from policies.actors import NOBODY, Actor
from policies.models import Account
from wardkey.access import declare, public


def _log(request: HttpRequest, account: str, act: str, *, failed: bool = False) -> None:
    details = {"address": request.META.get("REMOTE_ADDR", "")}
    with ledger.organisation(Actor(account, "portal")) as home:
        if failed:
            home.record_refusal(act, details)
        else:
            home.record(act, details=details)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    """Each act is logged before it takes effect, so that one which can't be logged does not happen."""

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        if "password" in message_template:  # a greeting would put the user's name in a cookie
            super().add_message(request, level, message_template, *args, **kw)

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # What was typed is not kept: it is often a password, or a person's name.
        name = str(credentials.get("username", "")).lower()
        account = Account.objects.filter(username=name).values_list("id", flat=True).first()
        _log(request, account or NOBODY, "sign-in", failed=True)

    def pre_login(self, request: HttpRequest, user: Account, **options: Any) -> HttpResponse | None:
        try:
            _log(request, user.id, "sign-in")
        except ledger.Refused:
            return redirect("account_inactive")
        return None

    def logout(self, request: HttpRequest) -> None:
        try:
            _log(request, str(request.user.pk), "sign-out")
        finally:
            super().logout(request)

    def set_password(self, user: Account, password: str) -> None:
        _log(self.request, user.id, "change-password")
        super().set_password(user, password)


urlpatterns = [
    path("sign-in/", public(views.login), name="account_login"),
    path("sign-out/", public(views.logout), name="account_logout"),
    path("inactive/", public(views.account_inactive), name="account_inactive"),
    path("password/", declare("session", views.password_change), name="account_change_password"),
]
