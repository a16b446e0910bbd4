"""A user's own sign-in: their second factor and their e-mail address."""

import textwrap

import qrcode
from allauth.account.utils import get_next_redirect_url
from allauth.mfa.adapter import get_adapter
from allauth.mfa.totp.internal.auth import generate_totp_secret
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from qrcode.image.svg import SvgPathFillImage

from policies.accounts import contacts, recovery, second_factor
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.models import Account, Contact
from wardkey.portal.posting import done, posted
from wardkey.portal.sending import once
from wardkey.portal.signin.attempts import count_wrong_code, too_many, too_many_wrong_codes
from wardkey.portal.signin.forms import AddressForm, AppForm, CodeForm, refuse
from wardkey.portal.signin.guard import SECOND_FACTOR, is_fresh, lacks_second_factor
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_OFFERED = "offered-secret"  # in the session, sealed, until the app has shown that it holds it


@page
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    account = viewer_of(request).account
    context = {
        "enrolled": bool(second_factor.enrolled([actor.id])),
        "required": second_factor.is_required(account),
        "codes_left": second_factor.codes_left(account),
        "email": contacts.address_of(actor.id),
        "unconfirmed": _is_unconfirmed(actor),
        "can_mail": contacts.can_mail(),
    }
    return render(request, "signin/security.html", context)


@page
def set_up_second_factor(request: HttpRequest, actor: Actor) -> HttpResponse:
    account, adapter = viewer_of(request).account, get_adapter()
    replacing, lacking = bool(second_factor.enrolled([actor.id])), lacks_second_factor(request)
    if (replacing and lacking) or not (lacking or is_fresh(request)):
        return _sign_in_again(request)
    secret = adapter.decrypt(request.session.setdefault(_OFFERED, adapter.encrypt(generate_totp_secret())))
    form = AppForm(posted(request))
    if form.is_valid():
        try:
            codes = second_factor.enrol(by=actor, secret=secret, code=form.cleaned_data["code"])
        except AccountError as error:
            refuse(form, "code", error)
        else:
            del request.session[_OFFERED]
            request.session[SECOND_FACTOR] = actor.id
            _keep_this_session(request, account)
            return _show_codes(request, codes)
    picture = qrcode.make(adapter.build_totp_url(account, secret), image_factory=SvgPathFillImage)
    context = {"form": form, "key": " ".join(textwrap.wrap(secret, 4)), "replacing": replacing, "lacking": lacking}
    return render(request, "signin/second_factor.html", context | {"picture": picture.to_string(encoding="unicode")})


@page
@require_POST
def renew_codes(request: HttpRequest, actor: Actor) -> HttpResponse:
    if not is_fresh(request):
        return _sign_in_again(request)
    try:
        return _show_codes(request, second_factor.renew_codes(by=actor))
    except AccountError:
        return redirect("second-factor")


@page
@require_POST
def remove_second_factor(request: HttpRequest, actor: Actor) -> HttpResponse:
    if not is_fresh(request):
        return _sign_in_again(request)
    second_factor.remove(by=actor)
    _keep_this_session(request, viewer_of(request).account)
    return done(request, "Your second factor is removed.", "security")


@page
def address(request: HttpRequest, actor: Actor) -> HttpResponse:
    if not is_fresh(request):
        return _sign_in_again(request)
    if "remove" in request.POST:
        recovery.change_address(by=actor, email="")
        return done(request, "Your address is removed.", "security")
    form = AddressForm(posted(request))
    if contacts.can_mail() and form.is_valid():
        if paused := too_many(request, "change_address"):
            return paused
        try:
            recovery.change_address(by=actor, email=form.cleaned_data["email"])
        except AccountError as error:
            refuse(form, "email", error)
        else:
            return redirect("security-confirm")
    return render(request, "signin/address.html", {"form": form})


@page
def confirm(request: HttpRequest, actor: Actor) -> HttpResponse:
    if not _is_unconfirmed(actor):
        return redirect("security")
    form = CodeForm(posted(request))
    if form.is_valid():
        if paused := too_many_wrong_codes(request):
            return paused
        try:
            recovery.confirm_address(by=actor, code=form.cleaned_data["code"])
        except AccountError as error:
            count_wrong_code(request)
            refuse(form, "code", error)
        else:
            return done(request, "Your address is confirmed.", "security")
    return render(request, "signin/confirm.html", {"form": form, "email": contacts.address_of(actor.id)})


def _is_unconfirmed(actor: Actor) -> bool:
    return Contact.objects.filter(account=actor.id, confirmed=False).exists()


def _show_codes(request: HttpRequest, codes: list[str]) -> HttpResponse:
    """In the answer itself: a redirect would leave them in a session or a cookie."""
    once.keep(request)
    onward = get_next_redirect_url(request) or reverse("security")
    return render(request, "signin/recovery_codes.html", {"codes": codes, "onward": onward})


def _keep_this_session(request: HttpRequest, account: Account) -> None:
    account.refresh_from_db()
    update_session_auth_hash(request, account)


def _sign_in_again(request: HttpRequest) -> HttpResponse:
    return render(request, "signin/again.html", {"onward": reverse("security")})
