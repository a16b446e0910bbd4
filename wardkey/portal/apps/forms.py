"""An app's registration, and a user's approval."""

from collections.abc import Sequence
from typing import Any

from django import forms
from msgspec import structs

from ehr.smart import registry, scopes
from ehr.smart.registry import Registration
from policies.engine import Role
from wardkey.portal.apps import wording
from wardkey.portal.consent.words import TOPICS
from wardkey.portal.partners.forms import KeyForm

_PROOFS = [
    ("public", "It can't: it runs in a browser or on a phone"),
    ("secret", "With a new client secret"),
    ("key", "With the key or the JWKS URL below"),
]
_DURATIONS = [(0, "Only now"), (90, "For 3 months, also while I am away"), (365, "For a year, also while I am away")]


class _Words(forms.CharField):
    """A list of words, separated by spaces or line breaks."""

    def __init__(self, **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": 3, "spellcheck": "false"}), max_length=20_000, **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, tuple) else value

    def clean(self, value: Any) -> tuple[str, ...]:
        return tuple(super().clean(value).split())


class RegistrationForm(KeyForm):
    name = forms.CharField(max_length=100, help_text="Patients see it when they approve the app, and in their log.")
    maker = forms.CharField(label="Run by", required=False, max_length=100, help_text="Whoever gets what it reads.")
    users = forms.MultipleChoiceField(
        label="For",
        widget=forms.CheckboxSelectMultiple,
        choices=[("patients", "Patients and proxies"), ("staff", "The hospital's staff")],
    )
    redirect_urls = _Words(label="Redirect URLs", help_text="One on each line, exactly as the app sends them.")
    launch_url = forms.CharField(label="Launch URL", required=False, help_text="With one, it is offered in the chart.")
    scopes = _Words(
        initial="openid fhirUser patient/*.rs",
        help_text="The most that it may ask for, such as patient/Observation.rs, user/*.rs or offline_access.",
    )
    origins = _Words(label="Other origins", required=False, help_text="Any further origins whose pages call the API.")
    proof = forms.ChoiceField(label="How it proves itself", widget=forms.RadioSelect, choices=_PROOFS, initial="public")
    field_order = ["name", "maker", "users", "redirect_urls", "launch_url", "scopes", "origins", "proof", "keys", "url"]

    def __init__(self, data: Any, before: Registration | None = None) -> None:
        known = structs.asdict(before) | {"keys": "", "proof": "same"} if before else {}
        super().__init__(data, initial=known)
        self._before, self.secret = before, ""
        if before:
            self.fields["proof"].choices = [("same", "As it does now"), *_PROOFS]  # type: ignore[attr-defined]

    def clean(self) -> None:
        given = self.cleaned_data
        if not self.errors and (given["proof"] == "key") != bool(given["keys"] or given["url"]):
            self.add_error("proof", "A key or a JWKS URL goes with the last choice, and only with that.")

    def registration(self) -> Registration:
        """Returns the registration, and sets `secret` if the app gets a new one."""
        given = self.cleaned_data
        own = {name: given[name] for name in ("name", "maker", "redirect_urls", "launch_url", "scopes", "origins")}
        own["users"] = tuple(given["users"])
        if given["proof"] != "same":
            self.secret, digest = registry.new_secret() if given["proof"] == "secret" else ("", "")
            own |= {"secret_digest": digest, "keys": tuple(given["keys"]), "jwks_url": given["url"]}
        return structs.replace(self._before, **own) if self._before else Registration(**own)


class ApprovalForm(forms.Form):
    """A patient or a proxy also ticks sensitive categories. For staff, the patient's consents decide those."""

    parts = forms.TypedMultipleChoiceField(
        label="It will be able to",
        coerce=int,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Tick at least one, or choose Don't allow."},
    )
    categories = forms.MultipleChoiceField(
        label="Sensitive topics that it may get too",
        required=False,
        choices=TOPICS,
        widget=forms.CheckboxSelectMultiple,
        help_text="Unless you tick all five, it also gets no note that nobody has checked for these topics, no record"
        " that is restricted for another reason, and neither your privacy choices nor who looked.",
    )
    days = forms.TypedChoiceField(
        label="How long", coerce=int, choices=_DURATIONS, initial=90, widget=forms.RadioSelect
    )

    def __init__(self, data: Any, offered: Sequence[str], role: Role) -> None:
        self._offered, self._lines = offered, wording.lines(offered, role)
        super().__init__(data, initial={"parts": list(range(len(self._lines)))})
        self.fields["parts"].choices = [(number, line.text) for number, line in enumerate(self._lines)]  # type: ignore[attr-defined]
        asked = {"parts": self._lines, "categories": self._lines and not role.organisation}
        for name, is_asked in (asked | {"days": scopes.OFFLINE in offered}).items():
            if not is_asked:
                del self.fields[name]

    @property
    def scopes(self) -> list[str]:
        ticked = {one for number in self.cleaned_data.get("parts", ()) for one in self._lines[number].scopes}
        return [one for one in self._offered if one in scopes.PLAIN or one in ticked]
