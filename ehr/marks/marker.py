"""Puts one recipient's marks on records, and takes them off what that recipient sends."""

import re
from functools import cached_property

from ehr.fhir.codec import Resource, decode, encode
from ehr.marks.ids import MARKED, PLAIN, Ids
from ehr.marks.references import SYSTEM, Disclosure
from policies.actors import Actor
from policies.engine.events import HOME
from policies.models import Account

_OWN_ID = re.compile(PLAIN)
# A quotation mark inside a JSON string is escaped, so this finds elements and never what someone wrote in a note.
_LINK = re.compile(rf'(":"[A-Z][A-Za-z]+/)({PLAIN})(?=["/])'.encode())
_LINKING = (b'"reference', b'"url')


def recipient_of(actor: Actor) -> str | None:
    """Returns the id of the actor's app, or else of their outside employer. Everyone else gets None."""
    if actor.app:
        return actor.app.id
    employer = actor.employer
    if employer is None:
        employer = Account.objects.filter(id=actor.id).values_list("organisation", flat=True).first()
    return employer if employer and employer != HOME else None


def drop_reference(resource: Resource) -> None:
    """Removes the disclosure reference in place. A stored one would blame the wrong reader for later copies."""
    meta = resource.get("meta")
    if type(meta) is dict and "tag" in meta:
        meta["tag"] = other_tags(meta["tag"])
        if not meta["tag"]:
            del meta["tag"]


class Marker:
    """Translates ids for one recipient. It caches every id that it makes, so keep it for one response or one chart."""

    def __init__(self, recipient: str | None) -> None:
        self.recipient = recipient
        self._made: dict[str, str] = {}
        self._references: dict[Disclosure, str] = {}

    def mark(self, resource: Resource, disclosure: Disclosure | None) -> Resource:
        """Returns a copy with the recipient's ids and the disclosure reference."""
        if self.recipient:
            marked: Resource = decode(self.relink(encode(resource)))
            if _OWN_ID.fullmatch(marked["id"]):
                marked["id"] = self.id_of(marked["id"])
        else:
            marked = dict(resource)
        if disclosure:
            meta = marked.get("meta", {})
            marked["meta"] = meta | {"tag": [*other_tags(meta.get("tag", [])), self.tag(disclosure)]}
        return marked

    def relink(self, json: bytes) -> bytes:
        """Returns the JSON with the recipient's ids in its references."""
        return _LINK.sub(self._relink, json) if self.recipient else json

    def tag(self, disclosure: Disclosure) -> dict[str, str]:
        if disclosure not in self._references:
            self._references[disclosure] = disclosure.reference
        return {"system": SYSTEM, "code": self._references[disclosure]}

    def id_of(self, plain: str) -> str:
        if not self.recipient:
            return plain
        if plain not in self._made:
            self._made[plain] = self._ids.make(self.recipient, plain)
        return self._made[plain]

    def plain(self, reference: str) -> str:
        """Returns an id or a reference with Wardkey's own id. Another recipient's id stays, and so finds nothing."""
        return MARKED.sub(self._unmarked, reference) if self.recipient else reference

    def _unmarked(self, word: re.Match[str]) -> str:
        found = self._ids.read(word[0])
        return found.plain if found and found.recipient == self.recipient else word[0]

    def _relink(self, link: re.Match[bytes]) -> bytes:
        if not link.string.endswith(_LINKING, 0, link.start()):
            return link[0]
        return link[1] + self.id_of(link[2].decode()).encode()

    @cached_property
    def _ids(self) -> Ids:
        return Ids()


def other_tags(tags: object) -> list[object]:
    """Returns the tags that are not disclosure references."""
    listed = tags if type(tags) is list else [tags]
    return [tag for tag in listed if type(tag) is not dict or tag.get("system") != SYSTEM]
