"""Regions as polygons with their table, in GeoPackage and GeoJSON."""

import json
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from dseg.exports.levels import Levels
from dseg.exports.tables import level_tables
from dseg.grid import Box, Node
from dseg.io import georeferencing
from dseg.io.coordinates import map_reference, to_full_size
from dseg.io.shelf import Shelf
from dseg.regions import columns
from dseg.regions.outlines import Corners, find_corners, link_corners
from dseg.tasks.queries import Labelled, Labels, read_labels


class Frame(NamedTuple):
    """Where pixel corners go, and what a polygon is turned into."""

    move: Callable[[NDArray], NDArray]
    encode: Callable[[Any], Any]

    def shapes(self, corners: Corners) -> tuple[NDArray[np.uint32], Any]:
        rings = link_corners(corners)
        if not len(rings.label):
            return rings.label, []
        offsets = rings.ring_starts, rings.polygon_starts
        polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, self.move(rings.points), offsets)
        # Outer rings go anticlockwise, as both formats ask; a map's y axis usually runs the other way.
        return rings.label, self.encode(polygons if polygons[0].exterior.is_ccw else shapely.reverse(polygons))


def read_outlines(frame: Frame, shelf: Shelf, box: Box, labelled: Mapping[Node, Labelled]) -> tuple[Any, Corners]:
    """Return the finished shapes of regions inside a tile, and its corners of those that reach beyond."""
    height, width = shelf.grid.shape
    seen = box.grown(1, shelf.grid.shape)
    framed = np.zeros((box.shape[0] + 2, box.shape[1] + 2), np.uint32)
    framed[seen.within(box.shifted(-1, -1))] = read_labels(shelf, seen, labelled)
    # A tile has the vertices on its top and left sides; those on the other two are the next tiles'.
    owned = framed[: None if box.bottom == height else -1, : None if box.right == width else -1]
    corners = find_corners(owned, box.top, box.left)
    rim = [framed[0], framed[:, 0]] + [framed[-2]] * (box.bottom < height) + [framed[:, -2]] * (box.right < width)
    reaching = np.isin(corners.label, np.unique(np.concatenate(rim)))
    return frame.shapes(columns.take(corners, ~reaching)), columns.take(corners, reaching)


def features(labels: Labels, table: pd.DataFrame, frame: Frame) -> Iterator[tuple[pd.DataFrame, Any]]:
    """Yield table rows with their shapes, each region as soon as all its tiles have been seen."""
    grid, outlining = labels.shelf.grid, replace(labels, read=partial(read_outlines, frame), halo=1)
    bottoms, waiting = table["bottom"].to_numpy(), [Corners.empty(0)]
    found = zip(
        grid.nodes(), labels.runner.stream(outlining.task(grid.box(tile)) for tile in grid.nodes()), strict=True
    )
    for row, tiles in groupby(found, lambda pair: pair[0].row):
        for _, ((numbers, shapes), corners) in tiles:
            waiting.append(corners)
            yield table.iloc[numbers - 1], shapes
        corners = columns.concatenate(waiting)
        whole = (bottoms[corners.label - 1] < (row + 1) * grid.tile) | (row + 1 == grid.counts()[0])
        numbers, shapes = frame.shapes(columns.take(corners, whole))
        waiting = [columns.take(corners, ~whole)]
        yield table.iloc[numbers - 1], shapes


def write_geopackage(levels: Levels, path: Path) -> None:
    import pyogrio

    georeference = map_reference(levels.result.attributes)
    frame = Frame(partial(georeferencing.to_world, georeference, False) if georeference else np.asarray, shapely.to_wkb)
    for name, labels, table in zip(levels.names, levels.rasters, level_tables(levels), strict=True):
        schema = (
            pa.Schema.from_pandas(table, preserve_index=False)
            .remove_metadata()
            .append(pa.field("geometry", pa.large_binary()))
        )
        batches = (
            pa.RecordBatch.from_pandas(rows.assign(geometry=shapes), schema, preserve_index=False)
            for rows, shapes in features(labels, table, frame)
            if len(rows)
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            crs = georeference["crs"] if georeference else None
            stream = pa.RecordBatchReader.from_batches(schema, batches)
            pyogrio.write_arrow(
                stream, path, layer=name, driver="GPKG", geometry_name="geometry", geometry_type="Polygon", crs=crs
            )


def write_geojson(levels: Levels, path: Path) -> None:
    """Write map coordinates if there are any, and else full-size pixels, with what QuPath looks for."""
    georeference, head = map_reference(levels.result.attributes), {"type": "FeatureCollection"}
    move: Any = partial(to_full_size, levels.result.attributes)
    if georeference:
        crs = georeferencing.crs_of(georeference)
        authority = crs.to_authority(confidence_threshold=100) if crs else None
        # GeoJSON can only name a system by its code; without a name it means WGS 84.
        move = partial(georeferencing.to_world, georeference, bool(crs) and authority is None)
        if authority and authority != ("EPSG", "4326"):
            head |= {"crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:{}::{}".format(*authority)}}}  # type: ignore[dict-item]
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(head)[:-1] + ', "features": [')
        comma = "\n"
        for labels, table in zip(levels.rasters, level_tables(levels), strict=True):
            for rows, shapes in features(labels, table, Frame(move, shapely.to_geojson)):
                for row, shape in zip(rows.to_dict("records"), shapes, strict=True):
                    known = {name: value for name, value in row.items() if not math.isnan(value)}
                    properties = dict.fromkeys(row) | known
                    if not georeference:
                        properties |= {"objectType": "detection", "name": str(row["label"]), "measurements": known}
                    file.write(
                        f'{comma}{{"type": "Feature", "geometry": {shape}, "properties": {json.dumps(properties)}}}'
                    )
                    comma = ",\n"
        file.write("\n]}\n")
