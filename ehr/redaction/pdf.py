"""Reading a PDF's text, and blacking some of it out."""

import io
import re
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

MOST_PAGES = 200
_PIXELS_A_POINT, _LONGEST_SIDE = 2, 2400
_MADE_UP = re.compile(rb"(?<=/CreationDate\(D:)\d{14}|(?<=/ID\[<)[0-9A-F]{32}><[0-9A-F]{32}")

_one_at_a_time = threading.Lock()  # PDFium is not safe for threads


class Unreadable(ValueError):
    """It is damaged, or needs a password."""


class TooLong(ValueError):
    pass


@contextmanager
def _opened(content: bytes) -> Iterator[Any]:
    import pypdfium2  # which few processes ever need

    with _one_at_a_time:
        try:
            with closing(pypdfium2.PdfDocument(content)) as document:
                document.init_forms()
                yield document
        except pypdfium2.PdfiumError:
            raise Unreadable from None


def _page(document: Any, number: int) -> Any:
    """Loads a page, with what was typed into its fields and comments made part of its text."""
    with closing(document[number]) as page:
        import pypdfium2.raw

        pypdfium2.raw.FPDFPage_Flatten(page, pypdfium2.raw.FLAT_NORMALDISPLAY)
    return document[number]


def _characters(text_page: Any) -> str:
    """Returns one character for each of the page's character boxes, which `get_text_range` does not promise."""
    import pypdfium2.raw

    codes = (pypdfium2.raw.FPDFText_GetUnicode(text_page, at) for at in range(text_page.count_chars()))
    return "".join(chr(code) if 2 < code < 0xD800 or 0xE000 <= code <= 0x10FFFF else "-" for code in codes)


def text_of(content: bytes) -> str:
    """Returns the text, or nothing if any page is only a picture, as the text would be partial. Raises ValueError."""
    pages = []
    with _opened(content) as document:
        if len(document) > MOST_PAGES:
            raise TooLong
        for number in range(len(document)):
            with closing(_page(document, number)) as page, closing(page.get_textpage()) as text_page:
                pages.append(_characters(text_page))
                if not pages[-1].strip() and next(page.get_objects(), None):
                    return ""
    return unicodedata.normalize("NFKC", "\n\n".join(pages)).replace("\r\n", "\n")


def has_pictures(content: bytes) -> bool:
    """Whether any page has an image, or another file is attached. Raises ValueError."""
    import pypdfium2.raw

    with _opened(content) as document:
        for number in range(len(document)):
            with closing(_page(document, number)) as page:
                if next(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]), None):
                    return True
        return bool(document.count_attachments())


def blacked_out(content: bytes, find: Callable[[str], Iterable[tuple[int, int]]]) -> bytes | None:
    """A copy without what `find` finds in each page's text, or None if it finds nothing. Raises ValueError.

    Every page of the copy is a picture. A box drawn over text would leave the text there, and pages share resources.
    """
    with _opened(content) as document:
        boxes = []
        for number in range(len(document)):
            with closing(_page(document, number)) as page, closing(page.get_textpage()) as text_page:
                places = (at for start, end in find(_characters(text_page)) for at in range(start, end))
                boxes.append([text_page.get_charbox(at, loose=True) for at in places])
        if not any(boxes):
            return None
        if len(document) > MOST_PAGES:
            raise TooLong
        with closing(type(document).new()) as copy:
            for number, own in enumerate(boxes):
                with closing(document[number]) as page:
                    _add_picture(copy, page, own)
            copy.save(saved := io.BytesIO())
    # The same bytes each time, so that a reader's copy is known for unchanged when they save the record.
    return _MADE_UP.sub(lambda made_up: re.sub(rb"\w", b"1", made_up[0]), saved.getvalue())


def _add_picture(copy: Any, page: Any, boxes: Iterable[tuple[float, float, float, float]]) -> None:
    import pypdfium2

    width, height = page.get_size()
    with closing(page.render(min(_PIXELS_A_POINT, _LONGEST_SIDE / max(width, height, 1)))) as bitmap:
        to_bitmap = bitmap.get_posconv(page).to_bitmap
        for left, bottom, right, top in boxes:
            xs, ys = (sorted(pair) for pair in zip(to_bitmap(left, top), to_bitmap(right, bottom), strict=True))
            bitmap.fill_rect((0, 0, 0, 255), xs[0] - 2, ys[0] - 2, xs[1] - xs[0] + 4, ys[1] - ys[0] + 4)
        picture = pypdfium2.PdfImage.new(copy)
        picture.set_bitmap(bitmap)
    picture.set_matrix(pypdfium2.PdfMatrix().scale(width, height))
    with closing(copy.new_page(width, height)) as new:
        new.insert_obj(picture)
        new.gen_content()
