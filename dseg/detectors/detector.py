"""What a contour detector is."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

ORIENTATIONS = 8
# Contour k runs at ANGLES[k], anticlockwise from the x axis.
ANGLES = np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS

Pixels = NDArray[np.uint8]  # (band, y, x), with one band or three
Signal = NDArray[np.float32]  # (orientation, y, x) in [0, 1], with one orientation or eight


class Detector(Protocol):
    """A pure function of a window of an image.

    The window starts on a multiple of `stride`. Its result is the same, bit for bit, as the whole
    image's wherever it is `halo` pixels from an edge of the window that is not the image's.
    """

    @property
    def halo(self) -> int: ...

    @property
    def stride(self) -> int: ...

    def fitted(self, sample: Sequence[Pixels]) -> "Detector":
        """Return the detector with whatever it learns from patches of the whole image."""

    def __call__(self, pixels: Pixels) -> Signal: ...
