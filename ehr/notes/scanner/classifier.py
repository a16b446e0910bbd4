"""Scores a sentence for each category, by how near it lies to the examples in `sentences/`.

It is a kernel ridge regression on the encoder's vectors and on shared words, so a sentence that is like no example
scores nothing. It is fitted on loading, in a few seconds: there are no stored weights, and any encoder will do.
"""

import re
from importlib.resources import files

import numpy as np

from ehr.metadata.labels import CATEGORIES
from ehr.notes.scanner.encoder import Encoder, Vectors
from ehr.notes.scanner.stems import StemIndex

_SHARPNESS, _PENALTY, _WEIGHT_OF_WORDS = 2, 0.1, 0.15
_SHORT, _WORDS_AT_ONCE, _OVERLAP = 18, 48, 8  # words
_CLAUSES = re.compile(
    r"[,;] (?:and |so |but )?| (?:but|although|because|after|when|and(?= (?:he|she|has|had|is|was) )) "
)


def examples() -> dict[str, list[str]]:
    """The sentences of each category, and those of none."""
    folder = files("ehr.notes.scanner") / "sentences"
    texts = {name: (folder / f"{name}.txt").read_text("utf-8") for name in (*CATEGORIES, "harmless")}
    return {name: [line for line in text.splitlines() if line and line[0] != "#"] for name, text in texts.items()}


def _parts(sentence: str) -> list[str]:
    """Splits a long sentence into clauses and windows, because a few sensitive words are lost in the mean of many."""
    words = sentence.split()
    starts = range(0, max(len(words) - _OVERLAP, 1), _WORDS_AT_ONCE - _OVERLAP)
    windows = [" ".join(words[at : at + _WORDS_AT_ONCE]) for at in starts]
    clauses = _CLAUSES.split(sentence) if len(words) > _SHORT else []
    return list(dict.fromkeys(windows + [one.strip() for one in clauses if 5 <= len(one.split()) < _WORDS_AT_ONCE]))


class Classifier:
    def __init__(self, model: str) -> None:
        """Raises `NoModel`."""
        self._encoder = Encoder(model)
        labelled = [(name, sentence) for name, sentences in examples().items() for sentence in sentences]
        texts = [sentence for _, sentence in labelled]
        self._examples, self._stems = self._encode(texts), StemIndex(texts)
        wanted = np.array([[name == category for category in CATEGORIES] for name, _ in labelled], dtype=np.float64)
        self._weights = np.linalg.solve(self._nearness(texts, self._examples) + _PENALTY * np.eye(len(texts)), wanted)

    def __call__(self, sentence: str) -> dict[str, float]:
        """From about 0 to about 1. A long sentence has the score of its most telling part."""
        parts = _parts(sentence)
        scores = self._nearness(parts, self._encode(parts)) @ self._weights
        return dict(zip(CATEGORIES, scores.max(axis=0).tolist(), strict=True))

    def _encode(self, texts: list[str]) -> Vectors:
        return np.array([self._encoder.encode(text) for text in texts])

    def _nearness(self, texts: list[str], vectors: Vectors) -> Vectors:
        # Not `@`, which hands even so small a product to every core, and has them spin while the encoder works.
        cosines = vectors @ self._examples.T if len(vectors) > 100 else np.einsum("ik,jk->ij", vectors, self._examples)
        shared = np.array([self._stems.cosines(text) for text in texts])
        nearness: Vectors = np.exp(_SHARPNESS * (cosines - 1)) + _WEIGHT_OF_WORDS * shared
        return nearness
