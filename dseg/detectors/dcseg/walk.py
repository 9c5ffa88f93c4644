"""Send patches down the trees, a block of the image at a time.

A block's planes are copied to a buffer of fixed shape. It fits the second-level cache beside a tree,
and a node's two offsets into it fit one word with the rest of the node:

    | threshold (10) | step to the first child (18) | second offset (18) | first offset (18) |

A leaf has step 0 and a threshold that nothing passes, so a patch stays there; its first offset is its number.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.detectors.dcseg.features import PATCH_RADIUS, PLANES, feature_offsets
from dseg.detectors.dcseg.forest import LEAF, OUTPUTS, Forest
from dseg.grid import Box, Grid
from dseg.support.compiled import kernel

BLOCK = 64
BLOCK_SHAPE = (PLANES, BLOCK + 2 * PATCH_RADIUS, BLOCK + 2 * PATCH_RADIUS)
FIELD = (1 << 18) - 1
UNREACHED = 255
# Steps down a tree between sortings-out of the patches that have arrived.
FIRST_STEPS = 14
LATER_STEPS = 4
ROW = 16  # bytes of a leaf's values, padded to a vector


class Packed(NamedTuple):
    """A forest with each node in one word."""

    nodes: NDArray[np.int64]
    values: NDArray[np.int64]  # (leaf, 2): rows of bytes
    roots: NDArray[np.int64]
    first_leaves: NDArray[np.int64]

    @classmethod
    def of(cls, forest: Forest) -> "Packed":
        """Pack a forest for blocks of `BLOCK_SHAPE`."""
        leaves = forest.feature == LEAF
        first_leaves = (forest.roots + np.arange(len(forest.sizes))) // 2
        one, other = feature_offsets(BLOCK_SHAPE).take(forest.feature, axis=0, mode="clip").T.astype(np.int64)
        threshold = forest.threshold.clip(-1 - UNREACHED, UNREACHED).astype(np.int64)
        splits = one | other << 18 | (forest.first_children() - np.arange(len(leaves))) << 36 | threshold << 54
        numbers = np.cumsum(leaves) - 1 - np.repeat(first_leaves, forest.sizes)
        values = np.pad(forest.leaves, [(0, 0), (0, ROW - OUTPUTS)]).astype(np.int8, order="C").view(np.int64)
        return cls(np.where(leaves, numbers | UNREACHED << 54, splits), values, forest.roots, first_leaves)


def blocks(planes: NDArray[np.uint8]) -> Iterator[tuple[Box, NDArray[np.uint8]]]:
    """Yield boxes of the image, each with the flat planes around it, which last until the next."""
    height, width = (size - 2 * PATCH_RADIUS for size in planes.shape[1:])
    grid = Grid((height, width), BLOCK)
    buffer = np.zeros(BLOCK_SHAPE, np.uint8)
    for box in map(grid.box, grid.nodes()):
        part = planes[:, box.top : box.bottom + 2 * PATCH_RADIUS, box.left : box.right + 2 * PATCH_RADIUS]
        buffer[:, : part.shape[1], : part.shape[2]] = part
        yield box, buffer.ravel()


def corners_of(ys: NDArray, xs: NDArray) -> NDArray[np.uint32]:
    """Return where the patches around some of a block's pixels start."""
    return np.ravel(ys * BLOCK_SHAPE[2] + xs).astype(np.uint32)


@kernel
def find_leaves(block: NDArray, nodes: NDArray, root: int, corners: NDArray, leaves: NDArray) -> None:
    """Take all patches down one tree level by level, so that their memory reads overlap."""
    count = len(corners)
    steps = FIRST_STEPS
    points = np.arange(count, dtype=np.uint32)
    own = corners.copy()
    places = np.full(count, root, np.uint32)
    while count:
        for _ in range(steps):
            for point in range(count):
                place = places[point]
                corner = own[point]
                node = nodes[place]
                one = block[corner + np.uint32(node & FIELD)]
                feature = np.int64(one) - np.int64(block[corner + np.uint32(node >> 18 & FIELD)])
                places[point] = np.int64(place) + (node >> 36 & FIELD) + (feature > node >> 54)
        kept = 0
        for point in range(count):
            number = points[point]
            corner = own[point]
            place = places[point]
            to = np.uint32(kept)
            node = nodes[place]
            leaves[number] = node & FIELD
            points[to] = number
            own[to] = corner
            places[to] = place
            kept += node >> 36 & FIELD != 0
        count = kept
        steps = LATER_STEPS


@kernel
def sum_trees(block: NDArray, packed: Packed, corners: NDArray, sums: NDArray) -> None:
    """Add the values of the leaf that each patch reaches in each tree."""
    leaves = np.empty(len(corners), np.uint32)
    rows = np.empty((len(corners), 2), np.int64)
    found = rows.ravel().view(np.int8)
    for tree in range(len(packed.roots)):
        find_leaves(block, packed.nodes, packed.roots[tree], corners, leaves)
        values = packed.values[packed.first_leaves[tree] :]
        for point in range(len(corners)):
            rows[point, 0] = values[leaves[point], 0]
            rows[point, 1] = values[leaves[point], 1]
        for index in range(len(sums)):
            sums[index] += found[index]


def leaf_sums(planes: NDArray[np.uint8], packed: Packed, stride: int) -> NDArray[np.float32]:
    """Return the (9, y, x) sums of the trees' leaves at every `stride`-th pixel."""
    out = np.empty((OUTPUTS, *(-(-(size - 2 * PATCH_RADIUS) // stride) for size in planes.shape[1:])), np.float32)
    for box, block in blocks(planes):
        ys, xs = np.ogrid[: box.shape[0] : stride, : box.shape[1] : stride]
        sums = np.zeros((ys.size, xs.size, ROW), np.int32)
        sum_trees(block, packed, corners_of(ys, xs), sums.ravel())
        out[:, *Box(*(-(-edge // stride) for edge in box)).slices] = np.moveaxis(sums[..., :OUTPUTS], 2, 0)
    return out
