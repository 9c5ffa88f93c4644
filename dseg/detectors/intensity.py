"""Bring any pixel type to 8 bits by one range for the whole image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dseg.detectors.detector import Pixels

Ranges = tuple[tuple[float, float], ...]  # (black, white) for each band

OUTLIERS = 0.1  # percent, at each end
MOST_VALUES = 1 << 16
# Data that spans this share of its type's range is taken to be exposed for viewing, and left alone.
EXPOSED_SHARE = 0.25
# A stretched range spans at least this many deviations of the noise, so that noise stays faint.
NOISE_SPAN = 32


def nominal_white(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def noise_deviation(patches: Sequence[tuple[NDArray, NDArray[np.bool_] | None]], band: int) -> float:
    steps = []
    for pixels, valid in patches:
        rows = slice(None, None, max(1, len(patches) * pixels[..., 0].size // MOST_VALUES))
        plane = pixels[rows, :, band].astype(np.float64)
        if valid is not None:
            plane[~valid[rows]] = np.nan
        steps.append(np.abs(np.diff(plane)).ravel())
    joined = np.concatenate(steps)
    joined = joined[np.isfinite(joined)]
    # For normal noise, the median step between neighbours is 0.954 deviations.
    return float(np.median(joined)) / 0.954 if joined.size else 0.0


def find_ranges(
    patches: Sequence[tuple[NDArray, NDArray[np.bool_] | None]], extremes: NDArray | None = None
) -> Ranges | None:
    """Choose ranges from (pixels, valid) patches, and from each band's least and largest value if known.

    Returns None if the patches show too little, and `extremes` is needed.
    """
    dtype, bands = patches[0][0].dtype, patches[0][0].shape[2]
    step = max(1, int(np.sqrt(sum(pixels[..., 0].size for pixels, _ in patches) * 4 / MOST_VALUES)))
    thinned = [
        p[::step, ::step].reshape(-1, bands) if v is None else p[::step, ::step][v[::step, ::step]] for p, v in patches
    ]
    values = np.sort(np.concatenate(thinned).T.astype(np.float64, order="C"))
    cut = int(values.shape[1] * OUTLIERS / 100)
    low, high = values[:, [cut, -1 - cut]].T if values.size else np.zeros((2, bands))
    flat = low == high
    if flat.any():
        if extremes is None:
            return None
        low, high = np.where(flat, extremes[0], low), np.where(flat, extremes[1], high)

    # Floats are commonly scaled to 1 or to 255, and colour only stays colour if its bands share a range.
    whites = [nominal_white(dtype)] + [255.0] * (dtype.kind == "f" or dtype.itemsize > 1)
    ranges = []
    for band in range(bands):
        peers = slice(None) if bands == 3 else slice(band, band + 1)
        least, most = low[peers].min(), high[peers].max()
        exposed = [w for w in whites if least >= 0 and most <= w and most - least >= EXPOSED_SHARE * w]
        if exposed:
            ranges.append((0.0, exposed[0]))
        elif not high[band] > low[band]:
            start = float(low[band]) if np.isfinite(low[band]) else 0.0
            ranges.append((start, start + max(1.0, abs(start))))
        else:
            span = max(high[band] - low[band], NOISE_SPAN * noise_deviation(patches, band))
            ranges.append((float(low[band]), float(low[band] + span)))
    return tuple(ranges)


def to_bytes(pixels: NDArray, ranges: Ranges) -> Pixels:
    """Scale (y, x, band) pixels to (band, y, x) bytes."""
    out = np.empty((len(ranges), *pixels.shape[:2]), np.uint8)
    for band, (black, white) in enumerate(ranges):
        if pixels.dtype == np.uint8 and (black, white) == (0, 255):
            out[band] = pixels[..., band]
            continue
        # No-data may hold anything; it is filled in afterwards.
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = pixels[..., band].astype(np.result_type(pixels.dtype, np.float32))
            scaled -= black
            scaled *= 255 / (white - black)
            out[band] = np.rint(np.clip(scaled, 0, 255, out=scaled), out=scaled)
    return out
