"""What one screenful shows, in each layer."""

from functools import cached_property

import numpy as np
from bokeh.palettes import Category10_10
from numpy.typing import NDArray

from dseg.exports.pictures import LINE_COLOUR, lines_of
from dseg.grid import Box
from dseg.viewer.atlas import highest_gaps
from dseg.viewer.pyramid import Pyramid

LONGEST_SIDE = 2560
Screen = NDArray[np.uint32]  # (y, x) pixels, each its red, green, blue and alpha bytes
OPAQUE = np.uint32(0xFF000000)


def packed(colours: NDArray) -> NDArray[np.uint32]:
    out = np.full((*colours.shape[:-1], 4), 255, np.uint8)
    for band in range(3):
        out[..., band] = colours[..., band]
    return out.view(np.uint32)[..., 0]


def class_colour(value: int) -> str:
    return str(Category10_10[(value - 1) % len(Category10_10)])


CLASS_COLOURS = packed(np.array([list(bytes.fromhex(class_colour(value)[1:])) for value in range(len(Category10_10))]))
LINE = packed(np.array(LINE_COLOUR))


class Frame:
    """A box of the image at the screen's resolution, so that drawing it costs the same for any image."""

    def __init__(self, pyramid: Pyramid, box: Box, zoom: float) -> None:
        self.atlas, self.box, zoom = pyramid.atlas, box, max(zoom, max(box.shape) / LONGEST_SIDE)
        ys, xs = (
            start + ((np.arange(count) + 0.5) * size / count).astype(np.int64)
            for start, size in zip(box, box.shape, strict=False)
            for count in [max(1, round(size / zoom))]
        )
        picture, places = pyramid.sample(ys, xs, zoom)
        seen = np.zeros(len(self.atlas.gaps), np.bool_)
        seen[places] = True
        self.image, self.visible = packed(picture), np.flatnonzero(seen)
        self.index = (np.cumsum(seen, dtype=np.int32) - 1).take(places)  # of each pixel, among the visible places

    def outlined(self, screen: Screen, values: NDArray) -> Screen:
        return np.where(lines_of(values.take(self.index)), LINE, screen)

    def regions(self, ends: NDArray) -> NDArray[np.int32]:
        """Return the region of each visible place."""
        return np.cumsum(
            np.bincount(np.searchsorted(self.visible, ends, "right"), minlength=len(self.visible)), dtype=np.int32
        )[: len(self.visible)]

    def boundaries(self, ends: NDArray) -> Screen:
        return self.outlined(self.image, self.regions(ends))

    def mean(self, ends: NDArray) -> Screen:
        regions = self.regions(ends)
        opens = np.diff(regions, prepend=-1) > 0
        shown = regions[opens]
        colours = packed(self.atlas.colours(ends[shown - 1] * (shown > 0) + 1, ends[shown]))
        return colours.take(np.cumsum(opens) - 1).take(self.index)

    @cached_property
    def heights(self) -> NDArray[np.float32]:
        gaps, heights = np.maximum.reduceat(self.atlas.gaps, self.visible), np.zeros(self.index.shape, np.float32)
        highest_gaps(gaps, self.index[:-1], self.index[1:], heights[:-1])
        highest_gaps(gaps, self.index[:, :-1], self.index[:, 1:], heights[:, :-1])
        return np.minimum(heights, 1)

    def ucm(self, threshold: float) -> Screen:
        grey = (255 * self.heights * (self.heights > np.float32(threshold))).astype(np.uint32)
        return grey * np.uint32(0x010101) | OPAQUE

    def classes(self, classes: NDArray[np.uint32]) -> Screen:
        values, halve = classes[self.visible], np.uint32(0x7F7F7F)
        tints = np.where(values > 0, CLASS_COLOURS[values % len(CLASS_COLOURS)] >> 1 & halve, np.uint32(0))
        return self.outlined((self.image >> 1 & halve) + tints.take(self.index) | OPAQUE, values)
