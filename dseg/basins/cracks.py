"""Reduce an oriented contour signal to all that regions need of it: links and crack strengths.

A crack is the line between two 4-neighbours. Each pixel owns those to its right and below:

    +-------+
    | pixel |  cracks[1]
    +-------+
    cracks[2]                cracks[0] holds the pixel's watershed links.
"""

import numpy as np
from numpy.typing import NDArray

from dseg.basins.orientation import UNKNOWN, orient_cracks
from dseg.basins.rims import weaken_rungs
from dseg.basins.watershed import link_pixels
from dseg.support.compiled import kernel
from dseg.tree.arcs import FULL_STRENGTH

# How far around a tile the signal must be exact: the plateau reach, two pixels, and the cell rim.
MARGIN = 16

FULL_FOREGROUND = 255

Cracks = NDArray[np.uint16]


@kernel
def sample_level(plane: NDArray, top: int, left: int, strengths: NDArray) -> None:
    """Give each crack the larger of its two pixels."""
    for axis in range(2):
        for y in range(min(strengths.shape[1], plane.shape[0] - top - axis)):
            near = plane[top + y, left:]
            far = plane[top + y + axis, left + 1 - axis :]
            out = strengths[axis, y]
            for x in range(min(len(out), len(far))):
                out[x] = np.int32(max(near[x], far[x]) * np.float32(FULL_STRENGTH) + np.float32(0.5))


@kernel
def sample_oriented(signal: NDArray, top: int, left: int, orientations: NDArray, strengths: NDArray) -> None:
    """Give each crack between pieces the larger of its two pixels at its own orientation."""
    for y in range(strengths.shape[1]):
        for axis in range(2):
            for x in range(strengths.shape[2]):
                k = orientations[axis, y, x]
                if k != UNKNOWN:
                    value = max(signal[k, top + y, left + x], signal[k, top + y + axis, left + x + 1 - axis])
                    strengths[axis, y, x] = np.int32(value * np.float32(FULL_STRENGTH) + np.float32(0.5))


@kernel
def sample_foreground(chances: NDArray, top: int, left: int, levels: NDArray) -> None:
    """Round a box of chances to whole levels."""
    for y in range(len(levels)):
        row = chances[top + y, left:]
        out = levels[y]
        for x in range(len(out)):
            out[x] = np.int32(np.rint(row[x] * np.float32(FULL_FOREGROUND)))


@kernel
def add_squares(plane: NDArray, total: NDArray) -> None:
    """Add the squares of a flattened plane to a total."""
    for i in range(len(total)):
        total[i] += plane[i] * plane[i]


def relief_of(signal: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the surface to flood. The paper's maximum over orientations has creases that energy lacks."""
    if len(signal) == 1:
        return signal[0]
    energy = np.zeros(signal.shape[1:], np.float32)
    for plane in signal:
        add_squares(plane.ravel(), energy.ravel())
    return energy


def find_cracks(
    signal: NDArray[np.float32],
    valid: NDArray[np.bool_] | None,
    core: tuple[slice, slice],
    relief: NDArray | None = None,
    zones: NDArray[np.int64] | None = None,
    foreground: NDArray[np.float32] | None = None,
    margin: int = MARGIN,
) -> Cracks:
    """Return the (3, y, x) cracks of the core of an (orientation, y, x) signal in [0, 1].

    The core starts on a cell corner of the image, and the signal reaches `margin` pixels beyond it
    or to the image's border. Basins are those of `relief`, by default the signal's own, and none crosses the
    border of a zone. A (y, x) chance of `foreground` becomes a fourth plane, from 0 to `FULL_FOREGROUND`.
    """
    signal = np.ascontiguousarray(signal)
    relief = relief_of(signal) if relief is None else np.ascontiguousarray(relief)
    links = link_pixels(relief, valid, zones)
    cracks = np.zeros((3 if foreground is None else 4, *links[core].shape), np.uint16)
    cracks[0] = links[core]
    top = core[0].start
    left = core[1].start
    if foreground is not None:
        sample_foreground(np.ascontiguousarray(foreground), top, left, cracks[3])
    if len(signal) == 1:
        sample_level(signal[0], top, left, cracks[1:3])
    else:
        sample_oriented(signal, top, left, orient_cracks(links, core, len(signal)), cracks[1:3])
    if valid is not None or zones is not None:
        weaken_rungs(cracks[1:3], relief, links, zones, core, reach=margin - 2)
    return cracks
