"""Sampling and noise, straight from random bytes. PyTorch's and NumPy's generators can be predicted."""

import os
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from mlops.modelling.features import Numbers


class Randomness:
    def __init__(self, random_bytes: Callable[[int], bytes] = os.urandom) -> None:
        self._bytes = random_bytes

    def uniform(self, count: int) -> Numbers:
        """Strictly between 0 and 1."""
        return np.asarray(((np.frombuffer(self._bytes(8 * count), "<u8") >> 12) + 0.5) / 2**52)

    def normal(self, count: int) -> Numbers:
        """Each is made of four draws, as in Opacus's secure mode, so that gaps between floats do not give it away."""
        return np.asarray(ndtri(self.uniform(4 * count)).reshape(4, count).sum(0) / 2)
