"""The routes for signing in. allauth's own, which include sign-up, are left out."""

from allauth.account import views
from allauth.mfa.base.views import AuthenticateView
from django.conf import settings
from django.http import HttpRequest
from django.urls import path

from wardkey.portal.sending import idle
from wardkey.portal.signin import codes, provider, security
from wardkey.web.access import declare, public


class _SignIn(views.LoginView):  # type: ignore[misc]
    def get_context_data(self, **more: object) -> dict[str, object]:
        return {**super().get_context_data(**more), "provider": settings.WARDKEY_SINGLE_SIGN_ON}


class _AskForCode(AuthenticateView):  # type: ignore[misc]
    def setup(self, request: HttpRequest) -> None:
        """allauth takes a POST without this field for a security key's, and those are not offered."""
        sent = request.POST.copy()
        sent.setdefault("code", "")
        request.POST = sent  # type: ignore[assignment]
        super().setup(request)


_SSO = {"provider_id": "sso"}

urlpatterns = [
    path("sign-in/", public(_SignIn.as_view()), name="account_login"),
    path("sign-in/code/", public(_AskForCode.as_view()), name="mfa_authenticate"),
    path("sign-in/provider/", provider.exchange, _SSO | {"returning": False}, name="openid_connect_login"),
    path("sign-in/provider/return/", provider.exchange, _SSO | {"returning": True}, name="openid_connect_callback"),
    path("sign-out/", public(views.logout), name="account_logout"),
    path("session/", idle.renew, name="renew-session"),
    path("inactive/", public(views.account_inactive), name="account_inactive"),
    path("first-sign-in/", codes.first_sign_in, name="first-sign-in"),
    path("password/", declare("session", views.password_change), name="account_change_password"),
    path("password/forgotten/", codes.forgotten, name="password-forgotten"),
    path("password/reset/", codes.reset, name="password-reset"),
    path("security/", security.overview, name="security"),
    path("security/second-factor/", security.set_up_second_factor, name="second-factor"),
    path("security/second-factor/codes/", security.renew_codes, name="recovery-codes"),
    path("security/second-factor/remove/", security.remove_second_factor, name="second-factor-remove"),
    path("security/address/", security.address, name="security-address"),
    path("security/address/confirm/", security.confirm, name="security-confirm"),
]
