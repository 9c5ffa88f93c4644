"""Choose the tile, and estimate memory and disk before any pixel is read."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from dseg.clusters.runner import Runner, task_memory_here
from dseg.detectors.scales import UNSCALED, Scales
from dseg.errors import DsegError
from dseg.files.locations import Location
from dseg.grid import Grid, round_up
from dseg.pipeline.quadtree import task_tier
from dseg.source.source import Source
from dseg.store.metadata import read_attributes, run_folders
from dseg.support.limits import check_memory, format_bytes

USUAL_TILE = 2048
# A wide halo is a smaller share of a wider tile, so one is taken where it costs little memory and leaves enough tiles.
WIDE_HALO = 128
WIDE_TILE = 3072
WIDE_TILE_MEMORY = 1.25e9
FEWEST_WIDE_TILES = 16
SHARING_TILE = 1024  # for an image too small to give every thread a larger one
SMALLEST_TILE = 256
SOONER = 0.8  # the smaller tile must take at most this share of the larger one's time

# Shares of a thread's memory: what a default tile may take, since Dask pauses a worker at 80%, and what any may.
USUAL_SHARE = 0.7
LARGEST_SHARE = 0.9

# Bytes of memory. `benchmarks/memory.py` measures them.
LIBRARIES = 350e6
PIXEL_COPIES = 3  # as stored, as decoded, and with gaps filled
BAND_BYTES = 12  # three float copies of each band of a haloed tile
RESCALED_BYTES = 110  # for each pixel of a tile, to bring a signal to full size and find its regions
WINDOW_BYTES = {"none": 0, "reduced": 120, "full": 3600}  # for each pixel of the eigenproblem's window
GATHERED_BYTES = 40  # for each pixel that the windows of one tile cover
ARC_BYTES = 160  # for each open arc of a merge
ARC_BAND_BYTES = 8  # and for each band, when merging by variance
SEAM_BYTES = 3000  # the last merge holds the regions left open along its seams; this is for each pixel of them
VARIANCE_SEAM_ARCS = 45  # merging by variance leaves this many arcs open for each such pixel

# Bytes for each pixel of the image, for photographs.
RESULT_BYTES = 1.0
BAND_RESULT_BYTES = 0.2
SCRATCH_BYTES = 0.3
STAGED_SCRATCH_BYTES = 5.0
HELD_RESULT_BYTES = 9.0  # what a result takes in memory beyond its size on disk
# Merging by variance starts from far more basins, so its result is this many times as large.
VARIANCE_RESULT = 9
VARIANCE_HELD_RESULT = 3


@dataclass(frozen=True)
class Plan:
    """What a job will take. Sizes are estimates, in bytes."""

    grid: Grid
    tasks: int
    task_memory: float
    merge_memory: float
    disk: float

    def __str__(self) -> str:
        rows, columns = self.grid.counts()
        return "\n".join(
            [
                f"image: {self.grid.shape[0]:,} x {self.grid.shape[1]:,} pixels",
                f"tiles: {self.grid.size():,} ({rows} x {columns}, of {self.grid.tile} pixels)",
                f"tasks: {self.tasks:,}",
                f"memory per worker thread: {format_bytes(self.task_memory)}",
                f"memory of the last merge: {format_bytes(self.merge_memory)}",
                f"disk, with scratch: {format_bytes(self.disk)}",
            ]
        )


@dataclass(frozen=True)
class Workload:
    """All that decides what a job costs, but for the tile."""

    source: Source
    detector_bytes: float  # at its peak, for each pixel of a haloed tile
    scales: Scales
    halo: int
    detector_halo: int  # at the finest scale
    step: int  # tiles are multiples of this
    spectral: str
    window: int
    variance_bands: int = 0  # how many bands are merged by variance, if that is the method
    detector_buffers: float = 0  # what it takes besides, whatever the tile

    @property
    def staged(self) -> bool:
        """Whether contours are stored before they are merged."""
        return self.spectral != "none" or self.source.lazy

    def area(self, side: int) -> int:
        """Return the pixels of a square, as far as the image reaches."""
        return math.prod(min(side, size) for size in self.source.shape)

    def detecting_memory(self, tile: int) -> float:
        """Return the peak of a task that finds one tile's contours and basins."""
        bands = max(len(meaning.bands) for meaning in self.source.meanings.values())
        detected_pixels = self.area(tile + 2 * self.detector_halo) / float(self.scales[0]) ** 2
        detector = self.detector_buffers + detected_pixels * self.detector_bytes
        pixels = self.area(tile + 2 * self.halo) * (PIXEL_COPIES * self.source.pixel_bytes + BAND_BYTES * bands)
        rescaling = 0 if self.scales == UNSCALED else self.area(tile) * RESCALED_BYTES
        return detector + pixels + rescaling

    def solving_memory(self, tile: int) -> float:
        """Return the peak of a task that solves the eigenproblems which start in one tile."""
        if self.spectral == "none":
            return 0
        eigenproblem = self.area(self.window) * WINDOW_BYTES[self.spectral]
        gathered_cracks = self.area(tile + self.window) * GATHERED_BYTES
        return eigenproblem + gathered_cracks

    def task_memory(self, tile: int) -> float:
        """Return the peak of a process that runs one task at a time."""
        decoders = sum(layer.decoder_bytes for layer in self.source.layers.values() if not layer.streamed)
        return LIBRARIES + decoders + max(self.detecting_memory(tile), self.solving_memory(tile))

    def disk(self) -> float:
        """Return the size of the result, with all scratch."""
        bands = len(self.source.meanings["image"].bands) if "image" in self.source.meanings else 0
        result = (RESULT_BYTES + BAND_RESULT_BYTES * bands) * (VARIANCE_RESULT if self.variance_bands else 1)
        scratch = SCRATCH_BYTES + (STAGED_SCRATCH_BYTES if self.staged else 0)
        copied_input = self.source.pixel_bytes if any(layer.streamed for layer in self.source.layers.values()) else 0
        return math.prod(self.source.shape) * (result + scratch + copied_input)

    def tasks(self, grid: Grid, runner: Runner) -> int:
        """Count the tasks of all stages."""
        lowest = task_tier(grid, runner)
        merging = sum(grid.size(tier) for tier in range(lowest, grid.root.tier + 1))
        detecting = grid.size() if self.staged else 0
        solving = 0 if self.spectral == "none" else grid.size(lowest)
        return detecting + solving + merging

    def evened(self, tile: int) -> int:
        """Shrink a tile until no row or column of them is a sliver."""
        longest = max(self.source.shape)
        step = SMALLEST_TILE if longest > tile and SMALLEST_TILE % self.step == 0 else self.step
        across = math.ceil(longest / tile)
        return round_up(math.ceil(longest / across), step)

    def pixels_in_turn(self, tile: int, threads: int) -> int:
        """Return about how many pixels, halos included, the busiest thread works through."""

        def haloed_side(size: int) -> int:
            neighbours = min(2, (size - 1) // tile)
            return min(tile + neighbours * self.halo, size)

        waves = math.ceil(Grid(self.source.shape, tile).size() / threads)
        return waves * math.prod(map(haloed_side, self.source.shape))

    def largest_tile(self) -> int:
        """Return the tile for threads that have memory to spare."""
        for tile in range(WIDE_TILE, USUAL_TILE, -SMALLEST_TILE) if self.halo >= WIDE_HALO else ():
            if self.task_memory(tile) <= WIDE_TILE_MEMORY and Grid(self.source.shape, tile).size() >= FEWEST_WIDE_TILES:
                return tile
        return USUAL_TILE

    def default_tile(self, runner: Runner) -> int:
        """Return the largest tile that fits, or a smaller one if that leaves threads idle and this is sooner done."""
        threads = runner.threads
        allowed = USUAL_SHARE * runner.thread_memory
        tile = self.largest_tile()
        while tile > SMALLEST_TILE and self.task_memory(tile) > allowed:
            tile -= SMALLEST_TILE
        largest = self.evened(tile)
        smaller = self.evened(min(tile, SHARING_TILE))
        leaves_idle = Grid(self.source.shape, largest).size() < threads
        sooner = self.pixels_in_turn(smaller, threads) < SOONER * self.pixels_in_turn(largest, threads)
        return smaller if leaves_idle and sooner else largest

    def plan(self, tile: int, runner: Runner) -> Plan:
        """Estimate the job, and have a runner of local threads use only as many as have room for a task."""
        grid = Grid(self.source.shape, round_up(tile, self.step))
        task_memory = self.task_memory(grid.tile)
        runner.make_room(task_memory / LARGEST_SHARE)
        seams = sum(self.source.shape) if grid.size() > 1 else 0
        seam_bytes = VARIANCE_SEAM_ARCS * arc_bytes(self.variance_bands) if self.variance_bands else SEAM_BYTES
        return Plan(grid, self.tasks(grid, runner), task_memory, seams * seam_bytes, self.disk())


def tile_fits(plan: Plan, runner: Runner) -> bool:
    return plan.task_memory <= LARGEST_SHARE * runner.thread_memory


def check_tile(plan: Plan, workload: Workload, runner: Runner) -> None:
    """Refuse a tile that does not fit in a thread's memory, and name what would."""
    if tile_fits(plan, runner):
        return
    allowed = LARGEST_SHARE * runner.thread_memory
    if workload.task_memory(SMALLEST_TILE) <= allowed:
        remedy = f"use --tile {workload.default_tile(runner)}"
    elif workload.solving_memory(SMALLEST_TILE) > workload.detecting_memory(SMALLEST_TILE):
        remedy = "use a smaller --window, or more memory for each thread"
    else:
        remedy = "give each thread more memory"
    available = f"a worker thread has {format_bytes(runner.thread_memory)}"
    raise DsegError(f"a tile needs about {format_bytes(plan.task_memory)}, but {available}; {remedy}")


def check_merge_memory(size: float, available: float, merge: str) -> None:
    """Refuse a merge of groups of this many bytes, unless it fits beside the libraries."""
    if LIBRARIES + size > available:
        sizes = f"{format_bytes(LIBRARIES + size)}, but a worker has {format_bytes(available)}"
        raise DsegError(f"{merge} needs about {sizes}; give the workers more memory, since a smaller tile cannot help")


def arc_bytes(variance_bands: int) -> int:
    """Return the peak memory of a merge for each of its open arcs."""
    return ARC_BYTES + ARC_BAND_BYTES * variance_bands


def check_merge(arcs: int, variance_bands: int = 0, share_of_image: float = 1) -> None:
    """Refuse, in its task, a merge of groups that would kill the worker. No plan can know how many arcs stay open."""
    size = arcs * arc_bytes(variance_bands)
    # Where this many stay open, as on a regular pattern, their number follows the area.
    later = f" (the last may need {format_bytes(LIBRARIES + size / share_of_image)})" if share_of_image < 1 else ""
    check_merge_memory(size, task_memory_here(), f"a merge of {arcs:,} open arcs{later}")


def check_disk(plan: Plan, out: Location) -> None:
    """Refuse an output whose disk has too little room."""
    free = shutil.disk_usage(next(folder for folder in Path(out.url).parents if folder.exists())).free
    if plan.disk <= free:
        return
    # An interrupted run has already taken some of what it needs. A finished one stays until the new one is whole.
    finished = (read_attributes(out) or {}).get("run")
    interrupted = [Path(run.url) for run in run_folders(out) if run.name != finished]
    if plan.disk > free + sum(file.stat().st_size for run in interrupted for file in run.rglob("*")):
        sizes = f"{format_bytes(plan.disk)} of disk, but {format_bytes(free)} is free"
        raise DsegError(f"{out}: needs about {sizes}; write elsewhere")


def check_fits(plan: Plan, workload: Workload, runner: Runner, out: Location | None) -> None:
    """Refuse a job that cannot fit, and say what to change."""
    check_tile(plan, workload, runner)
    check_merge_memory(plan.merge_memory, runner.lone_memory, "the last merge")
    for layer in workload.source.layers.values():
        check_memory(layer.decoder_bytes, f"{layer.name}: decoding", "convert it to a tiled TIFF")
    if out is None:
        pixel_bytes = HELD_RESULT_BYTES * (VARIANCE_HELD_RESULT if workload.variance_bands else 1)
        held = math.prod(plan.grid.shape) * pixel_bytes + plan.disk
        check_memory(held, "a result in memory", "give out= to store it")
    elif out.local:
        check_disk(plan, out)
