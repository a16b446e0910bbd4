"""One asymmetric export, from kick-off to files on the recipient's disk."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlencode

import msgspec

from audit.keyfiles import create_secret_file
from ehr.importers.documents import LARGEST_DOCUMENT
from ehr.importers.mirror.client import PullError, Session, json_of, lines_of
from privacy.watermarks.transcripts import Offer, Receipt, RecipientKey
from wardkey.partner.tagging import Tagger


class _File(msgspec.Struct):
    type: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z]{1,64}\Z")]  # it names a file here
    url: str


class _Manifest(msgspec.Struct, rename="camel"):
    transaction_time: str
    output: list[_File]
    deleted: list[_File] = []
    error: list[_File] = []


class Pulled(NamedTuple):
    transfer: str
    time: str  # for the next `_since`
    resources: int
    notices: bool


def pull(
    session: Session,
    key: RecipientKey,
    parameters: Mapping[str, str],
    folder: Path,
    receipt_path: Path,
    progress: Callable[[], object],
) -> Pulled:
    """Fetches an export into a new folder, which is removed on failure. The receipt stays once it is written."""
    for path in (folder, receipt_path):
        if path.exists():
            raise PullError(f"{path} exists already; name a new one")
    folder.mkdir(parents=True)
    status = ""
    try:
        with session.ask("GET", f"{session.base}/$export?{urlencode(parameters)}", Prefer="respond-async") as started:
            status = started.headers.get("Content-Location", "")
        while (answer := session.ask("GET", status)).status == 202:
            session.pause(answer)
        manifest = json_of(answer, _Manifest)
        receipt = _sign(session, key, f"{session.base}/$export-transfer/{status.rpartition('/')[2]}", receipt_path)
        count = _fetch(session, manifest, Tagger(receipt), folder, progress)
    except BaseException:
        shutil.rmtree(folder)
        raise
    finally:
        if status:
            with suppress(PullError):  # it expires by itself too
                session.ask("DELETE", status).close()
    return Pulled(receipt.offer.transfer, manifest.transaction_time, count, bool(manifest.error))


def _sign(session: Session, key: RecipientKey, url: str, receipt_path: Path) -> Receipt:
    offer = json_of(session.ask("GET", url), Offer)
    if not offer.hides_bits:
        raise PullError("the hospital offers a transfer of format 1, with which it could frame you; it must upgrade")
    receipt = Receipt.choose(offer, key)
    # On the disk first: a recipient who has signed must be able to open its bits.
    create_secret_file(receipt_path, msgspec.json.encode(receipt).decode())
    session.ask("POST", url, receipt.transcript.encode(), Content_Type="application/jose").close()
    return receipt


def _fetch(session: Session, manifest: _Manifest, tagger: Tagger, folder: Path, progress: Callable[[], object]) -> int:
    count = 0
    for file in manifest.output:
        with (folder / f"{file.type}.ndjson").open("ab") as saved:
            for line in _lines(session, file):
                saved.write(tagger.tagged(line, file.type))
                count += 1
                progress()
    for file in (*manifest.deleted, *manifest.error):
        with (folder / f"{file.type}.ndjson").open("ab") as saved:
            saved.writelines(_lines(session, file))
    return count


def _lines(session: Session, file: _File) -> Iterator[bytes]:
    yield from lines_of(session.ask("GET", file.url), LARGEST_DOCUMENT)
