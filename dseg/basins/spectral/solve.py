"""sPb: how far apart the eigenvectors put the two sides of each crack."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.basins.arcs import inner_arcs, paint_arcs
from dseg.basins.cracks import Cracks
from dseg.basins.leaves import measure_leaves
from dseg.basins.spectral.eigen import one_blas_thread
from dseg.basins.spectral.full import embed_pixels
from dseg.basins.spectral.reduced import embed_basins
from dseg.basins.spectral.settings import Spectral
from dseg.basins.spectral.windows import TOTAL_WEIGHT, Window
from dseg.basins.ucm import label_cracks
from dseg.basins.watershed import is_open, label_pieces
from dseg.grid import Box, hull
from dseg.tree.arcs import FULL_STRENGTH


def spectral_distances(
    cracks: Cracks, mode: str, rho: float, pieces: NDArray[np.int32] | None = None
) -> NDArray[np.float32]:
    """Return (2, y, x) distances for the cracks between a window's basins, and 0 for all others."""
    box = Box.of(cracks.shape[1:])
    labels, count = label_pieces(cracks[0]) if pieces is None else (np.ascontiguousarray(pieces), int(pieces.max()))
    arcs = inner_arcs(labels, count, cracks, box)
    out = np.zeros((2, *box.shape), np.float32)
    if not len(arcs.key):
        return out
    with one_blas_thread():
        if mode == "reduced":
            points = embed_basins(arcs, measure_leaves(labels, count, box).area, rho, has_gaps=not labels.all())
            distances = np.linalg.norm(points[arcs.ends[:, 0]] - points[arcs.ends[:, 1]], axis=1)
            paint_arcs(labels, box, arcs.ends, distances, out, between_zones=0.0)
            return out
        out = label_cracks(labels)
        points = embed_pixels(labels, out * cracks[1:3] / np.float32(FULL_STRENGTH), is_open(cracks[0]), rho)
    for axis in range(2):
        ys, xs = np.nonzero(out[axis])
        out[axis, ys, xs] = np.linalg.norm(points[ys, xs] - points[ys + axis, xs + 1 - axis], axis=1)
    return out


class Share(NamedTuple):
    """What some windows add to the spectral strength of a box."""

    box: NDArray[np.int64]
    weighted: NDArray[np.uint32]  # (2, y, x)


def solve_windows(
    windows: Sequence[Window], cracks: Cracks, box: Box, spectral: Spectral, pieces: NDArray[np.int32] | None = None
) -> Share:
    """Solve windows that lie inside `box`, which `cracks` covers. A lone window's `pieces` may be known already."""
    reach = hull(window.weighted_box for window in windows)
    weighted = np.zeros((2, *reach.shape), np.uint32)
    for window in windows:
        distances = spectral_distances(cracks[:, *window.box.within(box)], spectral.mode, spectral.rho, pieces)
        weighted[:, *window.weighted_box.within(reach)] += window.weigh(spectral.strength(distances))
    return Share(np.array(reach), weighted)


def blend(shares: Iterable[Share], box: Box) -> NDArray[np.uint16]:
    """Return the (2, y, x) spectral strengths of a box from the shares of all windows that weigh on it."""
    total = np.full((2, *box.shape), TOTAL_WEIGHT // 2, np.uint32)
    for share in shares:
        reach = Box(*share.box.tolist())
        part = reach.overlap(box)
        if all(part.shape):
            total[:, *part.within(box)] += share.weighted[:, *part.within(reach)]
    return (total // TOTAL_WEIGHT).astype(np.uint16)
