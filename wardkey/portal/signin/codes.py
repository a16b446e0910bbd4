"""The pages for those who can't sign in yet: a first sign-in, and a forgotten password."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from policies.accounts import contacts, invitations, recovery
from policies.accounts.users import AccountError
from policies.actors import NOBODY
from wardkey.portal.posting import posted
from wardkey.portal.sending import once
from wardkey.portal.signin.attempts import count_wrong_code, log, too_many, too_many_wrong_codes, via
from wardkey.portal.signin.forms import AddressForm, FirstSignInForm, NewPasswordForm, refuse
from wardkey.web.access import public


@public
def first_sign_in(request: HttpRequest) -> HttpResponse:
    form = FirstSignInForm(posted(request))
    if form.is_valid():
        if paused := too_many_wrong_codes(request):
            return paused
        try:
            invitations.redeem(**{name: form.cleaned_data[name] for name in ("code", "born", "username", "password")})
        except invitations.InvitationError as error:
            log(request, NOBODY, "change-password", failed=True, refused="a wrong invitation")
            refuse(form, "code", error)
        except AccountError as error:
            refuse(form, "username", error)
        else:
            messages.success(request, "Your account is ready. Sign in with the user name and password that you chose.")
            return redirect("account_login")
        count_wrong_code(request)
    return render(request, "signin/first.html", {"form": form})


@public
def forgotten(request: HttpRequest) -> HttpResponse:
    form = AddressForm(posted(request))
    if contacts.can_mail() and form.is_valid():
        email = form.cleaned_data["email"]
        if paused := too_many(request, "ask_reset", contacts.index_of(email)):
            return paused
        recovery.ask_reset(email=email, via=via(request))
        messages.info(request, "If an account has that address, a code is on its way there.")
        return redirect("password-reset")
    return render(request, "signin/forgotten.html", {"form": form, "can_mail": contacts.can_mail()})


@public
def reset(request: HttpRequest) -> HttpResponse:
    form = NewPasswordForm(posted(request))
    if form.is_valid():
        if paused := too_many_wrong_codes(request):
            return paused
        code, password = form.cleaned_data["code"], form.cleaned_data["password"]
        try:
            account = recovery.reset(code=code, password=password, via=via(request))
        except AccountError as error:
            count_wrong_code(request)
            log(request, NOBODY, "change-password", failed=True, refused="a wrong reset code")
            refuse(form, "code", error)
        else:
            once.keep(request)
            return render(request, "signin/reset_done.html", {"username": account.username})
    return render(request, "signin/reset.html", {"form": form})
