"""The forest as plain arrays, and the walk of patches down its trees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.compiled import inline, kernel
from dseg.detectors.dcseg.features import FEATURES, feature_offsets
from dseg.detectors.detector import ORIENTATIONS

OUTPUTS = 1 + ORIENTATIONS
LEAF = 65_535
UNREACHED = 256  # no feature, a difference of bytes, gets this high
POINTS_AT_ONCE = 1024
FIRST_STEPS, LATER_STEPS = 14, 4  # between sortings-out of the patches that have arrived


class Forest(NamedTuple):
    """Trees one after another, each level by level, so that the order of its nodes says which are whose children."""

    sizes: NDArray[np.int32]  # the nodes of each tree
    feature: NDArray[np.uint16]  # of each node, or `LEAF`
    threshold: NDArray[np.int16]  # a feature above it leads to the second child
    # (leaf, 9), in `units`: the chance of an edge, and the gradient in each orientation. The forest gives their means.
    leaves: NDArray[np.int8]
    units: NDArray[np.float32]

    @property
    def roots(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes) - self.sizes

    def first_children(self) -> NDArray[np.int64]:
        splits = self.feature != LEAF
        return np.asarray(2 * (np.cumsum(splits) - splits) + 1 + np.repeat(np.arange(len(self.sizes)), self.sizes))

    def checked(self) -> "Forest":
        """Refuse arrays that would send the kernels, which check no index, astray or round in circles."""
        nodes, splits = len(self.feature), self.feature != LEAF
        shapes = [(self.sizes.size,), (nodes,), (nodes,), (nodes - splits.sum(), OUTPUTS), (OUTPUTS,)]
        if not (
            [(array.shape, array.dtype.char) for array in self] == list(zip(shapes, "iHhbf", strict=True))
            and self.sizes.min(initial=1) > 0 < nodes == self.sizes.sum()
            and (2 * np.add.reduceat(splits, self.roots) + 1 == self.sizes).all()
            and (self.first_children() > np.arange(nodes))[splits].all()
            and (self.feature[splits] < FEATURES).all()
            and np.isfinite(self.units).all()
        ):
            raise ValueError("its trees are malformed")
        return self

    def nodes(self, shape: tuple[int, ...]) -> NDArray[np.int32]:
        """Return, for planes of this shape, each node's two offsets, threshold and first child.

        A leaf is its own child, and its threshold is its number plus `UNREACHED`, so a patch stays there.
        """
        leaves = self.feature == LEAF
        offsets = feature_offsets(shape).take(self.feature, axis=0, mode="clip")
        threshold = np.where(leaves, UNREACHED - 1 + np.cumsum(leaves), self.threshold.clip(-UNREACHED, UNREACHED - 1))
        child = np.where(leaves, np.arange(len(leaves)), self.first_children())
        return np.column_stack([offsets, threshold, child]).astype(np.int32, order="C")


@inline
def step_down(planes: NDArray, nodes: NDArray, corners: NDArray, places: NDArray, count: int) -> None:
    for point in range(count):
        node, corner = np.uint64(4) * places[point], corners[point]
        one, other = planes[corner + np.uint32(nodes[node])], planes[corner + np.uint32(nodes[node + np.uint64(1)])]
        places[point] = nodes[node + np.uint64(3)] + (np.int32(one) - np.int32(other) > nodes[node + np.uint64(2)])


@kernel
def find_leaves(planes: NDArray, nodes: NDArray, root: int, corners: NDArray, leaves: NDArray) -> None:
    """Send patches down one tree together, level by level, so that their memory reads overlap."""
    work, flat = np.empty((4, POINTS_AT_ONCE), np.uint32), nodes.ravel()
    points, own, places, reached = work[0], work[1], work[2], work[3]
    for start in range(0, len(corners), POINTS_AT_ONCE):
        count, steps = min(POINTS_AT_ONCE, len(corners) - start), FIRST_STEPS
        for point in range(count):
            points[point], own[point], places[point] = start + point, corners[np.uint32(start + point)], root
        while count:
            for _ in range(steps):
                step_down(planes, flat, own, places, count)
            for point in range(count):
                reached[point] = max(nodes[places[point], 2], 0)
            kept = 0
            for point in range(count):
                number, corner, place, value, to = (
                    points[point],
                    own[point],
                    places[point],
                    reached[point],
                    np.uint32(kept),
                )
                leaves[number], points[to], own[to], places[to] = value - UNREACHED, number, corner, place
                kept += value < UNREACHED
            count, steps = kept, LATER_STEPS


@kernel
def sum_trees(
    planes: NDArray, nodes: NDArray, roots: NDArray, values: NDArray, corners: NDArray, sums: NDArray
) -> None:
    leaves = np.empty(len(corners), np.uint32)
    for root in roots:
        find_leaves(planes, nodes, root, corners, leaves)
        for point in range(len(corners)):
            for output in range(OUTPUTS):
                sums[point, output] += values[leaves[point], output]


def predict(
    planes: NDArray[np.uint8], forest: Forest, nodes: NDArray[np.int32], corners: NDArray
) -> NDArray[np.float32]:
    """Return the (point, 9) mean leaf values, for patches with the given flat corners."""
    sums = np.zeros((corners.size, OUTPUTS), np.int32)
    sum_trees(planes.ravel(), nodes, forest.roots, forest.leaves, corners.astype(np.uint32).ravel(), sums)
    return sums.astype(np.float32) * (forest.units / np.float32(len(forest.sizes)))
