"""What the network is to learn from one image, as layers that are cut and warped together."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import find_boundaries

from dseg.detectors.detector import Pixels
from dseg.evaluation.truth import VOID, Truth, without_void
from dseg.pipeline.survey import detector_bytes
from dseg.training.scenes.canvas import Scene

DISTANCE_UNIT = 16  # bytes hold distances in sixteenths of a pixel
WEIGHT_UNIT = 32
AGREEMENT_WIDTH = 1.0  # pixels within which two people's boundaries are one
NARROWEST_GAP = 1.5  # objects that are no further apart than twice this share one boundary
WIDEST_RIM = 16  # pixels of void between two regions
TOUCHING_WEIGHT = 2.0
STRIP_WEIGHT = 6.0
STRIP_SHOULDER = 0.35
STRIP_HEIGHT = 0.05  # of the boundary target just inside a thin strip
# Where nothing is background, a weak pull towards foreground is enough, and leaves look-alikes to decide.
WHOLE_SCENE_WEIGHT = 0.1

Sheet = NDArray[np.uint8]  # (y, x, bands + 5): the bands, then the layers of `Targets`


class Targets(NamedTuple):
    """(y, x) layers. The boundary target is `height`, fading with `distance`, so it stays sharp at any zoom."""

    distance: NDArray  # to the nearest pixel beside a boundary
    height: NDArray
    weight: NDArray  # of the boundary loss; 0 where boundaries are not known
    foreground: NDArray
    foreground_weight: NDArray

    @classmethod
    def without_background(cls, distance: NDArray, height: NDArray, weight: NDArray) -> "Targets":
        """Return the targets of a scene in which every region counts as an object."""
        ones = np.ones(height.shape, np.float32)
        return cls(distance, height, weight, ones, WHOLE_SCENE_WEIGHT * ones)

    def sheet(self, pixels: Pixels) -> Sheet:
        """Stack an image's bands and the layers as bytes."""
        units = (DISTANCE_UNIT, 255, WEIGHT_UNIT, 255, WEIGHT_UNIT)
        layers = [np.rint(np.minimum(layer * float(unit), 255)) for layer, unit in zip(self, units, strict=True)]
        return np.dstack([*pixels, *(layer.astype(np.uint8) for layer in layers)])


def distance_to(marked: NDArray[np.bool_]) -> NDArray:
    """Return each pixel's distance from the nearest marked one."""
    return ndimage.distance_transform_edt(~marked) if marked.any() else np.full(marked.shape, 255.0)


def lanes_between(drawn: NDArray[np.bool_], widest: float) -> NDArray[np.bool_]:
    """Return the undrawn pixels where no disc that is `widest` across would fit."""
    return ~drawn & (distance_to(distance_to(drawn) > widest / 2) > widest / 2 + 0.5)


def agreement(segmentations: Sequence[NDArray[np.int32]]) -> NDArray:
    """Return the share of label maps with a boundary near each pixel."""
    distances = [distance_to(find_boundaries(without_void(labels))) for labels in segmentations]
    return np.asarray(np.exp(-0.5 * (np.array(distances) / AGREEMENT_WIDTH) ** 2).mean(axis=0))


def without_gaps(labels: NDArray[np.int32], foreground: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Give the background one label, and its narrowest parts to the objects on either side."""
    gaps = lanes_between(foreground, 2 * NARROWEST_GAP)
    return without_void(np.where(gaps | (labels == VOID), np.int32(VOID), np.where(foreground, labels + 1, 0)))


def targets_of(truth: Truth) -> Targets:
    """Turn one or several people's label maps into targets."""
    labelled = np.any([labels != VOID for labels in truth.segmentations], axis=0)
    # A void rim between two regions holds their boundary, so it counts as known.
    known = labelled
    if not labelled.all():
        known = ndimage.binary_dilation(labelled, iterations=2) | lanes_between(labelled, WIDEST_RIM)
    ones = np.ones(labelled.shape, np.float32)
    if len(truth.segmentations) > 1:
        return Targets.without_background(0 * ones, agreement(truth.segmentations), known)
    (labels,) = truth.segmentations
    if truth.foreground is None or truth.foreground.all():
        distance = distance_to(find_boundaries(without_void(labels)))
        return Targets.without_background(distance, ones, known)
    labels = without_gaps(labels, truth.foreground)
    inside = labels > 0
    touching = find_boundaries(labels) & ~find_boundaries(inside)
    weight = known * np.where(ndimage.binary_dilation(touching, iterations=2), TOUCHING_WEIGHT, 1)
    return Targets(distance_to(find_boundaries(labels)), ones, weight, inside, labelled)


def scene_sheet(scene: Scene) -> Sheet:
    """Return the sheet of a generated scene."""
    walled = scene.strips is None and scene.foreground.mean() < 0.999
    targets = targets_of(Truth([scene.labels], foreground=scene.foreground if walled else None))
    if not walled:
        targets = targets._replace(foreground=scene.foreground, foreground_weight=0.5 * targets.height)
    if not scene.countable:
        targets = targets._replace(foreground_weight=WHOLE_SCENE_WEIGHT * targets.height)
    if scene.strips is not None:
        # A strip's outline lies just outside it. Inside, two ridges would fuse, and the strip would break into rungs.
        crossings = find_boundaries(scene.labels) & ~ndimage.binary_dilation(~scene.strips)
        near = ndimage.binary_dilation(scene.strips, iterations=2)
        height = np.where(scene.strips & ~crossings, STRIP_HEIGHT, ~near | (targets.distance == 0))
        # A ridge of one pixel cannot be placed surely enough to be high, so it has a shoulder on the outside.
        shoulder = (height == 0) & (targets.distance < 1.5)
        targets = targets._replace(
            distance=np.where(shoulder, 0, targets.distance),
            height=np.where(shoulder, STRIP_SHOULDER, height),
            weight=np.where(near, STRIP_WEIGHT, 1),
        )
    if scene.parts is not None:
        distance = distance_to(find_boundaries(scene.parts))
        nearer = (distance < targets.distance) & (targets.distance > 2)
        targets = targets._replace(
            distance=np.where(nearer, distance, targets.distance),
            height=np.where(nearer, scene.part_height, targets.height),
        )
    if scene.measured:
        return targets.sheet(detector_bytes(np.rint(4000 * scene.image).astype(np.uint16)))
    return targets.sheet(np.rint(255 * np.moveaxis(scene.image, 2, 0)).astype(np.uint8))


def generated_sheets(draw: Callable[[Generator], Scene], count: int, seed: int) -> list[Sheet]:
    """Return a pool of generated scenes, since drawing one takes longer than learning from it."""
    return [scene_sheet(draw(np.random.default_rng([seed, index, *draw.__name__.encode()]))) for index in range(count)]
