"""What a contour detector is."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

ORIENTATIONS = 8
# Contour k runs at ANGLES[k], anticlockwise from the x axis.
ANGLES = np.arange(ORIENTATIONS) * np.pi / ORIENTATIONS

Pixels = NDArray[np.uint8]  # (band, y, x), with one band or three
Signal = NDArray[np.float32]  # (orientation, y, x) in [0, 1], with one orientation or eight
Cues = dict[tuple[str, Fraction, Fraction], Signal]  # by channel, and radius and pixel side in the full-size image


class Detector(Protocol):
    """A pure function of a box of an image.

    The box starts on a multiple of `stride`. Its result is the same, bit for bit, as the whole
    image's wherever it is `halo` pixels from an edge of the box that is not the image's.

    A detector is given one band or three at a time, as bytes. One that has `all_bands = True` gets them all at
    once, and one that has `raw = True` gets the file's own values as float32. One that has `knows_foreground = True`
    also has `with_foreground(pixels)`, which returns the signal and each pixel's chance of lying in an object.
    One that keeps working memory, whatever the box, states those bytes as `buffers`.
    """

    @property
    def halo(self) -> int: ...

    @property
    def stride(self) -> int: ...

    @property
    def memory(self) -> float:
        """Peak bytes for each pixel that it is given, the basins' included; `benchmarks/memory.py` measures them."""

    def fitted(self, sample: Iterable[Pixels]) -> "Detector":
        """Return the detector with whatever it learns from patches of the whole image."""

    def __call__(self, pixels: Pixels) -> Signal: ...


@runtime_checkable
class SharesCues(Protocol):
    """A detector that can reuse work between scales."""

    def sharing(self, pixels: Pixels, scale: Fraction, cues: Cues) -> Signal:
        """Detect at one of several scales, taking the cues that finer ones have found and adding its own."""
