"""OME-Zarr 0.5: the image's pyramid, with a pyramid of labels for each cut."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

from dseg.exports.metadata import EXPORT_KEY, image_facts
from dseg.exports.pictures import image_pixels
from dseg.exports.threads import in_threads
from dseg.exports.tiffs import BLOCK, work_boxes
from dseg.filters.linear import padded_to, pooled
from dseg.grid import Box, Grid, Shape
from dseg.options.exports import ExportOptions
from dseg.queries.cuts import Cuts
from dseg.queries.result import Result
from dseg.source.coordinates import Frame
from dseg.source.legends import Legend

VERSION = "0.5"
CHUNK = 1024  # with smaller ones, Zarr's own work for each leaves a second core idle
BAND_COLOURS = ("FF0000", "00FF00", "0000FF", "FF00FF", "00FFFF", "FFFF00")


def halved_image(pixels: NDArray) -> NDArray:
    """Average each 2 x 2 pixels."""
    mean = pooled(padded_to(pixels, 2), 2, np.result_type(pixels.dtype, np.float32).type) / 4
    return np.asarray(mean if pixels.dtype.kind == "f" else np.rint(mean), pixels.dtype)


def halved_labels(labels: NDArray) -> NDArray:
    """Take one of each 2 x 2 labels, since their mean is no label."""
    return labels[::2, ::2]


def level_shapes(shape: Shape) -> list[Shape]:
    """Halve a shape until it is no larger than a thumbnail."""
    shapes = [shape]
    while max(shapes[-1]) > BLOCK:
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
    return shapes


def create_levels(group: Any, shape: Shape, like: NDArray) -> list[Any]:
    """Create a pyramid's arrays, with the type of an array, and its bands if it is (band, y, x)."""
    bands = like.shape[:-2]
    return [
        group.create_array(
            str(level),
            shape=bands + level_shape,
            chunks=(1,) * len(bands) + tuple(min(CHUNK, size) for size in level_shape),
            dtype=like.dtype,
            dimension_names=("c", "y", "x")[-like.ndim :],
            compressors=BloscCodec(cname="zstd", clevel=1),
            config={"write_empty_chunks": True},  # Zarr would look for them in its one thread
        )
        for level, level_shape in enumerate(level_shapes(shape))
    ]


def write_box(array: Any, box: Box, pixels: NDArray) -> None:
    array[..., *box.slices] = pixels


def write_halved(halve: Callable[[NDArray], NDArray], larger: Any, smaller: Any, box: Box) -> None:
    """Make a box of one pyramid level from the level before."""
    write_box(smaller, box, halve(larger[..., *Box(*(2 * edge for edge in box)).slices]))


def write_pyramid(result: Result, group: Any, parts: Iterable[NDArray], halve: Callable[[NDArray], NDArray]) -> None:
    """Write (..., y, x) parts, one for each work box, and their reductions."""
    runner = result.runner()
    parts = iter(parts)
    first = next(parts)
    levels = create_levels(group, result.shape, first)
    # Boxes are made of whole chunks, so no two threads write to one.
    list(in_threads(runner, partial(write_box, levels[0]), work_boxes(result, CHUNK), chain([first], parts)))
    for larger, smaller in pairwise(levels):
        grid = Grid(smaller.shape[-2:], CHUNK)
        list(in_threads(runner, partial(write_halved, halve, larger, smaller), map(grid.box, grid.nodes())))


def multiscales(frame: Frame, name: str, has_bands: bool) -> list[dict[str, Any]]:
    """Return the metadata that lays a pyramid over the file that was segmented."""
    scale, translation, unit = frame.scale_and_translation()
    space = [{"name": axis, "type": "space"} | ({"unit": unit} if unit else {}) for axis in "yx"]
    datasets = []
    for level in range(len(level_shapes(frame.shape))):
        steps = [{"type": "scale", "scale": [1.0] * has_bands + [side * 2**level for side in scale]}]
        if any(translation):
            steps.append({"type": "translation", "translation": [0.0] * has_bands + list(translation)})
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    return [{"name": name, "axes": [{"name": "c", "type": "channel"}] * has_bands + space, "datasets": datasets}]


def map_attributes(frame: Frame) -> dict[str, Any]:
    """Return a map's CRS and its transform at level 0, as GeoZarr's conventions name them. OME has no such fields."""
    georeference = frame.georeference or {}
    if "transform" not in georeference:
        return {}
    place = {"spatial:dimensions": ["y", "x"], "spatial:transform": georeference["transform"]}
    return place | ({"proj:wkt2": frame.crs} if frame.crs else {})


def channels(result: Result, ranges: Sequence[Any]) -> list[dict[str, Any]]:
    """Return each band's name, and how to show it."""
    bands = result.attributes["bands"]
    names = result.band_names
    if len(bands) != len(ranges):  # the image is not the one that was segmented
        bands = range(len(ranges))
        names = None
    return [
        {
            "label": names[band] if names else f"band {band}",
            "active": index < 3,
            "color": BAND_COLOURS[index % len(BAND_COLOURS)] if len(ranges) > 1 else "FFFFFF",
            "window": {"min": black, "max": white, "start": black, "end": white},
        }
        for index, (band, (black, *_, white)) in enumerate(zip(bands, ranges, strict=True))
    ]


def image_label(legend: Legend | None) -> dict[str, Any]:
    """Return what marks an image as labels, with the names and colours of any classes."""
    found: dict[str, Any] = {"source": {"image": "../../"}}
    if legend is not None and legend.values:
        classes = list(zip(legend.values, legend.titles, legend.colours, strict=True))
        found["colors"] = [{"label-value": value, "rgba": [*colour, 255]} for value, _, colour in classes]
        found["properties"] = [{"label-value": value, "class": title} for value, title, _ in classes]
    return found


def write_ome_zarr(cuts: Cuts, path: Path, options: ExportOptions) -> None:
    """Write the bands that were segmented, and the labels of each cut."""
    result = cuts.result
    frame = result.frame
    boxes = work_boxes(result, CHUNK)
    root = zarr.create_group(path, zarr_format=3)
    with image_pixels(result, options.image, path) as (read, ranges):

        def planar(box: Box) -> NDArray:
            pixels = read(box)
            return np.ascontiguousarray(np.moveaxis(pixels, 2, 0), np.uint8 if pixels.dtype == np.bool_ else None)

        write_pyramid(result, root, in_threads(result.runner(), planar, boxes), halved_image)
    folder = root.create_group("labels", attributes={"ome": {"version": VERSION, "labels": cuts.names}})
    for name, labels in zip(cuts.names, cuts.rasters, strict=True):
        ome: dict[str, Any] = {"version": VERSION, "multiscales": multiscales(frame, name, False)}
        ome["image-label"] = image_label(labels.legend)
        group = folder.create_group(name, attributes={"ome": ome} | map_attributes(frame))
        write_pyramid(result, group, labels.runner.stream(map(labels.painted()[0].task, boxes)), halved_labels)
    ome = {"version": VERSION, "multiscales": multiscales(frame, "image", True)}
    ome["omero"] = {"channels": channels(result, ranges)}
    root.update_attributes({"ome": ome, EXPORT_KEY: image_facts(result)} | map_attributes(frame))
