"""Which regions touch, and how strongly they are parted."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dseg.exports.levels import Levels
from dseg.exports.tables import with_levels
from dseg.grid import Node
from dseg.io.shelf import Shelf
from dseg.regions.arcs import BOUNDARY
from dseg.regions.calibration import Calibration
from dseg.tasks.queries import Labelled, Labels, Tiled, tile_heights

SUMS = {"length": "sum", "total": "sum", "height": "min"}


def summed(arcs: pd.DataFrame) -> pd.DataFrame:
    arcs = arcs[arcs["first"] != arcs["second"]]
    ends = {"label_a": np.minimum(arcs["first"], arcs["second"]), "label_b": np.maximum(arcs["first"], arcs["second"])}
    return arcs.assign(**ends).groupby(list(ends), as_index=False).agg(SUMS)


def arcs_between(
    shelf: Shelf, calibration: Calibration, labelled: Mapping[Node, Labelled], above: Mapping[Node, Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the summed boundaries inside some tiles, and the halves of cracks on their rims."""
    inner, halves = [], []
    for tile in (node for node in labelled if node.level == 0):
        arcs, heights = tile_heights(calibration, shelf, tile, above[tile])
        first, second = labelled[tile].lookup[arcs.ends + 1].T  # an end beyond the tile gets label 0
        columns = {"first": first, "second": second, "key": arcs.key, "length": arcs.length, "total": arcs.total}
        table = pd.DataFrame(columns | {"height": heights})[(arcs.kind == BOUNDARY) & (first != second)]
        whole = (table["first"] > 0) & (table["second"] > 0)
        inner.append(summed(table[whole]))
        halves.append(table[~whole])
    return pd.concat(inner), pd.concat(halves)


def one_table(calibration: Calibration, labels: Labels, ucm: Tiled) -> pd.DataFrame:
    runner, between = labels.runner, partial(arcs_between, labels.shelf, calibration)
    parts = zip(labels.spread.tile_parts(), ucm.spread.tile_parts(), strict=True)
    inner, halves = zip(*runner.compute([runner.task(between, *pair) for pair in parts]), strict=True)
    seams = pd.concat(halves).groupby("key").agg({"first": "max", "second": "max"} | SUMS)
    table = pd.concat([*inner, summed(seams)]).groupby(["label_a", "label_b"], as_index=False).agg(SUMS)
    table.insert(3, "strength", calibration.heights((table.pop("total") / table["length"]).to_numpy()))
    return table


def adjacency_table(levels: Levels) -> pd.DataFrame:
    ucm = levels.result.ucm_raster(doubled=False)
    tables = [one_table(levels.result.calibration, labels, ucm) for labels in levels.rasters]
    return pd.concat(with_levels(levels, tables), ignore_index=True)
