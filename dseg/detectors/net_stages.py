"""Run the network on a large box in stages, with the same result as in one piece.

    image --> half, quarter                 Each stage runs in blocks that fit the cache, and only where
    quarter --> eighth                      the later ones need it. So the halo is computed in full only
    eighth --> sixteenth                    by the first two.
    eighth, sixteenth --> refined
    half, quarter, refined --> chances

Features are (y, x, channel) integers.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.detectors.detector import Pixels
from dseg.grid import Box, round_up

# The image's pixels along one pixel of each of the features.
REDUCTIONS = {"half": 2, "quarter": 4, "eighth": 8, "sixteenth": 16, "refined": 8}


class Stage(NamedTuple):
    """A part of the network. Lengths are in the image's pixels."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    reach: int
    step: int  # the coarsest of its features; blocks start on multiples of it
    block: int  # about the side of a block, without its halo


STAGES = (
    Stage(("image",), ("half", "quarter"), reach=12, step=4, block=360),
    Stage(("quarter",), ("eighth",), reach=24, step=8, block=640),
    Stage(("eighth",), ("sixteenth",), reach=112, step=16, block=1600),
    Stage(("eighth", "sixteenth"), ("refined",), reach=32, step=16, block=1024),
    Stage(("half", "quarter", "refined"), ("chances",), reach=18, step=8, block=640),
)


def run(session: Any, *inputs: NDArray) -> list[NDArray]:
    """Return a session's outputs for one image."""
    names = (one.name for one in session.get_inputs())
    feed = {name: np.ascontiguousarray(values)[None] for name, values in zip(names, inputs, strict=True)}
    return [output[0] for output in session.run(None, feed)]


def as_image(pixels: Pixels) -> NDArray[np.float32]:
    """Return one band or three as the network's input."""
    return np.broadcast_to(pixels, (3, *pixels.shape[1:])).astype(np.float32, order="C")


def even_spans(start: int, stop: int, stage: Stage) -> list[tuple[int, int]]:
    """Cut a range into parts of about a stage's block."""
    count = max(round((stop - start) / stage.block), 1)
    side = round_up(-(-(stop - start) // count), stage.step)
    return [(edge, min(edge + side, stop)) for edge in range(start, stop, side)]


def blocks_of(box: Box, stage: Stage) -> Iterator[Box]:
    """Yield the blocks in which a stage works through a box."""
    for top, bottom in even_spans(box.top, box.bottom, stage):
        for left, right in even_spans(box.left, box.right, stage):
            yield Box(top, left, bottom, right)


def around(box: Box, halo: int, step: int, shape: tuple[int, ...]) -> Box:
    """Add a halo, out to whole steps."""
    grown = box.grown(halo, shape).starting_on(step)
    return grown._replace(bottom=round_up(grown.bottom, step), right=round_up(grown.right, step))


def reduced(box: Box, name: str) -> Box:
    """Return the part of some features that covers a box of the image."""
    return Box(*(edge // REDUCTIONS[name] for edge in box))


def needed_boxes(wanted: Box, shape: tuple[int, ...]) -> list[Box]:
    """Return where each stage but the last must be exact, for the last to be so in `wanted`."""
    boxes = [wanted]
    for stage, later in zip(STAGES[-2::-1], STAGES[::-1], strict=False):
        boxes.insert(0, around(boxes[0], later.reach, max(stage.step, later.step), shape))
    return boxes[:-1]


def run_in_stages(
    sessions: Sequence[Any], pixels: Pixels, wanted: Box, halo: int
) -> Iterator[tuple[Box, Box, NDArray]]:
    """Yield each block of `wanted`, a box around it, and the model's output there, exact to `halo` beyond the block.

    The sides of `pixels` are multiples of the network's stride.
    """
    shape = pixels.shape[1:]
    features: dict[str, NDArray[np.uint8]] = {}

    def outputs_of(stage: Stage, session: Any, box: Box) -> list[NDArray]:
        if stage is STAGES[0]:
            return run(session, as_image(pixels[:, *box.slices]))
        return run(session, *(features[name][reduced(box, name).slices] for name in stage.inputs))

    for stage, session, needed in zip(STAGES, sessions, needed_boxes(wanted.grown(halo, shape), shape), strict=False):
        for output in session.get_outputs():
            features[output.name] = np.empty((*reduced(Box.of(shape), output.name).shape, output.shape[-1]), np.uint8)
        for block in blocks_of(needed, stage):
            haloed = around(block, stage.reach, stage.step, shape)
            for name, part in zip(stage.outputs, outputs_of(stage, session, haloed), strict=True):
                own = reduced(block, name)
                features[name][own.slices] = part[own.within(reduced(haloed, name))]

    last = STAGES[-1]
    for block in blocks_of(wanted, last):
        haloed = around(block, last.reach + halo, last.step, shape)
        yield block, haloed, outputs_of(last, sessions[-1], haloed)[0]
