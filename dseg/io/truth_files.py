"""Read ground truth: BSDS .mat files, and label images."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.io import loadmat

from dseg.errors import BadInputError
from dseg.io.locations import Location, reading
from dseg.io.readers.formats import open_layer
from dseg.truth import VOID, Truth

TRUTH_SUFFIXES = (".mat", ".png", ".bmp", ".gif", ".tif", ".tiff")


def read_label_image(location: Location) -> NDArray[np.int64]:
    """Read class numbers: a palette's indices, grey values, or colours packed as 0xRRGGBB."""
    with reading(location):
        if location.suffix in (".png", ".bmp", ".gif"):
            pixels = np.atleast_3d(np.asarray(Image.open(io.BytesIO(location.read()))))
        else:
            pixels = np.asarray(open_layer(location).upright()[:, :])
    if pixels.dtype.kind == "f" and not np.array_equal(pixels, np.rint(pixels)):
        raise BadInputError(f"{location}: labels are whole numbers, but this holds fractions")
    planes = np.moveaxis(pixels, 2, 0).astype(np.int64)
    if len(planes) < 3 or (planes[:3] == planes[0]).all():
        return np.asarray(planes[0])
    return np.asarray(planes[0] << 16 | planes[1] << 8 | planes[2])


def numbered(labels: NDArray, void: int | None) -> NDArray[np.int32]:
    numbers = np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.int32, order="C")
    return numbers if void is None else np.where(labels == void, np.int32(VOID), numbers)


def read_truth(location: Location, void: int | None = None) -> Truth:
    if location.suffix != ".mat":
        return Truth([numbered(read_label_image(location), void)])
    with reading(location):
        content = loadmat(io.BytesIO(location.read()))
    if "groundTruth" not in content:
        raise BadInputError(f"{location}: holds no groundTruth")
    people = content["groundTruth"].ravel()
    return Truth(
        [numbered(person["Segmentation"][0, 0], void) for person in people],
        [np.ascontiguousarray(person["Boundaries"][0, 0] > 0) for person in people],
    )
