"""The contour network, on onnxruntime."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dseg.detectors.alignment import drain_once
from dseg.detectors.detector import Pixels, Signal
from dseg.detectors.net_stages import as_image, run, run_in_stages
from dseg.filters.linear import blur, gaussian, padded_to
from dseg.grid import Box
from dseg.support.compiled import kernel

DRAINING_STEPS = 12
# Hollows shallower than this, and than this share of their height, are only the rounding of integers.
RIPPLE = 1e-4
RIPPLE_SHARE = 0.04
FAINT = 0.1  # hollows below this chance are left alone: they are the fine regions of low cuts
FULL_DOUBT = 0.1  # a chance of background from which the foreground counts as unsure
MOST_AT_ONCE = 1 << 20  # pixels; a larger box is run in stages
STAGES_KEY = "dseg stages"  # of the metadata in which a model carries them


@lru_cache(maxsize=16)
def session_for(model: bytes) -> Any:
    """Load an ONNX model, to run on the calling thread."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Dask supplies the parallelism. Memory kept or planned for one tile shape is wasted on the next.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@lru_cache(maxsize=2)
def stages_for(model: bytes) -> list[Any] | None:
    """Load the stages that a model carries; the first models have none."""
    encoded = session_for(model).get_modelmeta().custom_metadata_map.get(STAGES_KEY)
    return None if encoded is None else [session_for(base64.b64decode(one)) for one in encoded.split()]


@kernel
def interleave(quarters: NDArray, whole: NDArray) -> None:
    """Write each row from the two planes that hold its even and its odd pixels."""
    # onnxruntime's sigmoid can miss 0..1 by a rounding error.
    least = np.float32(0)
    most = np.float32(1)
    for y in range(len(whole)):
        even = quarters[2 * (y % 2), y // 2]
        odd = quarters[2 * (y % 2) + 1, y // 2]
        row = whole[y]
        for x in range(len(even)):
            row[2 * x] = min(max(even[x], least), most)
            row[2 * x + 1] = min(max(odd[x], least), most)


def interleaved(quarters: NDArray[np.float32], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Put four planes of half the size together as the pixels of 2 x 2 squares, and cut that to `shape`."""
    whole = np.empty((shape[0], 2 * quarters.shape[2]), np.float32)
    interleave(quarters, whole)
    return whole[:, : shape[1]]


@kernel
def raise_water(chance: NDArray, foreground: NDArray, depth: np.float32, extra: np.float32, water: NDArray) -> None:
    """Write the level to which each pixel of flattened planes would be flooded, were it the floor of a hollow."""
    one = np.float32(1)
    for i in range(len(water)):
        doubt = min((one - foreground[i]) / np.float32(FULL_DOUBT), one)
        shallow = (depth + doubt * extra) * (chance[i] - np.float32(FAINT))
        ripple = np.float32(RIPPLE_SHARE) * chance[i] + np.float32(RIPPLE)
        water[i] = min(chance[i] + max(shallow, ripple), one)


def without_shallow_pits(
    chance: NDArray[np.float32], foreground: NDArray[np.float32], depth: float, extra: float
) -> NDArray[np.float32]:
    """Fill the hollows that are shallow for the height of their floor above `FAINT`, and keep the crests.

    Where the network is unsure of a boundary's place, its ridge is broad and dimpled, and each dimple would be
    a sliver with strong walls. This is the h-minima transform, with an h that grows and a bounded reach.

    `depth` holds where the foreground is sure, as all over a photograph, whose hollows are often thin things.
    `extra` is added where it is in doubt, as between nuclei.
    """
    water = np.empty_like(chance)
    raise_water(chance.ravel(), foreground.ravel(), np.float32(depth), np.float32(extra), water.ravel())
    # Positive floats are in the order of their bits, and integers compare faster.
    floor = chance.view(np.int32)
    water = water.view(np.int32)
    drained = np.empty_like(water)
    for _ in range(DRAINING_STEPS):
        drain_once(water, floor, drained)
        water, drained = drained, water
    return water.view(np.float32)


@dataclass(frozen=True)
class Network:
    """`model` maps (1, 3, y, x) values in 0..255 to chances for the four pixels of each 2 x 2 square.

    The first four planes are the boundary's and the next four, if it has them, the foreground's.
    The defaults are those of the first models, whose files state nothing.
    """

    model: bytes
    halo: int = 185
    stride: int = 16
    memory: int = 320  # bytes for each pixel of a haloed tile
    smoothing: float = 0.7
    pit_depth: float = 0.0
    extra_pit_depth: float = 0.0
    knows_foreground: bool = False
    buffers = 100e6  # bytes, for a box in one piece or for the stages' blocks

    def fitted(self, sample: Iterable[Pixels]) -> "Network":
        """Return the detector, which learns nothing from the image."""
        return self

    def quarters(self, pixels: Pixels) -> NDArray[np.float32]:
        """Return the model's own output for an image of any size."""
        return run(session_for(self.model), as_image(padded_to(pixels, self.stride)))[0]

    def blocks(self, pixels: Pixels, wanted: Box) -> Iterator[tuple[Box, Box, NDArray[np.float32]]]:
        """Yield the parts of a box, each with a box around it and the model's output there."""
        whole = Box.of(pixels.shape[1:])
        if pixels[0].size <= MOST_AT_ONCE or (stages := stages_for(self.model)) is None:
            yield wanted, whole, self.quarters(pixels)
            return
        reach = len(gaussian(self.smoothing)) // 2 + DRAINING_STEPS  # that of `chances`
        for block, haloed, quarters in run_in_stages(stages, padded_to(pixels, self.stride), wanted, reach):
            yield block, haloed.overlap(whole), quarters

    def chances(self, quarters: NDArray[np.float32], shape: tuple[int, ...]) -> tuple[NDArray, NDArray | None]:
        """Turn the model's output into the boundary signal, and the chance of foreground if it gives one."""
        boundary = np.clip(blur(interleaved(quarters[:4], shape), self.smoothing), 0, 1)
        if len(quarters) == 4:
            return boundary, None
        foreground = interleaved(quarters[4:], shape)
        if self.pit_depth:
            boundary = without_shallow_pits(boundary, foreground, self.pit_depth, self.extra_pit_depth)
        return boundary, foreground

    def with_foreground(self, pixels: Pixels, wanted: Box | None = None) -> tuple[Signal, NDArray[np.float32]]:
        """Return the signal in a box, by default the whole, and the chance that each pixel belongs to an object."""
        wanted = wanted or Box.of(pixels.shape[1:])
        signal = np.empty((1, *wanted.shape), np.float32)
        foreground = np.zeros(wanted.shape, np.float32)
        for block, haloed, quarters in self.blocks(pixels, wanted):
            own = block.within(haloed)
            boundary, inside = self.chances(quarters, haloed.shape)
            signal[0, *block.within(wanted)] = boundary[own]
            if inside is not None and self.knows_foreground:
                foreground[block.within(wanted)] = inside[own]
        return signal, foreground

    def __call__(self, pixels: Pixels) -> Signal:
        return self.with_foreground(pixels)[0]
