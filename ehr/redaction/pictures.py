"""Keeps scans and other files that can't be masked from readers outside the hospital, who may not see national ids."""

from ehr.fhir.elements import Element
from ehr.redaction.notes import formats
from ehr.redaction.notes.texts import drop_file, replace_with_text


def withhold_pictures(attachment: Element, *, reviewed: bool) -> None:
    """Changes the attachment in place. `reviewed` says that a person has looked at the file and has cleared it.

    A reviewer is shown only the words of a document that has words, so its pictures are left out even after a review.
    """
    if formats.media_type(attachment) in formats.DOCUMENTS:
        if (words := formats.words_in(attachment)) is not None:
            if formats.has_pictures(attachment):
                replace_with_text(attachment, words)
            return
    elif formats.is_text(attachment):
        return
    if not reviewed:
        drop_file(attachment)
