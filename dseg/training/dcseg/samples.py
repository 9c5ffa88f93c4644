"""The pool of labelled patches that trees draw from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.api import contours
from dseg.compiled import kernel
from dseg.detectors.dcseg.features import channel_planes, feature_offsets
from dseg.detectors.detection import band_groups
from dseg.detectors.detector import ORIENTATIONS
from dseg.errors import BadInputError
from dseg.evaluation.boundaries import drawn_boundaries
from dseg.training.dcseg.prototypes import PROTOTYPES, cluster, describe_patches, far_from
from dseg.training.examples import Example
from dseg.truth import VOID

BACKGROUND = PROTOTYPES
POOL = 600_000  # edge patches at most, and as many of background


class Pool(NamedTuple):
    planes: list[NDArray[np.uint8]]  # of each image and its mirror image
    image: NDArray[np.int64]  # for each patch, in rising order
    corner: NDArray[np.int64]
    label: NDArray[np.int32]
    gradients: NDArray[np.float64]  # (label, 8): each prototype's mean gPb response, and zeros for background

    def features(self, patches: NDArray, chosen: NDArray) -> NDArray[np.float32]:
        """Return a (patch, feature) table, for patches in rising order, laid out as scikit-learn reads it."""
        table = np.empty((len(chosen), len(patches)), np.float32)
        starts = np.searchsorted(self.image[patches], np.arange(len(self.planes) + 1))
        for planes, start, stop in zip(self.planes, starts, starts[1:], strict=False):
            read_features(
                planes.ravel(), feature_offsets(planes.shape)[chosen], self.corner[patches[start:stop]], start, table
            )
        return table.T


@kernel
def read_features(planes: NDArray, offsets: NDArray, corners: NDArray, start: int, table: NDArray) -> None:
    for feature in range(len(offsets)):
        one, other, row = planes[offsets[feature, 0] :], planes[offsets[feature, 1] :], table[feature, start:]
        for index in range(len(corners)):
            row[index] = np.float32(one[corners[index]]) - np.float32(other[corners[index]])


def some_of(mask: NDArray[np.bool_], count: int, random: np.random.Generator) -> NDArray[np.int64]:
    places = np.argwhere(mask)
    return places[np.sort(random.permutation(len(places))[:count])]


def gather_pool(examples: Sequence[Example], seed: int) -> Pool:
    random, planes = np.random.default_rng(seed), []
    quota = POOL // (2 * sum(len(example.truth.segmentations) for example in examples)) + 1
    images, corners, is_edge, descriptors, responses = [], [], [], [], []
    for example in examples:
        pixels = band_groups(example.pixels)[0]
        gpb = contours(np.moveaxis(pixels, 0, 2), "gpb", intensity_range=(0, 255), axes="yxc")
        for mirror in (False, True):
            step = -1 if mirror else 1
            planes.append(channel_planes(np.ascontiguousarray(pixels[..., ::step])))
            for boundary, labels in zip(drawn_boundaries(example.truth), example.truth.segmentations, strict=True):
                # A boundary pixel stands for the crack on its right, which mirroring puts on its left.
                boundary, known = np.roll(boundary[:, ::step], -mirror, axis=1), labels[:, ::step] != VOID
                edges, blanks = some_of(boundary, quota, random), some_of(far_from(boundary) & known, quota, random)
                descriptors.append(describe_patches(boundary, *edges.T))
                responses.append(gpb[:, ::step][tuple(edges.T)][:, step * np.arange(ORIENTATIONS)])
                corners.append(np.concatenate([edges, blanks]) @ [planes[-1].shape[2], 1])
                images.append(np.full(len(corners[-1]), len(planes) - 1))
                is_edge.append(np.arange(len(corners[-1])) < len(edges))
    if not sum(map(len, descriptors)):
        raise BadInputError("the ground truth has no boundaries to learn from")
    prototypes, label = (
        cluster(np.concatenate(descriptors), seed),
        np.full(sum(map(len, corners)), BACKGROUND, np.int32),
    )
    label[np.concatenate(is_edge)] = prototypes
    sums = np.stack(
        [np.bincount(prototypes, response, BACKGROUND + 1) for response in np.concatenate(responses).T], axis=1
    )
    gradients = sums / np.maximum(np.bincount(prototypes, minlength=BACKGROUND + 1), 1)[:, None]
    return Pool(planes, np.concatenate(images), np.concatenate(corners), label, gradients / max(gradients.max(), 1e-9))
