"""`wardkey app`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from msgspec import structs

from ehr.smart import identity, registry
from ehr.smart.registry import ListedApp, Registration
from policies.actors import operator
from policies.oauth.client_keys import read_key_file
from wardkey.api.smart import jwks
from wardkey.cli.command import WardkeyCommand, subcommands

_USUAL_SCOPES = ("openid", "fhirUser", "patient/*.rs")
_LISTS = ("users", "redirect_urls", "origins", "scopes")


class Command(WardkeyCommand):
    help = "Register the SMART apps that patients and staff can connect, list them, change or remove one."
    expected = (jwks.Unavailable,)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        _terms(action("add", self.add), new=True)
        _terms(action("change", self.change), new=False)
        action("list", self.list).add_argument("--json", action="store_true")
        action("remove", self.remove).add_argument("name", metavar="NAME", help="or its client id")
        action("new-signing-key", self.new_signing_key)

    def add(self, options: Namespace) -> None:
        """Register an app. It needs no approval, and is a public client unless you give it a secret or a key."""
        given, secret = _given(options)
        given.setdefault("scopes", _USUAL_SCOPES)
        self._register(Registration(name=options.name, **given), secret, options)

    def change(self, options: Namespace) -> None:
        """Replace the terms that you give, and keep the others. A request that waits for an officer is dropped."""
        given, secret = _given(options)
        if (app := _find(options.name).approved) is None:
            raise CommandError("that app waits for an officer's approval; remove it, and add it again")
        self._register(structs.replace(app, **given), secret, options)

    def list(self, options: Namespace) -> None:
        """List the apps."""
        listed: Sequence[dict[str, Any]] = [
            _described(one.approved or one.latest) | {"approved": bool(one.approved), "waiting": bool(one.waiting)}
            for one in registry.list_apps(by=operator())
        ]
        if options.json:
            return self.print_json({"apps": listed})
        for one in listed:
            status = " (waits for an officer)" if one["waiting"] else ""
            self.stdout.write(f"{one['name']:<24} {one['client_id']} {' '.join(one['scopes'])}{status}")
        return None

    def remove(self, options: Namespace) -> None:
        """Remove an app, which ends its access for every user at once."""
        registry.remove(by=operator(), app=_find(options.name).latest.id)
        self.stdout.write("It is removed.")

    def new_signing_key(self, options: Namespace) -> None:
        """Replace the key that signs id tokens."""
        identity.replace_key(by=operator())
        self.stdout.write("The next id token is signed with a new key.")

    def _register(self, app: Registration, secret: str, options: Namespace) -> None:
        registry.register(by=operator(), app=app)
        app = registry.approved([app.id])[app.id]
        if options.json:
            return self.print_json(_described(app) | ({"client_secret": secret} if secret else {}))
        self.stdout.write(f"{app.name} has the client id {app.client_id}")
        return self.stdout.write(f"Its secret is shown only now: {secret}") if secret else None


def _terms(parser: ArgumentParser, *, new: bool) -> None:
    add, proof = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("name", metavar="NAME", help="as patients will see it" if new else "or its client id")
    add("--for", dest="users", action="append", choices=["patients", "staff"], required=new, help="repeat it for both")
    add("--redirect", dest="redirect_urls", action="append", metavar="URL", required=new, help="may be repeated")
    add("--launch", dest="launch_url", metavar="URL", help="with one, the app is offered in the chart")
    add("--scope", dest="scopes", action="append", metavar="SCOPES", help=f"default: {' '.join(_USUAL_SCOPES)}")
    add("--origin", dest="origins", action="append", metavar="URL", help="a further origin that may call the API")
    add("--maker", metavar="NAME", help="whoever runs it, and gets what it reads")
    proof("--secret", action="store_true", help="give it a new client secret, and print that")
    proof("--key", metavar="FILE", type=Path, help="its public key, in PEM or as a JSON Web Key Set")
    proof("--jwks-url", metavar="URL", help="where it publishes its keys")
    proof("--public", action="store_true", help="it has neither a secret nor a key")
    add("--json", action="store_true")


def _given(options: Namespace) -> tuple[dict[str, Any], str]:
    """The terms on the command line, and the new secret if there is one."""
    said = {name: value for name in (*_LISTS, "launch_url", "maker") if (value := getattr(options, name)) is not None}
    given = said | {name: tuple(dict.fromkeys(" ".join(said[name]).split())) for name in said.keys() & _LISTS}
    secret, digest = registry.new_secret() if options.secret else ("", "")
    if options.secret or options.key or options.jwks_url or options.public:
        given |= {"secret_digest": digest, "keys": (), "jwks_url": options.jwks_url or ""}
    if options.key:
        given["keys"] = tuple(read_key_file(options.key))
    if options.jwks_url:
        jwks.fetch_keys(options.jwks_url)
    return given, secret


def _find(name: str) -> ListedApp:
    for one in registry.list_apps(by=operator()):
        if any(app and name.casefold() in (app.name.casefold(), app.client_id) for app in (one.approved, one.waiting)):
            return one
    raise CommandError(f"there is no app {name!r}; see `wardkey app list`")


def _described(app: Registration) -> dict[str, Any]:
    own = ("name", "client_id", "maker", "users", "redirect_urls", "launch_url", "scopes")
    proof = "secret" if app.secret_digest else "key" if app.keys or app.jwks_url else "public"
    return {name: getattr(app, name) for name in own} | {"authentication": proof}
