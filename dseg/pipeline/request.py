"""A checked request for a hierarchy, and its run from source to result."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np

import dseg
from dseg.basins.leaves import Leaves
from dseg.basins.orientation import CELL
from dseg.basins.spectral.windows import DEFAULT_WINDOW, Windows
from dseg.clusters.runner import Runner, Threads, choose_runner
from dseg.detectors.detection import Detection, GivenContours
from dseg.detectors.detector import ORIENTATIONS
from dseg.detectors.gradient import BandGradient
from dseg.detectors.intensity import Curves
from dseg.detectors.models import GIVEN_CONTOURS, Model, Tuning, load_model
from dseg.detectors.registry import DEFAULT_METHOD, VARIANCE
from dseg.detectors.scales import UNSCALED, Scales
from dseg.errors import BadInputError, UsageError
from dseg.files.locations import Location, PathLike
from dseg.grid import Box, Grid
from dseg.options.base import split_options
from dseg.options.method import MethodOptions
from dseg.options.reading import ReadOptions
from dseg.pipeline import staging
from dseg.pipeline.build import build
from dseg.pipeline.cues import CrackFinder, map_haloed
from dseg.pipeline.method_choice import BY_VARIANCE, method_of_options, reason_for_variance
from dseg.pipeline.plan import Plan, Workload, check_fits
from dseg.pipeline.scale_choice import default_scales
from dseg.pipeline.signal import SignalFinder
from dseg.pipeline.survey import survey
from dseg.pipeline.variance import GradientFinder, gradient_finder
from dseg.pipeline.work import Work
from dseg.source.source import Source, open_source
from dseg.store.records import MemoryRecords, Records, StoredRecords
from dseg.support.limits import check_memory

log = logging.getLogger(__name__)

# An image this small is one tile on any machine, so no cluster is asked about its memory.
SMALL_SIDE = 1024
WIDEST_WINDOW = 4
MOST_ORIENTATIONS = 64


def ranges_for(given: list[list[float]] | None, bands: int) -> Curves | None:
    """Give each band its (black, white) pair, from one pair or from one for each."""
    if given is None:
        return None
    if len(given) not in (1, bands):
        raise UsageError(f"the intensity range is (black, white), or one such pair for each of {bands} bands")
    return tuple(map(tuple, given)) * (bands // len(given))


def checked_model(method: MethodOptions, read: ReadOptions, has_contours: bool = False) -> Model:
    """Load the model that the options name, and refuse those of them that it would ignore."""
    if has_contours:
        model = GIVEN_CONTOURS
    elif (method.method or method_of_options(method)) == VARIANCE:
        model = BY_VARIANCE
        if method.edges:
            model = replace(model, identity=f"{model.identity}+{load_model(DEFAULT_METHOD).identity}")
    else:
        model = load_model(method.method, method.model, method.given())
    for group in (method, read):
        group.check_applies(model.method, "a contour map" if has_contours else f"the method {model.method}")
    if method.window is not None and (method.spectral or model.default_spectral) == "none":
        raise UsageError("window applies only with a spectral step; choose spectral reduced or full")
    return model


def check_orientations(source: Source) -> None:
    """Refuse a contour map with more channels than could be orientations."""
    if len(source.meanings["contours"].bands) > MOST_ORIENTATIONS:
        layer = source.layers["contours"]
        allowed = f"(y, x) or (y, x, up to {MOST_ORIENTATIONS} orientations)"
        raise BadInputError(f"{layer.name}: a contour map is {allowed}, not {layer.array.shape}")


def has_data(records: Records) -> bool:
    """Say whether any tile has a leaf. The first ends the search, so only an empty image has all looked at."""
    return any(len(records.get("leaves", tile, Leaves).area) for tile in records.grid.nodes())


@dataclass(frozen=True)
class Request:
    """An opened source with checked options, and the defaults that follow from the two."""

    source: Source
    method: MethodOptions
    read: ReadOptions
    model: Model
    ranges: Curves | None
    reason: str | None  # why the method was chosen, if that was for the image's sake

    @classmethod
    def of(cls, image: Any, options: Mapping[str, Any], contours: Any = None) -> "Request":
        """Check the options of `dseg.segment`, and open the image, its contour map, or both."""
        method, read = split_options(options, MethodOptions, ReadOptions)
        # Options are checked, and a model loaded, before anything is opened.
        model = checked_model(method, read, contours is not None)
        source = open_source(image, contours, read)
        if contours is not None:
            check_orientations(source)
        bands = len(next(iter(source.meanings.values())).bands)
        if method.weights is not None and len(method.weights) != bands:
            raise UsageError(f"weights has one number for each of the {bands} bands in use, not {len(method.weights)}")
        is_open = contours is None and method.method is None and method_of_options(method) is None
        reason = reason_for_variance(source) if is_open else None
        model = BY_VARIANCE if reason else model
        return cls(source, method, read, model, ranges_for(read.intensity_range, bands), reason)

    @cached_property
    def scales(self) -> Scales:
        """The factors by which the image is reduced for the detector, from the finest."""
        if self.method.scale is not None:
            return tuple(map(Fraction, self.method.scale))
        return UNSCALED if self.model.detector is None else default_scales(self.source.first)

    @property
    def spectral(self) -> str:
        """The spectral step's mode."""
        return self.method.spectral or self.model.default_spectral

    @property
    def window(self) -> int:
        """The side of the spectral step's windows. Basins grow with the scale, so a window of them can too."""
        widening = min(math.ceil(self.scales[0]), WIDEST_WINDOW) if self.spectral == "reduced" else 1
        usual = DEFAULT_WINDOW * widening
        return max(*self.source.shape, usual) if self.method.window == "whole" else self.method.window or usual

    @property
    def tuning(self) -> Tuning:
        """The model's calibration, threshold and spectral settings for this mode and scale."""
        tuning = self.model.tunings[self.spectral]
        return tuning._replace(spectral=tuning.spectral and tuning.spectral.at_scale(float(self.scales[0])))

    @property
    def detection(self) -> Detection | None:
        """The detector at its scales, before the survey; None for a contour map, and for variance."""
        detector = self.model.detector
        return None if detector is None else Detection(detector, self.scales, self.source.may_have_gaps)

    @property
    def given_contours(self) -> GivenContours:
        """How to read the contour map, where there is one."""
        name = self.source.layers["contours"].name
        return GivenContours(name, channel=self.method.channel, invert=bool(self.method.invert))

    @property
    def gradient(self) -> BandGradient | None:
        """How the bands count, if they are merged by variance."""
        if self.model.method != VARIANCE:
            return None
        weights = self.method.weights or [1.0] * len(self.source.meanings["image"].bands)
        edges = self.method.edges or 0.0
        detector = load_model(DEFAULT_METHOD).detector if edges else None
        network = None if detector is None else Detection(detector, UNSCALED, self.source.may_have_gaps)
        return BandGradient(tuple(weights), self.method.compactness or 0.0, edges, network)

    @property
    def workload(self) -> Workload:
        """All that decides what the job costs."""
        finder: CrackFinder
        if self.gradient:
            finder = GradientFinder(self.gradient, self.source.shape)
        else:
            finder = CrackFinder(self.detection or self.given_contours, self.source.shape)
        step = math.lcm(CELL, finder.detection.stride)
        return Workload(
            source=self.source,
            detector_bytes=finder.detection.memory,
            scales=self.scales,
            halo=finder.halo,
            detector_halo=self.detection.halo_at(self.scales[0]) if self.detection else finder.detection.halo,
            step=step,
            spectral=self.spectral,
            window=self.window,
            variance_bands=len(self.gradient.weights) if self.gradient else 0,
            detector_buffers=getattr(self.detection and self.detection.detector, "buffers", 0),
        )

    def plan(self) -> tuple[Plan, Runner]:
        """Choose the tile and what runs the tasks, without reading a pixel."""
        workload = self.workload
        runner = choose_runner(max(self.source.shape) > (self.method.tile or SMALL_SIDE))
        plan = workload.plan(self.method.tile or workload.default_tile(runner), runner)
        return plan, runner if plan.grid.size() > 1 else Runner()

    def check(self, plan: Plan, runner: Runner, out: PathLike | None) -> None:
        """Refuse a job that would overwrite its input, or cannot fit."""
        location = None if out is None else Location.of(out)
        if location and any(location.overlaps(file) for file in self.source.files):
            raise UsageError(f"{location}: the output would overlap the input")
        check_fits(plan, self.workload, runner, location)

    def finder(self, source: Source, runner: Runner) -> CrackFinder:
        """Survey the image, and return what finds its cracks."""
        if self.gradient:
            return gradient_finder(source, runner, self.gradient, self.ranges)
        return CrackFinder(survey(source, runner, self.detection or self.given_contours, self.ranges), source.shape)

    def parameters(self, grid: Grid) -> dict[str, Any]:
        """Return all that decides a result, but for the pixels."""
        selection = self.read.decisive()
        del selection["intensity_range"]
        return self.method.decisive() | {
            "version": dseg.__version__,
            "shape": list(grid.shape),
            "tile": grid.tile,
            "method": self.model.method,
            "model": self.model.identity,
            "scale": [float(scale) for scale in self.scales],
            "spectral": self.spectral,
            "window": self.window,
            "given_ranges": self.ranges,
            "selection": selection,
            "calibration": self.tuning.calibration._asdict(),
            "threshold": self.tuning.threshold,
        }

    def attributes(self, grid: Grid, finder: CrackFinder) -> dict[str, Any]:
        """Return what a result records: its parameters, its inputs, and what the survey found."""
        image = self.source.layers.get("image")
        found = {
            "chosen_for": self.reason,
            "dtype": str(image.array.dtype) if image else None,
            "ranges": getattr(finder.detection, "ranges", None),
            "curves": getattr(finder.detection, "curves", None),
            "foreground": bool(getattr(finder.detection, "knows_foreground", False)),
        }
        if isinstance(finder, GradientFinder):
            found |= {"ranges": finder.ranges, "units": [spread.in_values for spread in finder.detection.spreads]}
        return self.parameters(grid) | self.source.attributes() | found

    def fill(self, records: Records, runner: Runner, scratch: Location | None) -> tuple[Records, dict[str, Any]]:
        """Build the result in some records; return the records that hold it, and its attributes."""
        if self.reason:
            log.info("%s: merging by %s; --method %s finds contours instead", self.reason, VARIANCE, DEFAULT_METHOD)
        whole = records.grid.size() == 1 or (self.source.lazy and not runner.lazy)
        source = staging.in_memory(self.source) if whole else staging.windowed(self.source, scratch, runner.remote)
        finder = self.finder(source, runner)
        work = Work(records, finder, self.tuning.spectral, Windows(source.shape, self.window))
        records = build(work, source, runner)
        looking = runner if isinstance(records, StoredRecords) else Runner()
        if not looking.compute([looking.task(partial(has_data, records))])[0]:
            log.warning("%s: has no data, so there are no regions", self.source.first.name)
        return records, self.attributes(records.grid, finder)

    def run(self) -> tuple[Records, dict[str, Any]]:
        """Make the result in memory, and return its records and attributes."""
        plan, runner = self.plan()
        self.check(plan, runner, None)
        return self.fill(MemoryRecords(plan.grid), runner, None)

    def contours(self, thin: bool) -> Any:
        """Return the (y, x, orientation) contour signal, lazily unless the image is in memory or one tile."""
        if self.reason:  # the choice was made for the sake of regions
            return replace(self, model=load_model(None), reason=None).contours(thin)
        if self.gradient:
            raise UsageError(f"{VARIANCE} finds no contours before it merges; take ucm() of its hierarchy")
        plan, runner = self.plan()
        one_tile = plan.grid.size() == 1
        source = staging.in_memory(self.source) if one_tile else staging.windowed(self.source, None, runner.remote)
        find = SignalFinder(self.finder(source, runner), self.tuning, Windows(source.shape, self.window), thin)
        whole = Box.of(source.shape)
        if one_tile and not self.source.lazy:
            return np.moveaxis(find(whole, whole, source.read(whole)), 0, 2)
        shared = Threads().share(find)
        stride = find.finder.detection.stride
        signal, _ = map_haloed(shared, source, whole, plan.grid.tile, find.halo, stride, ORIENTATIONS, np.float32)
        if not isinstance(self.source.first.array, np.ndarray):
            return signal
        check_memory(2 * signal.nbytes, "the contour signal", "pass a Dask array to get it lazily")
        return signal.compute()
