"""Where allauth meets the log and the keys."""

import base64
import time
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.mfa import signals
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from django.core.exceptions import ValidationError
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from policies import ledger
from policies.accounts import recovery, second_factor
from policies.actors import NOBODY, Actor
from policies.engine.events import HOME
from policies.models import Account, Organisation
from privacy.models import organisation_keys
from wardkey.portal.signin.attempts import (
    STRANGER_FAILED,
    address,
    allows,
    is_known_address,
    log,
    log_pause,
    remember_address,
)
from wardkey.portal.signin.guard import SECOND_FACTOR, SIGNED_IN_AT
from wardkey.web import rates, refusals

_SHOWN = "shown-so-far"  # in the session: what has been proved on the way in
_BY_PROVIDER = "single sign-on with a second factor"
_CHECKS_PER_MINUTE = 60  # of one account's password


def _account_named(credentials: dict[str, Any]) -> str:
    name = str(credentials.get("username", "")).lower()
    return Account.objects.filter(username=name).values_list("id", flat=True).first() or NOBODY


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    """Each act is logged before it takes effect, so that one which can't be logged does not happen."""

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        if "password" in message_template:  # a greeting would put the user's name in a cookie
            super().add_message(request, level, message_template, *args, **kw)

    def validation_error(self, code: str, *args: Any) -> ValidationError:
        if code == "too_many_login_attempts":
            log_pause(self.request)
        error: ValidationError = super().validation_error(code, *args)
        return error

    def pre_authenticate(self, request: HttpRequest, **credentials: Any) -> None:
        """allauth limits the failures for each user name. These limits are for each address."""
        account = _account_named(credentials)
        if not is_known_address(request, account) and not allows(request, STRANGER_FAILED, count=False):
            raise self.validation_error("too_many_login_attempts")
        super().pre_authenticate(request, **credentials)
        # Checking a password is slow by design, so even a right one can't be sent without end.
        if account != NOBODY and not rates.within(f"password/{account}", _CHECKS_PER_MINUTE, rates.MINUTE):
            self._rollback_login_failed_rl_usage()
            raise self.validation_error("too_many_login_attempts")

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # What was typed is not kept: it is often a password, or a person's name.
        account = _account_named(credentials)
        if not is_known_address(request, account):
            allows(request, STRANGER_FAILED)
        log(request, account, "sign-in", failed=True)

    def pre_login(self, request: HttpRequest, user: Account, **options: Any) -> HttpResponse | None:
        request.session.pop(SECOND_FACTOR, None)
        request.session[_SHOWN] = "single sign-on" if options["signal_kwargs"] else "password"
        try:  # counted apart from the account's requests, so that one which has used those up can still sign in
            rates.spend(f"sign-in/{user.id}", employed=user.is_active and user.organisation_id is not None)
        except rates.TooOften as error:
            return refusals.too_often(request, error)
        if not user.is_active:
            log(request, user.id, "sign-in", failed=True, refused="the account is not active")
            return redirect("account_inactive")
        if (options["signal_kwargs"] or {}).get("second_factor"):
            request.session[_SHOWN] = _BY_PROVIDER
        elif second_factor.left_to_provider([user.id]):
            log(request, user.id, "sign-in", failed=True, refused="the provider's second factor was not shown")
            return render(request, "signin/provider_refused.html", {"one_factor": True}, status=403)
        return None

    def get_login_stages(self) -> list[str]:
        """Someone who gave the provider a second factor is not asked for another."""
        stages: list[str] = super().get_login_stages()
        return [] if self.request.session.get(_SHOWN) == _BY_PROVIDER else stages

    def login(self, request: HttpRequest, user: Account) -> None:
        try:
            log(request, user.id, "sign-in", by=(shown := request.session.pop(_SHOWN)))
        except ledger.Refused:
            raise ImmediateHttpResponse(redirect("account_inactive")) from None
        super().login(request, user)
        remember_address(request, user.id)
        if shown == _BY_PROVIDER:
            request.session[SECOND_FACTOR] = user.id
        request.session[SIGNED_IN_AT] = time.time()

    def logout(self, request: HttpRequest) -> None:
        try:
            log(request, str(request.user.pk), "sign-out")
        finally:
            super().logout(request)

    def set_password(self, user: Account, password: str) -> None:
        """allauth would save the whole row, and with it a role that has been taken away since the request began."""
        user.set_password(password)
        with ledger.organisation(Actor(user.id, "portal")) as home:
            home.record("change-password", details={"address": address(self.request)})
            recovery.store_password(user.id, user.password)


class SecondFactorAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return base64.b64encode(organisation_keys().details.seal(text.encode(), "second-factor")).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return organisation_keys().details.open(base64.b64decode(encrypted_text), "second-factor").decode()

    def get_totp_issuer(self) -> str:
        return Organisation.objects.get(id=HOME).name


@receiver(signals.authenticator_used)
def _passed(request: HttpRequest, user: Account, authenticator: Authenticator, **_: Any) -> None:
    request.session[SECOND_FACTOR] = user.id
    request.session[_SHOWN] += " and app" if authenticator.type == Authenticator.Type.TOTP else " and recovery code"


@receiver(signals.authentication_failed)
def _failed(request: HttpRequest, user: Account, **_: Any) -> None:
    log(request, user.id, "sign-in", failed=True, refused="the first factor was right, and the second wrong")
