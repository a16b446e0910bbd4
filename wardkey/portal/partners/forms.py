"""A client's organisation, keys and terms."""

import re
from typing import Any

from django import forms

from policies.accounts.users import AccountError
from policies.editing.wording import capital
from policies.engine import Policy
from policies.models import Organisation
from policies.oauth import clients
from policies.oauth.client_keys import LONGEST_TEXT, Jwk, read_keys
from policies.oauth.scopes import OTHER_APIS
from wardkey.api.smart import jwks
from wardkey.portal.log import words

# People separate scopes with commas too, but a comma within a filter separates its codes.
_BETWEEN_SCOPES = re.compile(rf",(?=\s|$|system/|(?:{'|'.join(OTHER_APIS)})\b)")


class KeyForm(forms.Form):
    keys = forms.CharField(
        label="Public key",
        required=False,
        max_length=LONGEST_TEXT,
        widget=forms.Textarea({"rows": 6, "spellcheck": "false"}),
        help_text="PEM or a JSON Web Key Set: RSA, or EC on P-384. Check with someone you know that it is theirs.",
    )
    url = forms.CharField(
        label="Or their JWKS URL",
        required=False,
        help_text="A public https address, at which they can change their keys themselves.",
    )

    def clean_keys(self) -> list[Jwk]:
        try:
            return read_keys(self.cleaned_data["keys"]) if self.cleaned_data["keys"] else []
        except AccountError as error:
            raise forms.ValidationError(f"{capital(str(error))}.") from None

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"]
        try:
            if url:
                jwks.fetch_keys(url)
        except jwks.Unavailable as error:
            raise forms.ValidationError(f"{capital(str(error))}.") from None
        return url


class TermsForm(forms.Form):
    purposes = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple)
    scopes = forms.CharField(
        initial="system/*.rs",
        max_length=4000,
        help_text="system/*.rs reads all that the role and consents allow. To narrow it, list types:"
        " system/Patient.rs system/Observation.rs. One of the hospital's own systems can also have scim or research.",
    )
    per_minute = forms.IntegerField(
        label="Requests a minute", initial=clients.USUAL_RATE, min_value=1, max_value=clients.HIGHEST_RATE
    )

    def __init__(self, *args: Any, policy: Policy, roles: list[str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        codes = dict.fromkeys(code for name in roles for code in clients.purposes_of(policy, name))
        self.fields["purposes"].choices = [(code, f"{words.purpose(code)} ({code})") for code in codes]  # type: ignore[attr-defined]

    @property
    def terms(self) -> clients.Terms:
        given = self.cleaned_data
        scopes = _BETWEEN_SCOPES.sub(" ", given["scopes"]).split()
        return clients.Terms(given["purposes"], scopes, given["per_minute"])


class RegistrationForm(TermsForm, KeyForm):
    name = forms.CharField(max_length=200, help_text="Of the system. Patients see it in their log.")
    acts_as = forms.ChoiceField(
        label="Organisation and role", help_text="If the organisation is missing, add it under Organisations first."
    )
    field_order = ["name", "acts_as", "keys", "url"]

    def __init__(self, *args: Any, policy: Policy, **kwargs: Any) -> None:
        roles = clients.client_roles(policy)
        super().__init__(*args, policy=policy, roles=roles, **kwargs)
        self._choices = {
            f"{one.id}/{role}": (one.name, role)
            for one in sorted(Organisation.objects.all(), key=lambda one: one.name.casefold())
            for role in roles
            if policy.roles[role].organisation == one.kind
        }
        listed = [(key, f"{name} ({words.role(role).lower()})") for key, (name, role) in self._choices.items()]
        self.fields["acts_as"].choices = [("", "Choose an organisation"), *listed]  # type: ignore[attr-defined]

    @property
    def client(self) -> dict[str, Any]:
        organisation, role = self._choices[self.cleaned_data["acts_as"]]
        given = {name: self.cleaned_data[name] for name in ("name", "keys", "url")}
        return given | {"organisation": organisation, "role": role, "terms": self.terms}
