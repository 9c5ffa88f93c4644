"""Batches of training crops, drawn from weighted sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from dseg.training.net import colours
from dseg.training.net.model import STRIDE
from dseg.training.net.sheets import DISTANCE_UNIT, WEIGHT_UNIT, Sheet, Targets

CROP = 224
LAYERS = len(Targets._fields)


class TrainingSet(NamedTuple):
    """Sheets of one kind, how often they are drawn, and how they may vary."""

    sheets: Sequence[Sheet]
    weight: float = 1.0
    zooms: tuple[float, float, float] = (0.7, 1.0, 1.5)  # the least, the usual and the greatest
    turned_share: float = 0.3  # of crops, that are turned by any angle
    upright: bool = False  # whether images have a top
    recolour: colours.Recolouring = colours.as_photograph
    line_width: float = 0.8  # of the boundary target, in pixels; wider for labels that are less exact
    boundary_weight: float = 2.0  # of boundary pixels against others, which sets how high this set's ridges are
    loss_weight: float = 1.0


class Batch(NamedTuple):
    """Images as (batch, 3, y, x) values in 0..255, and (batch, 2, y, x) layers for boundary and foreground."""

    images: Tensor
    targets: Tensor
    weights: Tensor


def random_view(kind: TrainingSet, random: Generator) -> tuple[float, np.ndarray]:
    """Return a zoom, and a matrix that mirrors and turns."""
    angle = 0.0 if kind.upright else random.integers(4) * np.pi / 2
    zoom = kind.zooms[1]
    if kind.zooms[0] < kind.zooms[2] and random.random() > 0.25:
        zoom = float(np.exp(random.triangular(*np.log(kind.zooms))))
        angle += random.uniform(-np.pi, np.pi) if random.random() < kind.turned_share else random.normal(0, 0.1)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return zoom, turn * [random.choice([-1, 1]), 1]


def warp(sheet: Sheet, zoom: float, turn: np.ndarray, random: Generator) -> tuple[Tensor, Tensor]:
    """Cut a square out of a sheet at a random place. Return its (layer, y, x) values, and where it is in the sheet."""
    size = np.array(sheet.shape[1::-1])
    slack = np.maximum(size - CROP / zoom, 0) / 2
    # In use, the network sees an image's bottom and right mirrored out to a multiple of its stride.
    mirrored = turn @ random.integers(STRIDE, size=2) / zoom
    lowest = np.minimum(mirrored, 0) - slack
    highest = np.maximum(mirrored, 0) + slack
    # Overshooting and clipping shows the image's border as often as its middle.
    offset = lowest + (highest - lowest) * random.uniform(-0.25, 1.25, 2).clip(0, 1)
    centre = np.rint(size / 2 + offset).astype(int).clip(0, size - 1)
    reach = int(np.abs(turn).sum(axis=1).max() * CROP / zoom / 2) + 2
    left, top = np.maximum(centre - reach, 0)
    part = sheet[top : centre[1] + reach, left : centre[0] + reach]
    size = np.array(part.shape[1::-1])
    matrix = np.column_stack([turn * CROP / zoom, 2 * (centre - (left, top)) - size]) / size[:, None]
    grid = functional.affine_grid(torch.from_numpy(matrix).float()[None], [1, 1, CROP, CROP], False)
    layers = torch.from_numpy(part).permute(2, 0, 1)[None].float()
    inside = (grid[0, ..., 0].abs() <= 1) & (grid[0, ..., 1].abs() <= 1)
    return functional.grid_sample(layers, grid, "bilinear", "reflection", False)[0], inside


def three_bands(bands: Tensor, random: Generator) -> Tensor:
    """Return one of the groups of three bands that the network will be given."""
    first = 3 * random.integers((len(bands) + 2) // 3)
    return bands[[min(first + band, len(bands) - 1) for band in range(3)]]


def crop_of(kind: TrainingSet, random: Generator) -> Batch:
    """Draw one crop from a set."""
    zoom, turn = random_view(kind, random)
    layers, inside = warp(kind.sheets[int(random.integers(len(kind.sheets)))], zoom, turn, random)
    bands = kind.recolour(three_bands(layers[:-LAYERS], random).numpy() / 255, random)
    image = (255 * torch.from_numpy(bands).float()).clamp(0, 255).round().expand(3, -1, -1)

    distance, height, weight, foreground, foreground_weight = layers[-LAYERS:]
    widths = (distance * (zoom / DISTANCE_UNIT / kind.line_width)).clamp(max=6)
    boundary = height / 255 * torch.exp(-0.5 * widths**2)
    # Weighting the boundary's side of a cross-entropy is the same as raising its target and its weight.
    raised = 1 + (kind.boundary_weight - 1) * boundary
    targets = torch.stack([kind.boundary_weight * boundary / raised, foreground / 255])
    weights = torch.stack([weight * raised, foreground_weight]) * (inside * (kind.loss_weight / WEIGHT_UNIT))
    return Batch(image, targets, weights)


def batch_of(sets: Sequence[TrainingSet], size: int, random: Generator) -> Batch:
    """Draw crops from the sets in proportion to their weights, as evenly as a batch allows."""
    ends = np.cumsum([kind.weight for kind in sets])
    chosen = np.searchsorted(ends, (np.arange(size) + random.random(size)) / size * ends[-1])
    images, targets, weights = map(torch.stack, zip(*(crop_of(sets[index], random) for index in chosen), strict=True))
    return Batch(images.contiguous(memory_format=torch.channels_last), targets, weights)
