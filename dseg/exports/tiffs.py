"""Tiled TIFF, whose blocks the workers compress. Every other raster format is made from one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from dseg.exports.metadata import EXPORT_KEY, image_facts
from dseg.grid import Box, Grid, Shape, round_up
from dseg.queries.result import Result
from dseg.source.coordinates import MICROMETRES, Frame
from dseg.source.legends import Legend, printable

BLOCK = 512
LARGEST_FRACTION = 2**32 - 1  # TIFF keeps resolutions and positions as fractions of unsigned 32-bit numbers

# Given boxes and a function, yields the function of each box's pixels.
Page = Callable[[Sequence[Box], Callable[[NDArray], Any]], Iterator[Any]]


class Raster(NamedTuple):
    """What is to be written: pages of the result's shape, which become a TIFF's bands."""

    pages: Sequence[Page]
    dtype: Any
    colour: bool = False
    nodata: float | None = None
    names: Sequence[str] = ()  # of the pages
    legend: Legend | None = None  # if the values are classes

    @property
    def has_palette(self) -> bool:
        """Whether a TIFF can have the legend's colours: only one band of up to 16 bits can."""
        return self.legend is not None and len(self.pages) == 1 and np.dtype(self.dtype).itemsize <= 2


def work_boxes(result: Result, block: int = BLOCK) -> list[Box]:
    """Return tiles that are made of whole blocks."""
    grid = Grid(result.shape, round_up(result.records.grid.tile, block))
    return [grid.box(tile) for tile in grid.nodes()]


def block_shape(shape: Shape) -> Shape:
    """Return the shape of a TIFF's own tiles, whose sides are multiples of 16."""
    return min(BLOCK, round_up(shape[0], 16)), min(BLOCK, round_up(shape[1], 16))


def encode_blocks(block: Shape, dtype: Any, values: NDArray) -> list[list[bytes]]:
    """Deflate a box's blocks, row by row."""

    def encode(top: int, left: int) -> bytes:
        part = values[top : top + block[0], left : left + block[1]]
        whole: Any = np.zeros(block + values.shape[2:], dtype)
        whole[: part.shape[0], : part.shape[1]] = part
        return bytes(imagecodecs.deflate_encode(whole, level=1))

    lefts = range(0, values.shape[1], block[1])
    return [[encode(top, left) for left in lefts] for top in range(0, len(values), block[0])]


def blocks_in_order(result: Result, raster: Raster) -> Iterator[bytes]:
    """Yield each page's blocks in raster order, holding those of one row of tiles."""
    boxes = work_boxes(result)
    encode = partial(encode_blocks, block_shape(result.shape), raster.dtype)
    for page in raster.pages:
        encoded = zip(boxes, page(boxes, encode), strict=True)
        for _, tiles in groupby(encoded, lambda pair: pair[0].top):
            for pieces in zip(*(blocks for _, blocks in tiles), strict=True):
                yield from (data for piece in pieces for data in piece)


def gdal_tags(raster: Raster) -> list[tuple[Any, ...]]:
    """Return the tags in which GDAL looks for no-data, and for the names of bands and classes."""
    items = ElementTree.Element("GDALMetadata")

    def add(name: str, text: str, **attributes: str) -> None:
        # GDAL unescapes the text a second time.
        ElementTree.SubElement(items, "Item", {"name": name, **attributes}).text = escape(printable(text))

    for band, name in enumerate(raster.names):
        add("DESCRIPTION", name, sample=str(band), role="description")
    if raster.legend is not None:
        for value, title in zip(raster.legend.values, raster.legend.names, strict=True):
            if title:
                add(f"CLASS_{value}", title, sample="0")
    tags: list[tuple[Any, ...]] = []
    if len(items):
        tags.append(("GDAL_METADATA", "s", 0, ElementTree.tostring(items), True))
    if raster.nodata is not None:
        tags.append(("GDAL_NODATA", "s", 0, str(raster.nodata), True))
    return tags


def in_micrometres(frame: Frame) -> tuple[NDArray, NDArray] | None:
    """Return the (y, x) size of a pixel and place of the first, unless they are unknown or a map gives them."""
    if frame.georeference or frame.length_unit is None:
        return None
    scale, translation, unit = frame.scale_and_translation()
    return np.multiply(scale, MICROMETRES[str(unit)]), np.multiply(translation, MICROMETRES[str(unit)])


def calibration(frame: Frame) -> dict[str, Any]:
    """Return tifffile's arguments for TIFF's own resolution and position, as far as its fractions can hold them."""
    found = in_micrometres(frame)
    if found is None:
        return {}
    size, place = (values[::-1] / MICROMETRES["centimeter"] for values in found)
    if size.min() * LARGEST_FRACTION < 1:
        return {}
    arguments: dict[str, Any] = {"resolution": tuple(1 / size), "resolutionunit": "centimeter"}
    if place.any() and place.min() >= 0:
        denominator = int(min(1e9, LARGEST_FRACTION // max(place.max(), 1)))
        tags = zip(("XPosition", "YPosition"), place.tolist(), strict=True)
        arguments["extratags"] = [
            (tag, "2I", 1, (round(value * denominator), denominator), True) for tag, value in tags
        ]
    return arguments


def ome_metadata(frame: Frame) -> dict[str, Any]:
    """Return the same for the XML of an OME-TIFF."""
    found = in_micrometres(frame)
    if found is None:
        return {}
    (height, width), (y, x) = (values.tolist() for values in found)
    plane = {"PositionX": [x], "PositionY": [y], "PositionXUnit": ["µm"], "PositionYUnit": ["µm"]}
    return {"PhysicalSizeX": width, "PhysicalSizeY": height, "Plane": plane}


def write_tiff(result: Result, raster: Raster, path: Path, final: bool = True) -> None:
    """Write a raster. If it is not `final`, it says nothing of its place, which another format will."""
    several = len(raster.pages) > 1
    shape = (len(raster.pages),) * several + result.shape + (3,) * raster.colour
    ome = final and path.name.lower().endswith((".ome.tif", ".ome.tiff"))
    arguments: dict[str, Any] = {"metadata": None}
    if final:
        metadata = ome_metadata(result.frame) if ome else {EXPORT_KEY: image_facts(result)}
        arguments = calibration(result.frame) | {"metadata": metadata}
    arguments["extratags"] = arguments.get("extratags", []) + gdal_tags(raster)
    if raster.legend is not None and raster.has_palette:
        palette = np.zeros((3, np.iinfo(raster.dtype).max + 1), np.uint16)
        palette[:, raster.legend.values] = 257 * np.reshape(raster.legend.colours, (-1, 3)).T
        arguments["colormap"] = palette
    tifffile.imwrite(
        path,
        blocks_in_order(result, raster),
        shape=shape,
        dtype=raster.dtype,
        tile=block_shape(result.shape),
        compression="zlib",
        photometric="rgb" if raster.colour else "palette" if raster.has_palette else "minisblack",
        planarconfig="separate" if several else None,
        bigtiff=int(np.prod(shape)) * np.dtype(raster.dtype).itemsize > 2**31,
        ome=ome,
        **arguments,
    )
