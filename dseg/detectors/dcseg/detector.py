"""The detector: the forest's gradients (equation 5), weighted by its chance of an edge (equation 6)."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dseg.detectors.dcseg.features import REACH, channel_planes
from dseg.detectors.dcseg.forest import Forest
from dseg.detectors.dcseg.walk import Packed, leaf_sums
from dseg.detectors.detector import Pixels, Signal
from dseg.filters.linear import gaussian, separable
from dseg.filters.resampling import resample
from dseg.grid import Box


@dataclass(frozen=True)
class DcSeg:
    """Predicts at every `stride`-th pixel, 1 or 2. A prediction is for the pixel's lower right corner."""

    forest: Forest
    stride: int
    smoothing: float
    memory = 120

    def __post_init__(self) -> None:
        if self.stride not in (1, 2):
            raise ValueError(f"the stride is 1 or 2, not {self.stride}")

    def __reduce__(self) -> tuple[Any, ...]:
        return DcSeg, (self.forest, self.stride, self.smoothing)

    @cached_property
    def packed(self) -> Packed:
        """The forest in the form that the kernels walk."""
        return Packed.of(self.forest)

    @cached_property
    def taps(self) -> NDArray[np.float64]:
        """The smoothing of the forest's predictions."""
        bell = gaussian(self.smoothing / self.stride)
        # At stride 2 those corners are the centres of a grid of half the size. At stride 1 a pixel lies between two.
        return np.convolve(bell, [0.5, 0.5, 0]) if self.stride == 1 else bell

    @property
    def halo(self) -> int:
        """The reach of the features, the smoothing and the enlargement."""
        return REACH + (len(self.taps) // 2 + 3) * self.stride

    def fitted(self, sample: Iterable[Pixels]) -> "DcSeg":
        """Return the detector, which learns nothing from the image."""
        return self

    def means(self, pixels: Pixels) -> NDArray[np.float32]:
        """Return the trees' (9, y, x) mean predictions: the chance of an edge, and the eight gradients."""
        units = self.forest.units / np.float32(len(self.forest.sizes))
        return leaf_sums(channel_planes(pixels), self.packed, self.stride) * units[:, None, None]

    def __call__(self, pixels: Pixels) -> Signal:
        edge, *gradients = (separable(plane, self.taps, self.taps) for plane in self.means(pixels))
        signal = np.empty((len(gradients), *pixels.shape[1:]), np.float32)
        for gradient, out in zip(gradients, signal, strict=True):
            weighted = gradient * edge
            np.clip(
                weighted if self.stride == 1 else resample(weighted, Fraction(1, 2), Box.of(out.shape)), 0, 1, out=out
            )
        return signal


def from_arrays(arrays: dict[str, NDArray], stride: int, smoothing: float) -> DcSeg:
    """Make the detector from what a model file holds."""
    return DcSeg(Forest(**arrays).checked(), stride, smoothing)
