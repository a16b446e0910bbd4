"""The options of `wardkey feed add --fhir`, and `wardkey feed pull`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from django.core.management.base import CommandError

from ehr.feeds import register
from ehr.feeds.models import FHIR
from ehr.importers.mirror import pulling
from ehr.importers.mirror.client import PullError, origin_of
from ehr.importers.mirror.settings import TYPES, Settings
from privacy.watermarks.transcripts import Invalid
from wardkey.cli.command import WardkeyCommand
from wardkey.cli.imports import print_report
from wardkey.cli.progress import Progress
from wardkey.partner.papers import private_key_in, text_of

EXPECTED = (PullError, Invalid)
_USUAL = Settings(url="")
_DAY = 86_400


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("with --fhir").add_argument
    add("--token-file", type=Path, metavar="FILE", help="a file that holds a bearer token")
    add("--client", metavar="ID", help="or: your id as a SMART backend service")
    add("--private-key", type=Path, metavar="FILE", help="that client's key, as PEM, JWK or JWKS")
    add("--kid", help="the key's id, if the file has none and it is not the key's thumbprint")
    add("--scope", default=_USUAL.scope, help="default: %(default)s")
    add("--token-url", default="", metavar="URL", help="the token endpoint, if it is elsewhere or not published")
    add("--trust", action="append", default=[], metavar="ORIGIN", help="another origin that may have the credentials")
    add("--by", choices=["auto", "export", "search"], default=_USUAL.by, help="default: export if the server has it")
    add("--group", default="", metavar="ID", help="export only the patients of this Group")
    add("--type", default="", metavar="TYPE,...", help="follow only these resource types")
    add("--every", type=int, default=_USUAL.every, metavar="SECONDS", help="between pulls; default: %(default)s")
    add(
        "--overlap",
        type=int,
        default=_USUAL.overlap,
        metavar="SECONDS",
        help="how late a record may commit on the server; default: %(default)s",
    )


def has_options(options: Namespace) -> bool:
    add_arguments(parser := ArgumentParser())
    return any(getattr(options, name) != usual for name, usual in vars(parser.parse_args([])).items())


def settings_from(options: Namespace) -> dict[str, Any]:
    """Raises `CommandError`, `PullError` or `Invalid`. The credentials are read now, and kept encrypted."""
    url, types = options.fhir.strip().rstrip("/"), {name.strip() for name in options.type.split(",")} - {""}
    for address in filter(None, (options.token_url, url or "?")):
        origin_of(address)
    if urlsplit(url).query or urlsplit(url).fragment:
        raise CommandError("--fhir takes the server's base address, with no query")
    if unknown := types - TYPES:
        raise CommandError(f"--type: {min(unknown)!r} is not a resource type that Wardkey stores")
    if not (1 <= options.every <= _DAY and 0 <= options.overlap <= _DAY):
        raise CommandError(f"--every takes 1 to {_DAY:,} seconds, and --overlap 0 to {_DAY:,}")
    if options.group and options.by == "search":
        raise CommandError("only an export can be limited to a --group")
    settings = Settings(
        url=url,
        by=options.by,
        types=tuple(sorted(types)),
        group=options.group,
        every=options.every,
        overlap=options.overlap,
        origins=tuple(map(origin_of, options.trust)),
        scope=options.scope,
        token_url=options.token_url,
        **_credentials(options),
    )
    stored: dict[str, Any] = msgspec.to_builtins(settings)
    return stored


def pull(command: WardkeyCommand, options: Namespace) -> None:
    if (feed := register.find_feed(options.name)).kind != FHIR:
        raise CommandError(f"{feed.name} is an HL7 feed, whose sender decides when messages come")
    with closing(Progress(in_bytes=("Reading", "Storing"))) as progress:
        report = pulling.pull(feed, progress)
    print_report(command, report, as_json=options.json)


def _credentials(options: Namespace) -> dict[str, Any]:
    if bool(options.client) != bool(options.private_key) or (options.client and options.token_file):
        raise CommandError("give either --token-file, or --client with --private-key")
    if options.client:
        key = private_key_in(options.private_key)
        jwk = msgspec.json.encode(key.as_dict(private=True)).decode()
        return {"client": options.client, "private_key": jwk, "kid": options.kid or key.kid or key.thumbprint()}
    token = text_of(options.token_file).removeprefix("Bearer ") if options.token_file else ""
    if options.token_file and not (token.isascii() and token.isprintable() and len(token.split()) == 1):
        raise CommandError(f"{options.token_file} must hold one token, and nothing else")
    return {"token": token}
