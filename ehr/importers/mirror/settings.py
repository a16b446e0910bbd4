"""A mirror's settings, and the cursor that says how far it has come."""

import msgspec

from ehr.fhir.digests import digest_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.importers.mirror.client import BackendService
from privacy.watermarks.transcripts import recipient_keys

# A Group of patients belongs in no one chart.
TYPES = (CHART_TYPES | DIRECTORY_TYPES) - {"Group"}


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    url: str
    by: str = "auto"  # or "export", or "search"
    types: tuple[str, ...] = ()  # all, if none is listed
    group: str = ""  # the id of the Group whose members are exported
    every: int = 300  # seconds
    overlap: int = 300  # seconds: how long after its stated time a record may commit upstream
    origins: tuple[str, ...] = ()  # other origins that may be sent the credentials
    token: str = ""
    client: str = ""
    private_key: str = ""  # as a JWK
    kid: str = ""
    scope: str = "system/*.read"
    token_url: str = ""

    @property
    def credentials(self) -> BackendService | str:
        if not self.client:
            return self.token
        [key] = recipient_keys(self.private_key.encode())
        return BackendService(self.client, key, self.kid, self.scope, self.token_url)

    @property
    def extent(self) -> str:
        """A hash of what is followed. When that changes, the mirror starts again from the beginning."""
        return digest_of([self.url, self.types, self.group, self.client, self.scope])[:8].hex()


class SearchPosition(msgspec.Struct, frozen=True, array_like=True):
    """How far the search of one type has come. Only `seen` is by this machine's clock, so clocks need not agree."""

    start: int | None = None  # every record that was last changed before this is stored
    newest: int | None = None  # the latest change among those that are stored
    seen: int = 0  # when that one was fetched


class Cursor(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Times are in milliseconds. It is stored in clear, and holds no patient data."""

    extent: str = ""
    exported: int | None = None  # the transactionTime of the last export that is stored whole
    export: str = ""  # the status URL of one that is under way
    marks: dict[str, SearchPosition] = {}
    unplaced: bytes = b""  # sealed: the Type/id of each record that is to be fetched again
    checked: str = ""  # the last chart whose records have been checked for deletions, or empty to start again
    turn: str = ""  # identifies the running pull. A pull that begins later replaces it, and so takes over.
    finished: bool = False  # whether the last pull ran to its end
    due: int = 0  # when the next scheduled pull may begin
    not_before: int = 0  # by the server's Retry-After
