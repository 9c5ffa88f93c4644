"""The sets that the shipped network learns from, and what each needs before it can teach."""

from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy import ndimage
from skimage import measure, morphology, segmentation

from dseg.detectors.detector import Detector, Pixels
from dseg.evaluation.truth import VOID, Truth
from dseg.training.examples import Example, load_sets
from dseg.training.net.sheets import Sheet, Targets, distance_to, lanes_between, targets_of

UNDRAWN_WEIGHT = 0.3
WIDEST_LANE = 30  # pixels
LANE_WEIGHT = 3.0
WIDEST_SEAM = 4  # pixels; a narrower lane is a line
SEAM_WEIGHT = 2.5
SINGLE_SOLIDITY = 0.92  # of its convex hull, that one nucleus fills at least
WIDEST_NUCLEUS = 21  # pixels, at half a micrometre each
SLIDE_PART = 320
SMALLEST_SECTION = 12  # pixels


def examples_in(folder: Path, void: int | None = None, background: bool = False) -> list[Example]:
    """Read a folder that holds images/ and labels/."""
    return load_sets([folder / "images"], [folder / "labels"], void, background)[0]


def labelled_sheets(folder: Path, void: int | None = None, background: bool = False) -> list[Sheet]:
    """Return the sheets of a set whose labels can be taken as they are."""
    return [targets_of(truth).sheet(pixels) for pixels, truth in examples_in(folder, void, background)]


def share_of_people(chance: NDArray) -> NDArray:
    """Undo the double weight on boundaries that a network was trained with, which doubles their odds."""
    return chance / (2 - chance)


def partly_drawn_sheets(folder: Path, teacher: Detector) -> list[Sheet]:
    """Return the sheets of a set whose label 0 holds edges that nobody drew. An earlier network fills them in.

    A lane between two regions, such as a road with its verges, is taught as one region: any boundary along
    its middle would cut it into rungs.
    """
    sheets = []
    for pixels, truth in examples_in(folder, background=True):
        targets = targets_of(truth)
        drawn = np.asarray(targets.foreground)
        lanes = lanes_between(drawn, WIDEST_LANE)
        known = ndimage.binary_dilation(drawn, iterations=3) | lanes
        # Like crops often meet at a faint line, and missing it joins two whole fields.
        seams = ndimage.binary_dilation(lanes_between(drawn, WIDEST_SEAM) | (targets.weight > 1), iterations=1)
        in_lane = lanes & ~seams & (targets.distance > 1.5)
        taught = Targets.without_background(
            distance=np.where(known, targets.distance, 0),
            height=np.where(known, ~in_lane, share_of_people(teacher(pixels)[0]) * (targets.distance > 3)),
            weight=np.select(
                [seams & (targets.distance < 2), in_lane, known], [SEAM_WEIGHT, LANE_WEIGHT, 1], UNDRAWN_WEIGHT
            ),
        )
        sheets.append(taught.sheet(pixels))
    return sheets


def favouring_crowds(sheets: list[Sheet]) -> list[Sheet]:
    """Repeat the sheets that hold many boundaries, so that fewer crops are nearly empty."""
    lengths = np.array([np.count_nonzero(sheet[..., -len(Targets._fields)] == 0) for sheet in sheets])
    repeats = np.rint(2 * np.sqrt(lengths / np.median(lengths))).clip(1, 5).astype(int)
    return [sheet for sheet, count in zip(sheets, repeats, strict=True) for _ in range(count)]


def photograph_sheet(pixels: Pixels, shares: NDArray) -> Sheet:
    """Return the sheet of a photograph, from the share of people that draw a boundary at each pixel."""
    ones = np.ones(shares.shape, np.float32)
    return Targets.without_background(0 * ones, shares, ones).sheet(pixels)


def split_nuclei(foreground: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Cut clumps of nuclei at their necks. Return labels, and the pieces that still look like several nuclei."""
    depth = ndimage.gaussian_filter(distance_to(~foreground), 1.5)
    peaks = measure.label(morphology.local_maxima(morphology.reconstruction(depth - 1, depth)) & foreground)
    labels = segmentation.watershed(-depth, peaks, mask=foreground).astype(np.int32)
    clumps = [piece.label for piece in measure.regionprops(labels) if piece.solidity < SINGLE_SOLIDITY]
    return labels, np.isin(labels, clumps)


def joined_nuclei_sheets(folder: Path) -> list[Sheet]:
    """Return the sheets of a set whose touching nuclei share a label."""
    sheets = []
    for pixels, truth in examples_in(folder, background=True):
        assert truth.foreground is not None
        labels, clumps = split_nuclei(truth.foreground)
        targets = targets_of(Truth([labels], foreground=labels > 0))
        targets = targets._replace(weight=targets.weight * ~(clumps & (targets.distance > 2)))
        # Restaining would raise the camera's noise many times.
        sheets.append(targets.sheet(ndimage.gaussian_filter(pixels, (0, 0.9, 0.9))))
    return sheets


def slide_sheets(file: Path) -> list[Sheet]:
    """Return the tissue of an unlabelled H&E slide, with only what its colours tell of the foreground.

    The labelled sets hold little tissue without nuclei, which would otherwise pass for a photograph.
    """
    pixels = np.moveaxis(tifffile.imread(file), 2, 0)
    # Only haematoxylin absorbs much red.
    red = ndimage.gaussian_filter(pixels[0].astype(np.float32), 1.2)
    darkness = ndimage.grey_closing(red, WIDEST_NUCLEUS) - red
    nuclei = ndimage.binary_opening((red < 80) & (darkness > 35), morphology.disk(2))
    spots = measure.label(nuclei)
    nuclei &= np.bincount(spots.ravel())[spots] < WIDEST_NUCLEUS**2 / 2  # larger ones are folds, ink and keratin
    doubtful = ndimage.binary_dilation((red < 125) & (darkness > 22), iterations=2)
    nothing = np.zeros_like(red)
    sheet = Targets(nothing, nothing, nothing, nuclei, nuclei | ~doubtful).sheet(pixels)
    corners = product(*(range(0, side - SLIDE_PART, SLIDE_PART // 2) for side in red.shape))
    parts = (sheet[top : top + SLIDE_PART, left : left + SLIDE_PART] for top, left in corners)
    return [part.copy() for part in parts if np.mean(part[..., 1] < 200) > 0.3]


def section_sheets(folder: Path) -> list[Sheet]:
    """Return the planes of a volume of neurons, whose membranes are label 0 and whose specks are dropped."""
    volume, neurons = (tifffile.imread(next((folder / part).glob("*.tif"))) for part in ("images", "labels"))
    sheets = []
    for axis in (0, 1):
        for plane, section in zip(np.moveaxis(volume, axis, 0), np.moveaxis(neurons, axis, 0), strict=True):
            labels = measure.label(section, connectivity=1).astype(np.int32)
            labels[(labels == 0) | (np.bincount(labels.ravel())[labels] < SMALLEST_SECTION)] = VOID
            targets = targets_of(Truth([labels]))
            sheets.append(targets._replace(foreground_weight=0.5 * targets.height).sheet(plane[None]))
    return sheets[: len(volume)] + sheets[len(volume) :: 5]
