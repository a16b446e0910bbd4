"""The words of an attached file: plain text, HTML, RTF, or the text of a PDF."""

import base64
import re
from email.message import Message
from functools import lru_cache
from html.parser import HTMLParser

from striprtf.striprtf import rtf_to_text

from ehr.fhir.elements import Element, text
from ehr.redaction import pdf

PLAIN = frozenset({"text/plain", "text/markdown"})
PDF = "application/pdf"
HTML, RTF = ("text/html", "application/xhtml+xml"), ("text/rtf", "application/rtf")
DOCUMENTS = frozenset({PDF, *HTML, *RTF})
TEXTUAL = re.compile(r"^text/|[/+-](?:xml|json|rtf|hl7)\b")  # of a media type
EMBEDDED_FILE = re.compile(r";\s*base64,|\\(?:pict|object)\b", re.IGNORECASE)  # in HTML or RTF
_BLOCKS = frozenset(
    {"p", "div", "br", "hr", "li", "tr", "dt", "dd", "pre", "blockquote", "section", "table", "ul", "ol", "caption"}
    | {"title", "h1", "h2", "h3", "h4", "h5", "h6"}
)


@lru_cache(maxsize=64)
def _parsed(content_type: str) -> tuple[str, str]:
    header = Message()
    header["Content-Type"] = content_type
    return content_type.partition(";")[0].strip() or "text/plain", header.get_content_charset("utf-8")


def media_type(attachment: Element) -> str:
    return _parsed(text(attachment, "contentType").lower())[0]


def decoded(attachment: Element, errors: str = "strict") -> str:
    """Raises ValueError, LookupError or TypeError."""
    return base64.b64decode(attachment["data"]).decode(_parsed(text(attachment, "contentType").lower())[1], errors)


def encoded(words: str, attachment: Element) -> str:
    """As the attachment's `data`, in its character set."""
    charset = _parsed(text(attachment, "contentType").lower())[1]
    return base64.b64encode(words.encode(charset, "surrogateescape")).decode()


def words_in(attachment: Element) -> str | None:
    """None for a picture, a scan or a damaged file, and for any other that holds no words that can be read."""
    kind = media_type(attachment)
    try:
        if kind == PDF:
            words = pdf.text_of(base64.b64decode(attachment["data"]))
        elif kind in RTF:
            source = base64.b64decode(attachment["data"]).decode("latin-1")
            words = rtf_to_text(source)  # type: ignore[no-untyped-call]
        elif kind in HTML:
            words = words_in_html(decoded(attachment))
        else:
            words = decoded(attachment) if kind in PLAIN else ""
        words.encode()  # some codecs yield lone surrogates
    except (ValueError, LookupError, TypeError, OverflowError, AssertionError):  # the last from html.parser
        return None
    return words if words.strip() and "\0" not in words else None


def is_text(attachment: Element) -> bool:
    """Whether the file can be searched as text. A NUL shows that it is not what its media type says."""
    try:
        return bool(TEXTUAL.search(media_type(attachment))) and "\0" not in decoded(attachment, "surrogateescape")
    except (ValueError, LookupError, TypeError):
        return False


def has_pictures(document: Element) -> bool:
    """Whether a document that `words_in` can read also holds an image or an embedded file."""
    content = base64.b64decode(document["data"])
    if media_type(document) == PDF:
        return pdf.has_pictures(content)
    source = content.decode("latin-1") if media_type(document) in RTF else decoded(document)
    return EMBEDDED_FILE.search(source) is not None


def words_in_html(markup: str) -> str:
    parser = _Words()
    parser.feed(markup)
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.words).split("\n"))
    return "\n".join(line for line in lines if line.strip("-| "))


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.words: list[str] = []
        self._in_code = self._in_pre = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._in_code, self._in_pre = tag in ("script", "style"), self._in_pre or tag == "pre"
        self.words.append("\n- " if tag == "li" else "\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")

    def handle_endtag(self, tag: str) -> None:
        self._in_code, self._in_pre = False, self._in_pre and tag != "pre"
        self.words.append("\n" if tag in _BLOCKS else "")

    def handle_data(self, data: str) -> None:
        if not self._in_code:
            self.words.append(data if self._in_pre else re.sub(r"\s+", " ", data))
