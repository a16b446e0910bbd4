"""The forms for a first sign-in, a forgotten password, and the second factor."""

from django import forms
from django.contrib.auth.password_validation import validate_password

from policies.editing.wording import capital
from wardkey.portal.patients.forms import TypedDateField


def refuse(form: forms.Form, field: str | None, error: Exception) -> None:
    form.add_error(field, f"{capital(str(error))}.")


class CodeForm(forms.Form):
    code = forms.CharField(label="Your code", max_length=40, widget=forms.TextInput({"autocomplete": "off"}))


class NewPasswordForm(CodeForm):
    password = forms.CharField(
        label="Choose a password",
        help_text="At least 12 characters. Tell it to nobody, not even whoever invited you.",
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    again = forms.CharField(
        label="Type the password again", strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean(self) -> None:
        if not self.errors and self.cleaned_data["password"] != self.cleaned_data["again"]:
            self.add_error("again", "The two passwords differ.")


class FirstSignInForm(NewPasswordForm):
    born = TypedDateField(
        label="Your birth date", required=False, help_text="Needed if you are the patient. Like 14 Mar 1967"
    )
    username = forms.CharField(
        label="Choose a user name", max_length=150, widget=forms.TextInput({"autocomplete": "username"})
    )
    field_order = ["code", "born", "username"]


class AddressForm(forms.Form):
    email = forms.EmailField(label="E-mail address", max_length=254)


class AppForm(forms.Form):
    code = forms.CharField(
        label="Code from the app",
        max_length=12,
        widget=forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric"}),
    )
