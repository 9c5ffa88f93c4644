"""All that lies between a window of raw pixels and its contour signal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dseg.detectors.detector import Detector, Pixels, Signal
from dseg.detectors.gaps import FILL_REACH, fill_gaps
from dseg.detectors.intensity import Ranges, to_bytes
from dseg.errors import BadInputError

FLAT_RADIUS = 3


def band_groups(planes: Pixels) -> list[Pixels]:
    """Split bands into the threes that detectors take. One left over is grey; of two, the last repeats."""
    groups = [planes[start : start + 3] for start in range(0, len(planes), 3)]
    return [group[[0, 1, 1]] if len(group) == 2 else group for group in groups]


def is_varying(planes: Pixels) -> NDArray[np.bool_]:
    """Mark the pixels near which any band changes."""
    near = np.zeros(planes.shape[1:], np.bool_)
    for plane in planes:
        near[1:] |= plane[1:] != plane[:-1]
        near[:, 1:] |= plane[:, 1:] != plane[:, :-1]
    for step in range(2 * FLAT_RADIUS + 1):
        to, source = (slice(1, None), slice(-1)) if step % 2 else (slice(-1), slice(1, None))
        near[to] |= near[source]
        near[:, to] |= near[:, source]
    return near


@dataclass(frozen=True)
class Detection:
    """A detector for each group of bands; the strongest response wins, so an edge in one band survives."""

    ranges: Ranges
    detectors: tuple[Detector, ...]
    fills: bool

    @classmethod
    def fit(
        cls, detector: Detector, ranges: Ranges, fills: bool, sample: Sequence[tuple[NDArray, NDArray | None]]
    ) -> "Detection":
        unfitted = cls(ranges, (), fills)
        groups = zip(*(band_groups(unfitted.planes(*patch)) for patch in sample), strict=True)
        return cls(ranges, tuple(map(detector.fitted, groups)), fills)

    @property
    def halo(self) -> int:
        return max(self.detectors[0].halo, FLAT_RADIUS + 1) + FILL_REACH * self.fills

    @property
    def stride(self) -> int:
        return self.detectors[0].stride

    def planes(self, pixels: NDArray, valid: NDArray[np.bool_] | None) -> Pixels:
        planes = to_bytes(pixels, self.ranges)
        if valid is not None:
            fill_gaps(planes, valid)
        return planes

    def __call__(self, pixels: NDArray, valid: NDArray[np.bool_] | None) -> Signal:
        strongest = None
        for detector, group in zip(self.detectors, band_groups(self.planes(pixels, valid)), strict=True):
            if (varying := is_varying(group)).any():
                signal = detector(group)
                signal *= varying
                strongest = signal if strongest is None else np.maximum(strongest, signal, out=signal)
        if strongest is None:
            return np.zeros((1, *pixels.shape[:2]), np.float32)
        return strongest


@dataclass(frozen=True)
class GivenContours:
    """A contour map from elsewhere, with the value that stands for strength 1."""

    name: str
    white: float
    halo = 0
    stride = 1

    def __call__(self, pixels: NDArray, valid: NDArray[np.bool_] | None) -> Signal:
        signal = np.ascontiguousarray(np.moveaxis(pixels, 2, 0), np.float32)
        signal = signal if valid is None else np.where(valid, signal, 0)
        least, most = signal.min(), signal.max()
        if least < 0 or most > self.white * (1 + 1e-6):
            found = least if least < 0 else most
            raise BadInputError(f"{self.name}: contour strengths lie in [0, {self.white:g}], but one is {found:g}")
        return signal if self.white == 1 else signal / np.float32(self.white)
