"""Hand any number of bands to a detector that takes one or three, leaving out those that are missing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.detectors.detector import Pixels
from dseg.filters.morphology import nearby_maximum
from dseg.support.compiled import kernel

FLAT_RADIUS = 3


class View(NamedTuple):
    """What a detector is shown of a group of bands, and where its answer counts."""

    group: int
    bands: tuple[int, ...]
    where: NDArray[np.bool_] | None = None  # (y, x); None for everywhere


def group_bands(count: int) -> list[tuple[int, ...]]:
    """Split bands into threes. One left over is grey; of two, the last repeats."""
    groups = [tuple(range(count)[start : start + 3]) for start in range(0, count, 3)]
    return [(*group, group[1]) if len(group) == 2 else group for group in groups]


def views_of(groups: list[tuple[int, ...]], known: NDArray[np.bool_]) -> Iterator[View]:
    """Yield a view for each set of a group's bands that some pixel has; a band that it has stands in for the others.

    `known` is (band, y, x). A pixel's signal then owes nothing to a band that the pixel lacks.
    """
    no_data = ~known.any(axis=0)
    for index, group in enumerate(groups):
        patterns = np.zeros(no_data.shape, np.uint8)
        for place, band in enumerate(group):
            # No-data counts as having every band, as it does in a tile where no band has gaps of its own.
            patterns |= (known[band] | no_data).view(np.uint8) << place
        for pattern in np.flatnonzero(np.bincount(patterns.ravel())).tolist():
            if present := [band for place, band in enumerate(group) if pattern >> place & 1]:
                yield View(index, tuple(band if band in present else present[0] for band in group), patterns == pattern)


@kernel
def mark_changes(plane: NDArray, changes: NDArray) -> None:
    """Mark the pixels that differ from the one above or to the left."""
    for y in range(len(plane)):
        above = plane[max(y - 1, 0)]
        own = plane[y]
        row = changes[y]
        row[0] |= own[0] != above[0]
        for left in range(len(row) - 1):
            x = left + 1
            row[x] |= (own[x] != above[x]) | (own[x] != own[left])


def is_varying(planes: Pixels) -> NDArray[np.bool_]:
    """Mark the pixels near which any band changes."""
    changes = np.zeros(planes.shape[1:], np.bool_)
    for plane in planes:
        mark_changes(np.ascontiguousarray(plane), changes)
    # A change is marked on the later of its two pixels, and counts for the earlier one too.
    near = nearby_maximum(changes, FLAT_RADIUS)
    near[:-1] |= near[1:]
    near[:, :-1] |= near[:, 1:]
    return near


def has_constant_squares(varying: NDArray[np.bool_], radius: int) -> bool:
    """Say, from a sample, whether some pixel may have no varying one within `radius`. False is certain."""
    step = radius // 16 + 1
    return not nearby_maximum(varying[::step, ::step], (radius + 1) // step - 1).all()
