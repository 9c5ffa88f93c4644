"""The paper's baseline: oriented derivatives of Gaussian on brightness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dseg.detectors.colour import lab
from dseg.detectors.detector import ANGLES, Pixels, Signal
from dseg.detectors.filters import gaussian, separable


@dataclass(frozen=True)
class Canny:
    sigma: float
    stride = 1

    @property
    def halo(self) -> int:
        return len(gaussian(self.sigma)) // 2

    def fitted(self, sample: Sequence[Pixels]) -> "Canny":
        return self

    def __call__(self, pixels: Pixels) -> Signal:
        # A step from black to white comes out at 1.
        brightness = lab(pixels)[0] * np.float32(self.sigma * np.sqrt(2 * np.pi) / 255)
        smooth, slope = gaussian(self.sigma), gaussian(self.sigma, derivative=True)
        down, across = separable(brightness, slope, smooth), separable(brightness, smooth, slope)
        signal = np.stack([np.float32(np.cos(angle)) * down + np.float32(np.sin(angle)) * across for angle in ANGLES])
        return np.minimum(np.abs(signal, out=signal), 1, out=signal)
