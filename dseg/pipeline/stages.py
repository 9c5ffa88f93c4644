"""The stages that come before merging, for a run with a spectral step or from a Dask array.

The first records each tile's cracks and leaves, under `map_overlap`. The second solves the windows' eigenproblems.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dseg.basins.cracks import Cracks
from dseg.basins.leaves import Leaves
from dseg.clusters.runner import Runner
from dseg.grid import Box, Grid, Node, hull
from dseg.pipeline.cues import map_haloed
from dseg.pipeline.quadtree import task_tier, tiles_under
from dseg.pipeline.work import TileLeaves, Work, merge_leaves, read_cracks, record_leaves
from dseg.source.source import Patch, Source, interpret
from dseg.store.records import Key, Records, assemble
from dseg.tree.ward.cost import Sums

BLOCK_TILES = 4  # the least side of a block of tiles under `map_overlap`, which holds a row or two of them
MOST_BLOCK_TILES = 32  # which keeps one graph small
BLOCK_MEMORY = 0.2  # the share of all threads' memory that a larger block may take, were it held whole


class StagedCracks(NamedTuple):
    """What the first stage leaves for merging."""

    values: Cracks
    sums: Sums | None = None


def record_cracks(work: Work, tile: Node, cracks: Cracks, patch: Patch) -> Records:
    """Record a tile's leaves, and last its cracks, which mark it as done."""
    records = work.records.joined([])
    leaves = record_leaves(work, records, tile, cracks, patch)
    records.put("cracks", tile, StagedCracks(cracks, leaves.sums))
    return records


def record_block(meanings: Any, tile: Node, work: Work, cracks: NDArray, *layers: NDArray) -> Records:
    """The task that takes one tile's (y, x, plane) cracks from `map_overlap`, with its pixels."""
    return record_cracks(work, tile, np.ascontiguousarray(np.moveaxis(cracks, 2, 0)), interpret(meanings, *layers))


def block_side(work: Work, source: Source, runner: Runner) -> int:
    """Return a block's side in pixels. Chunks on its rim are computed for its neighbours too, so larger is better."""
    pixel_bytes = 2 * source.pixel_bytes + 2 * work.finder.planes  # with and without halos, and the cracks
    held = math.isqrt(int(BLOCK_MEMORY * runner.threads * runner.thread_memory / pixel_bytes)) // work.grid.tile
    return work.grid.tile * max(BLOCK_TILES, math.isqrt(8 * runner.threads), min(held, MOST_BLOCK_TILES))


def cue_tasks(work: Work, source: Source, runner: Runner) -> Iterator[list[Any]]:
    """Yield the tasks of the unfinished tiles, a bounded block at a time."""
    grid = work.grid
    if not runner.lazy:
        tiles = (tile for tile in grid.nodes() if not work.records.has("cracks", tile))
        yield [record_cracks(work, tile, *read_cracks(work, source, tile)) for tile in tiles]
        return
    blocks = Grid(grid.shape, block_side(work, source, runner))
    shared = runner.share(work)
    finder = runner.share(work.finder)
    halo = work.finder.halo
    stride = work.finder.detection.stride
    for box in map(blocks.box, blocks.nodes()):
        tiles_in = grid.tiles_in(box)
        wanted = [not work.records.has("cracks", tile) for tile in tiles_in]
        if any(wanted):
            cracks, layers = map_haloed(finder, source, box, grid.tile, halo, stride, work.finder.planes, np.uint16)
            chunks = zip(*(array.to_delayed(optimize_graph=False).ravel() for array in (cracks, *layers)), strict=True)
            yield [
                runner.task(partial(record_block, source.meanings, tile), shared, *inputs)
                for tile, inputs, unfinished in zip(tiles_in, chunks, wanted, strict=True)
                if unfinished
            ]


def window_reach(work: Work, tile: Node) -> Box | None:
    """Return the box that the windows which start in a tile cover, if any do."""
    windows = work.windows.starting_in(work.grid.box(tile))
    return hull(window.box for window in windows) if windows else None


def window_tiles(work: Work, tile: Node) -> list[Node]:
    """Return the tiles in which the windows that weigh on a tile start."""
    if work.spectral is None:
        return []
    corners = (window.box for window in work.windows.weighing_on(work.grid.box(tile)))
    return sorted({Node(0, box.top // work.grid.tile, box.left // work.grid.tile) for box in corners})


def solve_group(inputs: Records, group: Node, work: Work) -> Records:
    """Gather and solve the windows that start in each of a group's tiles."""
    from dseg.basins.spectral.solve import solve_windows

    assert work.spectral is not None
    records = work.records.joined([])
    for tile in tiles_under(work.grid, group):
        if (box := window_reach(work, tile)) and not records.has("spectral", tile):
            cracks = assemble(work.grid, box, lambda part: inputs.get("cracks", part, StagedCracks).values)
            windows = work.windows.starting_in(work.grid.box(tile))
            # A window numbers its own basins, unless it is one tile, whose leaves they are.
            leaves = inputs.read_leaves(box) if box == work.grid.box(tile) and len(windows) == 1 else None
            records.put("spectral", tile, solve_windows(windows, cracks, box, work.spectral, leaves))
    return records


def solve_spectral(work: Work, runner: Runner, records: Records) -> Records:
    """Return the records with every window's share of the spectral signal added."""
    grid = work.grid
    shared = runner.share(work)
    tasks = []
    for group in grid.nodes(task_tier(grid, runner)):
        if boxes := [box for tile in tiles_under(grid, group) if (box := window_reach(work, tile))]:
            inputs = records.only(product(("cracks", "raster"), grid.tiles_in(hull(boxes))))
            tasks.append(runner.task(partial(solve_group, inputs, group), shared))
    return records.joined(runner.compute(tasks, "eigenvectors"))


def run_stages(work: Work, source: Source, runner: Runner) -> Records:
    """Run all that comes before merging."""
    staged = work.records.joined(runner.compute_rounds(cue_tasks(work, source, runner), work.grid.size(), "contours"))
    return solve_spectral(work, runner, staged) if work.spectral else staged


def staged_keys(work: Work, group: Node) -> list[Key]:
    """Return the records that merging a group's tiles reads."""
    tiles = tiles_under(work.grid, group)
    own = [(name, tile) for tile in tiles for name in ("cracks", "leaves", "raster")]
    return own + [("spectral", start) for tile in tiles for start in window_tiles(work, tile)]


def merge_from_records(inputs: Records, work: Work, records: Records, tile: Node) -> None:
    """Take a tile from what the stages left to its merges."""
    cracks, sums = inputs.get("cracks", tile, StagedCracks)
    if work.spectral is not None:
        from dseg.basins.spectral.solve import Share, blend

        shares = (inputs.get("spectral", start, Share) for start in window_tiles(work, tile))
        cracks = work.spectral.mixed(cracks, blend(shares, work.grid.box(tile)))
    labels = np.ascontiguousarray(inputs.read_leaves(work.grid.box(tile)))
    merge_leaves(work, records, tile, cracks, TileLeaves(labels, inputs.get("leaves", tile, Leaves).area, sums))
