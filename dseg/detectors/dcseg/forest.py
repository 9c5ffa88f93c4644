"""The forest as plain arrays, and the detector that runs it (equations 5 and 6)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.compiled import kernel
from dseg.detectors.dcseg.features import FEATURES, REACH, channel_planes, feature_offsets
from dseg.detectors.detector import ORIENTATIONS, Pixels, Signal
from dseg.detectors.filters import blur, gaussian

OUTPUTS = 1 + ORIENTATIONS
STRIP_POINTS = 1024


class Forest(NamedTuple):
    """Trees, one after another. A place from `len(feature)` on is a leaf."""

    roots: NDArray[np.uint32]
    feature: NDArray[np.uint16]
    threshold: NDArray[np.int16]
    children: NDArray[np.uint32]  # (split, 2): where to go if the feature is at most, or above, the threshold
    # (leaf, 9) in 1/255: the chance of an edge, and the posterior mean of the prototypes' gradients.
    leaves: NDArray[np.uint8]

    def checked(self) -> "Forest":
        """Refuse arrays that would send the kernels, which check no index, astray or round in circles."""
        splits, places = len(self.feature), len(self.feature) + len(self.leaves)
        shapes = self.threshold.shape, self.children.shape, self.leaves.shape[1:]
        if not (
            shapes == ((splits,), (splits, 2), (OUTPUTS,))
            and [array.dtype.char for array in self] == list("IHhIB")
            and max(self.roots.max(), self.children.max(initial=0)) < places
            and self.feature.max(initial=0) < FEATURES
            and (self.children > np.arange(splits)[:, None]).all()
        ):
            raise ValueError("its trees are malformed")
        return self


@kernel
def find_leaves(
    planes: NDArray, offsets: NDArray, forest: Forest, root: int, corners: NDArray, places: NDArray
) -> None:
    """Send patches down one tree together, level by level, so that their memory reads overlap."""
    feature, threshold, children = forest.feature, forest.threshold, forest.children
    active = np.arange(len(corners), dtype=np.uint32)
    places[:] = root
    count = len(corners) if root < len(feature) else 0
    while count:
        kept = 0
        for index in range(count):
            point = active[index]
            place, corner = places[point], corners[point]
            chosen = feature[place]
            value = np.int16(planes[corner + offsets[chosen, 0]]) - np.int16(planes[corner + offsets[chosen, 1]])
            place = children[place, np.uint8(value > threshold[place])]
            places[point], active[np.uint32(kept)] = place, point
            kept += place < len(feature)
        count = kept


@kernel
def sum_trees(
    planes: NDArray, offsets: NDArray, forest: Forest, roots: NDArray, corners: NDArray, sums: NDArray
) -> None:
    places = np.empty(len(corners), np.uint32)
    for root in roots:
        find_leaves(planes, offsets, forest, root, corners, places)
        for point in range(len(corners)):
            leaf = np.uint32(places[point] - len(forest.feature))
            for output in range(OUTPUTS):
                sums[point, output] += forest.leaves[leaf, output]


def predict(
    planes: NDArray[np.uint8], forest: Forest, roots: NDArray[np.uint32], corners: NDArray
) -> NDArray[np.float32]:
    """Return the mean (point, 9) leaf values of some trees, for patches with the given flat corners."""
    sums, offsets, corners = (
        np.zeros((len(corners), OUTPUTS), np.int32),
        feature_offsets(planes.shape),
        corners.astype(np.uint32),
    )
    for start in range(0, len(corners), STRIP_POINTS):
        strip = slice(start, start + STRIP_POINTS)
        sum_trees(planes.ravel(), offsets, forest, np.ascontiguousarray(roots), corners[strip], sums[strip])
    return sums.astype(np.float32) * np.float32(1 / (255 * len(roots)))


@dataclass(frozen=True)
class DcSeg:
    """Each tree predicts at every `stride`-th pixel, from its own phase; smoothing pools the phases."""

    forest: Forest
    stride: int
    smoothing: float

    @property
    def halo(self) -> int:
        return REACH + len(gaussian(self.smoothing)) // 2

    def fitted(self, sample: Sequence[Pixels]) -> "DcSeg":
        return self

    def __call__(self, pixels: Pixels) -> Signal:
        planes, (height, width), step = channel_planes(pixels), pixels.shape[1:], self.stride
        means = np.empty((OUTPUTS, height, width), np.float32)
        for phase in range(step * step):
            top, left = divmod(phase, step)
            corners = np.add.outer(np.arange(top, height, step) * planes.shape[2], np.arange(left, width, step))
            found = predict(planes, self.forest, self.forest.roots[phase :: step * step], corners.ravel())
            means[:, top::step, left::step] = found.T.reshape(OUTPUTS, *corners.shape)
        edge = blur(means[0], self.smoothing)
        for plane in means[1:]:
            np.multiply(blur(plane, self.smoothing), edge, out=plane)
        return np.minimum(means[1:], 1, out=means[1:])
