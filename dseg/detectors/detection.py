"""All that lies between a box of raw pixels and its contour signal."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.basins.cracks import relief_of
from dseg.detectors.alignment import aligned, alignment_halo, snapped_relief
from dseg.detectors.band_groups import FLAT_RADIUS, View, group_bands, has_constant_squares, is_varying, views_of
from dseg.detectors.detector import Cues, Detector, Pixels, SharesCues, Signal
from dseg.detectors.gaps import FILL_REACH, fill_gaps
from dseg.detectors.intensity import Curves, Ranges, ranges_of, to_bytes
from dseg.detectors.scales import Scales, at_full_size, at_scale, plane_at_full_size, scaled_halo, scaled_stride
from dseg.errors import BadInputError, UsageError
from dseg.filters.morphology import nearby_maximum
from dseg.grid import Box

Flags = NDArray[np.bool_]
Plane = NDArray[np.float32]
FEWEST_ORIENTATIONS = 4  # two or three channels of a contour map are classes, such as boundary and interior


def filled_bytes(pixels: NDArray, known: Flags | None, curves: Curves) -> Pixels:
    """Map (y, x, band) pixels to (band, y, x) bytes, and continue them into the gaps."""
    planes = to_bytes(pixels, curves)
    if known is not None:
        fill_gaps(planes, known)
    return planes


def band_groups(planes: Pixels) -> list[Pixels]:
    """Split (band, y, x) planes into the groups of one or three that built-in detectors take."""
    return [planes[list(bands)] for bands in group_bands(len(planes))]


def larger(first: Any, second: Any) -> Any:
    """Return the elementwise maximum of two arrays, either of which may be None."""
    return second if first is None else first if second is None else np.maximum(first, second)


class Response(NamedTuple):
    """What a detector finds in a box."""

    signal: Signal
    relief: Plane | None = None  # the surface to flood, where that is not the signal's own
    foreground: Plane | None = None  # each pixel's chance of lying in an object, if the detector knows

    def cut(self, slices: tuple[slice, slice]) -> "Response":
        """Return a part of the box."""
        return Response(self.signal[:, *slices], *(None if plane is None else plane[slices] for plane in self[1:]))


def strongest(first: Response, second: Response) -> Response:
    """Combine the responses to two groups of bands, so that an edge in one band survives."""
    return Response(larger(first.signal, second.signal), foreground=larger(first.foreground, second.foreground))


def enlarged(response: Response, scale: Fraction, box: Box, where: Flags | None) -> Response:
    """Return a box of a response at full size, and 0 outside `where`."""
    signal = at_full_size(response.signal, scale, box)
    foreground = None if response.foreground is None else plane_at_full_size(response.foreground, scale, box)
    if where is None:
        return Response(signal, foreground=foreground)
    return Response(signal * where, foreground=None if foreground is None else foreground * where)


def detect(detector: Any, planes: Pixels, scale: Fraction, cues: Cues | None, wanted: Box) -> Response:
    """Return a box of a detector's response to a group of bands. A built-in one finds nothing where they are flat."""
    if getattr(detector, "all_bands", False):
        return Response(detector(planes)).cut(wanted.slices)
    varying = is_varying(planes)
    foreground = None
    if not varying.any():
        signal = np.zeros((1, *wanted.shape), np.float32)
    elif getattr(detector, "knows_foreground", False):
        signal, foreground = detector.with_foreground(planes, wanted)
        # A constant box is never run, so wide constant parts of other boxes must agree with it.
        if has_constant_squares(varying, reach := max(detector.halo - FLAT_RADIUS - 1, 0)):
            foreground *= nearby_maximum(varying, reach)[wanted.slices]
    else:
        signal = (detector(planes) if cues is None else detector.sharing(planes, scale, cues))[:, *wanted.slices]
    signal *= varying[wanted.slices]
    return Response(signal, foreground=foreground)


@dataclass(frozen=True)
class Detection:
    """A detector with all that surrounds it: tone curves, gaps, groups of bands and scales."""

    detector: Detector
    scales: Scales
    fills: bool  # whether the image may have gaps
    # What the survey adds: the tone curves, and for each scale a detector for each group of bands.
    curves: Curves = ()
    fitted: tuple[tuple[Detector, ...], ...] = ()

    @property
    def raw(self) -> bool:
        """Whether the detector takes the file's own values, and needs no tone curves."""
        return bool(getattr(self.detector, "raw", False))

    @property
    def knows_foreground(self) -> bool:
        """Whether the detector tells objects from background."""
        return bool(getattr(self.detector, "knows_foreground", False))

    @property
    def ranges(self) -> Ranges | None:
        """The (black, white) of each band."""
        return ranges_of(self.curves) or None

    def groups(self, bands: int) -> list[tuple[int, ...]]:
        """Return the bands that the detector is given at a time."""
        return [tuple(range(bands))] if getattr(self.detector, "all_bands", False) else group_bands(bands)

    def fit(self, curves: Curves, sample: Callable[[], Sequence[tuple[NDArray, Flags | None]]]) -> "Detection":
        """Fit the detectors to (pixels, known) patches, which are read only if a detector asks for them."""
        exposed = replace(self, curves=curves)
        patches = cache(lambda: [(exposed.planes(pixels, known), known) for pixels, known in sample()])

        def of_group(scale: Fraction, bands: tuple[int, ...]) -> Iterator[Pixels]:
            """Yield what the detector would see of each patch."""
            for planes, known in patches():
                yield at_scale(planes, known, scale)[list(bands)]

        groups = self.groups(len(curves))
        fitted = (tuple(self.detector.fitted(of_group(scale, bands)) for bands in groups) for scale in self.scales)
        return replace(exposed, fitted=tuple(fitted))

    @property
    def margin(self) -> int:
        """The halo that aligning takes, once the signals are at full size."""
        return 0 if len(self.scales) == 1 and self.scales[0] <= 1 else alignment_halo(self.scales[-1])

    def reach(self, scale: Fraction) -> int:
        """Return how far the signal of one scale looks, once the gaps are filled at full size."""
        own = max(self.detector.halo, FLAT_RADIUS + 1)
        filling = FILL_REACH if self.fills and scale > 1 else 0
        return scaled_halo(own + filling, scale)

    @property
    def halo(self) -> int:
        """How far outside a box the pixels lie that its response depends on."""
        filling = FILL_REACH if self.fills else 0
        return max(map(self.reach, self.scales)) + filling + self.margin

    @property
    def shares_cues(self) -> bool:
        """Whether coarser scales take cues from finer ones."""
        return len(self.scales) > 1 and isinstance(self.detector, SharesCues)

    def halo_at(self, scale: Fraction) -> int:
        """Return the halo that the detector is given. A fine scale needs less, unless coarser ones take its cues."""
        return self.halo if self.shares_cues else self.reach(scale) + self.margin

    @property
    def memory(self) -> float:
        """Peak bytes for each pixel that the detector is given."""
        return self.detector.memory

    @property
    def stride(self) -> int:
        """The number whose multiples a haloed box must start on."""
        return math.lcm(*(scaled_stride(self.detector.stride, scale) for scale in self.scales))

    def planes(self, pixels: NDArray, known: Flags | None) -> NDArray:
        """Return the (band, y, x) planes that the detector takes. `known` is (y, x) or (band, y, x)."""
        if not self.raw:
            return filled_bytes(pixels, known, self.curves)
        with np.errstate(over="ignore"):  # no-data may hold anything
            planes = np.array(np.moveaxis(pixels, 2, 0), np.float32, order="C")
        if known is not None:
            fill_gaps(planes, known)
        return planes

    def __call__(self, pixels: NDArray, valid: Flags | None, wanted: Box, known: Flags | None = None) -> Response:
        """Return the response in a box of the pixels. Several scales give their mean, on the finest one's relief.

        `known` is (y, x, band), for pixels that have only some of their bands.
        """
        groups = self.groups(pixels.shape[2])
        views = [View(index, bands) for index, bands in enumerate(groups)]
        has_data = valid if known is None else np.ascontiguousarray(np.moveaxis(known, 2, 0))
        planes = self.planes(pixels, has_data)
        if known is not None and has_data is not None and not getattr(self.detector, "all_bands", False):
            views = list(views_of(groups, has_data))
        around = wanted.grown(self.margin, pixels.shape)
        cues: dict[tuple[int, ...], Cues] = defaultdict(dict)

        def response_at(scale: Fraction, detectors: Sequence[Detector]) -> Response:
            """Return the strongest response to any view at one scale, at full size."""
            seen = wanted.grown(self.halo_at(scale), pixels.shape).starting_on(self.stride)
            scaled = at_scale(planes[:, *seen.slices], None if has_data is None else has_data[..., *seen.slices], scale)
            box = around.shifted(-seen.top, -seen.left)
            needed = box if scale == 1 else Box.of(scaled.shape[1:])
            box = box.shifted(-needed.top, -needed.left)

            def response_to(view: View) -> Response:
                shared = cues[view.bands] if self.shares_cues else None
                return detect(detectors[view.group], scaled[list(view.bands)], scale, shared, needed)

            # Each is enlarged alone, so that a band's gap somewhere else in the tile changes nothing here.
            wheres = (None if view.where is None else view.where[around.slices] for view in views)
            found = (enlarged(response_to(view), scale, box, where) for view, where in zip(views, wheres, strict=True))
            return reduce(strongest, found)

        responses = map(response_at, self.scales, self.fitted)
        signal, _, foreground = next(responses)
        finest, *coarser = self.scales
        relief = snapped_relief(signal, planes[:, *around.slices], finest) if finest > 1 else None
        if coarser:
            relief = relief_of(signal) if relief is None else relief
            fine = signal.max(axis=0)
            for scale, coarse in zip(coarser, responses, strict=True):
                signal = signal + aligned(coarse.signal, fine, scale)
            signal /= np.float32(len(self.scales))
        if self.knows_foreground and foreground is None:
            foreground = np.zeros(signal.shape[1:], np.float32)
        return Response(signal, relief, foreground).cut(wanted.within(around))


@dataclass(frozen=True)
class GivenContours:
    """A contour map from elsewhere, and how to read it."""

    name: str
    white: float = 1  # the value that stands for strength 1, which the survey finds
    channel: int | None = None  # the only one to take; by default the channels are orientations
    invert: bool = False  # whether boundaries are dark
    halo = 0
    stride = 1
    memory = 70
    knows_foreground = False

    def check_channels(self, values: NDArray) -> None:
        """Refuse a missing channel, and classes that would be taken for orientations, from (pixel, channel) values."""
        count = values.shape[1]
        if self.channel is not None:
            if self.channel >= count:
                raise UsageError(f"{self.name}: has channels 0 to {count - 1}, so it has no channel {self.channel}")
        elif (values != values[:, :1]).any():  # a grey map may be saved in colour
            add_up_to_one = np.allclose(values.sum(axis=1, dtype=np.float64) / self.white, 1, atol=0.02)
            if count < FEWEST_ORIENTATIONS or add_up_to_one:
                remedy = "name the boundaries' with --channel"
                raise UsageError(f"{self.name}: its {count} channels look like classes, not orientations; {remedy}")

    def __call__(self, pixels: NDArray, valid: Flags | None, wanted: Box, known: Flags | None = None) -> Response:
        """Return the strengths in a box of the map, scaled to [0, 1]."""
        chosen = pixels if self.channel is None else pixels[..., self.channel, None]
        signal = np.ascontiguousarray(np.moveaxis(chosen, 2, 0), np.float32)
        signal = signal if valid is None else np.where(valid, signal, 0)
        for extreme in (signal.min(), signal.max()):
            if not 0 <= extreme <= self.white * (1 + 1e-6):
                raise BadInputError(
                    f"{self.name}: contour strengths lie in [0, {self.white:g}], but one is {extreme:g}"
                )
        signal = signal if self.white == 1 else signal / np.float32(self.white)
        return Response(np.maximum(1 - signal, 0) if self.invert else signal).cut(wanted.slices)
