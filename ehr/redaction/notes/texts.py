"""Finds all the prose and files of a note, wherever in the resource they are."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

from ehr.fhir.codec import Resource, encode
from ehr.fhir.elements import Element, text
from ehr.fhir.modifiers import EXTENSION
from ehr.redaction.notes import formats

_PROSE = frozenset(
    {"conclusion", "description", "summary", "title", "comment", "contentString", "valueString", "valueMarkdown"}
)
_ANNOTATIONS = frozenset({"note", "processNote", "valueAnnotation"})
_FILES = ("data", "valueBase64Binary")
OF_DATA = ("hash", "size")  # either would show that something was cut, and let a reader test guesses at it
IMAGES_LEFT_OUT = "[The images and embedded files of this document are not included in this copy.]"


@dataclass(frozen=True, slots=True, eq=False)
class NoteText:
    holder: Element
    name: str  # of the element in `holder`
    words: str | None  # None for a file that can't be read
    digest: bytes

    @property
    def is_file(self) -> bool:
        return self.name in _FILES

    def replace(self, words: str) -> None:
        """A file becomes plain text even if nothing was cut, so that its format does not reveal a cut."""
        if not words.strip():
            self.drop()
        elif self.name == "div":
            replace_narrative(self.holder, words)
        elif self.is_file:
            replace_with_text(self.holder, words)
        else:
            self.holder[self.name] = words

    def drop(self) -> None:
        if self.is_file:
            drop_file(self.holder, self.name)
        else:
            self.holder.pop(self.name, None)


def drop_file(attachment: Element, name: str = "data") -> None:
    for element in (name, *OF_DATA):
        attachment.pop(element, None)


def replace_with_text(attachment: Element, words: str) -> None:
    """Makes the attachment a plain text file that holds these words, and that says so if it has lost an image."""
    if formats.media_type(attachment) in formats.DOCUMENTS and formats.has_pictures(attachment):
        words = f"{words.rstrip()}\n\n{IMAGES_LEFT_OUT}"
    if formats.media_type(attachment) not in formats.PLAIN:
        attachment["contentType"] = "text/plain; charset=utf-8"
    drop_file(attachment)
    attachment["data"] = formats.encoded(words, attachment)


def replace_narrative(narrative: Element, words: str) -> None:
    """Does for a Narrative what `replace_with_text` does for a file."""
    notice = [IMAGES_LEFT_OUT] if formats.EMBEDDED_FILE.search(text(narrative, "div")) else []
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in (*words.splitlines(), *notice))
    narrative["div"] = f'<div xmlns="http://www.w3.org/1999/xhtml">{paragraphs}</div>'


def digest_of_words(words: str) -> bytes:
    """Hashes the words and not the file, so that a copy in another format has the same digest."""
    return hashlib.blake2b(words.encode(errors="surrogatepass"), digest_size=16).digest()


def texts_of(resource: Resource) -> list[NoteText]:
    """Returns the texts in order. A generated narrative is left out, since no restricted reader gets one."""
    return list(_within(resource, ""))


def _within(node: Any, key: str) -> Iterator[NoteText]:
    if type(node) is list:
        for item in node:
            yield from _within(item, key)
    elif type(node) is dict:
        is_generated = "resourceType" in node and text(node, "text.status") != "additional"
        for name, value in node.items():
            if name in _FILES and "dimensions" not in node:
                words = formats.words_in(node) if name == "data" else None
                yield NoteText(node, name, words, digest_of_words(words or f"\0{encode(value).decode()}"))
            elif type(value) is str:
                is_prose = name in _PROSE or name in _ANNOTATIONS or (name == "text" and key in _ANNOTATIONS)
                if is_prose or name == "div":
                    words = formats.words_in_html(value) if name == "div" else value
                    yield NoteText(node, name, words, digest_of_words(words))
            elif name not in ("meta", EXTENSION) and not (name == "text" and is_generated):
                yield from _within(value, name)
