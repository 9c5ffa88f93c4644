"""For any detector: the spectral step's constants, the calibration, and the default threshold."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from dseg.api import hierarchy_of
from dseg.basins.cracks import find_cracks
from dseg.basins.spectral.settings import Spectral
from dseg.basins.spectral.solve import spectral_distances
from dseg.basins.ucm import corner_heights
from dseg.clusters.runner import Runner
from dseg.detectors.detector import Detector, Signal
from dseg.detectors.models import GIVEN_CONTOURS, Model, Tuning
from dseg.errors import BadInputError
from dseg.evaluation import scores
from dseg.evaluation.boundaries import Curve, Judge
from dseg.evaluation.objects import ObjectCounts, count_objects
from dseg.evaluation.truth import Truth
from dseg.grid import Box
from dseg.hierarchy import Hierarchy
from dseg.pipeline.request import Request
from dseg.training.ascent import Parameters, ascend
from dseg.training.examples import Example
from dseg.tree.calibration import Calibration

log = logging.getLogger(__name__)

AS_GOOD = 0.01  # in a threshold's merit
KNOTS = 24
GUESS_EXAMPLES = 20
FULL_EXAMPLES = 12  # the pixel graph takes seconds an image, so it borrows from `reduced`
CAUTION = {"threshold": 6, "odds": 1.5}


def uncalibrated(detector: Detector | None, spectral: Spectral | None) -> Model:
    """Return a model whose heights are plain strengths. Without a detector, it takes a contour map."""
    mode = spectral.mode if spectral else "none"
    tunings = {mode: Tuning(spectral, Calibration(), 0.5)}
    return replace(GIVEN_CONTOURS, detector=detector, default_spectral=mode, tunings=tunings)


def signal_of(detector: Detector, example: Example) -> Signal:
    """Return the signal that `dseg.segment` would find in an example, all in one piece."""
    image = np.moveaxis(example.pixels, 0, 2)
    request = Request.of(image, {"intensity_range": (0, 255), "scale": 1, "axes": "yxc"})
    finder = replace(request, model=uncalibrated(detector, None)).finder(request.source, Runner())
    whole = Box.of(image.shape)
    return finder.respond(whole, whole, request.source.read(whole)).signal


def raw_hierarchy(signal: Signal, spectral: Spectral | None = None) -> Hierarchy:
    """Run the pipeline on a signal, with a spectral step of any constants and no calibration."""
    request = Request.of(None, {}, np.moveaxis(signal, 0, 2))
    return hierarchy_of(replace(request, model=uncalibrated(None, spectral)), None, False)


def distance_map(signal: Signal, mode: str, rho: float) -> NDArray[np.float32]:
    """Return how far apart the eigenvectors put the pixels at each corner."""
    cracks = find_cracks(signal, None, Box.of(signal.shape[1:]).slices)
    return corner_heights(spectral_distances(cracks, mode, rho))


def spectral_of(parameters: Parameters) -> Spectral:
    """Turn the positive numbers that the ascent moves into the constants of the reduced spectral step."""
    return Spectral("reduced", parameters["rho"], parameters["knee"], parameters["odds"] / (1 + parameters["odds"]))


def usual_threshold(maps: Sequence[NDArray], judges: Sequence[Judge]) -> float:
    """Return the height above which there are about as many boundary pixels as suits the F-measure."""
    wanted = 2 * sum(judge.true_pixels / len(judge.matcher.truths) for judge in judges)
    heights = np.concatenate([heights[heights > 0] for heights in maps])
    return float(np.quantile(heights, max(0.1, 1 - wanted / len(heights))))


def first_guess(signals: Sequence[Signal], truths: Sequence[Truth]) -> dict[str, float]:
    """Scale the spectral constants to a detector's strengths, in the proportions that suit photographs."""
    signals = signals[:GUESS_EXAMPLES]
    judges = [Judge(truth) for truth in truths[:GUESS_EXAMPLES]]
    strong = usual_threshold([raw_hierarchy(signal).ucm() for signal in signals], judges)
    rho = 0.27 * strong
    far = usual_threshold([distance_map(signal, "reduced", rho) for signal in signals], judges)
    guess = {"rho": rho, "knee": 1.4 * far, "odds": 3.5 * strong}
    maps = [raw_hierarchy(signal, spectral_of(guess)).ucm() for signal in signals]
    return guess | {"threshold": usual_threshold(maps, judges)}


def fit_reduced(signals: Sequence[Signal], truths: Sequence[Truth], rounds: int) -> Spectral:
    """Tune the constants of the spectral step on basins."""

    def ucm_of(image: int, parameters: Parameters) -> NDArray:
        return np.asarray(raw_hierarchy(signals[image], spectral_of(parameters)).ucm2())

    return spectral_of(ascend(ucm_of, truths, first_guess(signals, truths), rounds, CAUTION))


def full_like(reduced: Spectral, signals: Sequence[Signal], truths: Sequence[Truth]) -> Spectral:
    """Scale the pixel graph's distances to the basin graph's, so that one calibration serves both."""
    judges = [Judge(truth) for truth in truths[:FULL_EXAMPLES]]
    coarse, fine = (
        usual_threshold([distance_map(signal, mode, reduced.rho) for signal in signals[:FULL_EXAMPLES]], judges)
        for mode in ("reduced", "full")
    )
    return reduced._replace(mode="full", knee=reduced.knee * fine / coarse)


def drawn_shares(results: Sequence[scores.Score], truths: Sequence[Truth]) -> NDArray:
    """Return the share of people who draw the boundaries between every second threshold, made to rise."""
    recalled = np.sum([result.matches[::2, 0] for result in results], axis=0)
    detected = [result.matches[::2, 3] for result in results]
    drawable = np.array([len(truth.segmentations) for truth in truths]) @ detected
    gained = np.maximum(-np.diff(drawable), 1)
    return np.asarray(isotonic_regression(-np.diff(recalled) / gained, weights=gained).x.clip(0, 1))


def panoptic_qualities(hierarchies: Sequence[Hierarchy], truths: Sequence[Truth], thresholds: NDArray) -> NDArray:
    """Return how well the cut at each threshold matches label images, object by object."""

    def quality_at(threshold: float) -> float:
        cuts = (hierarchy.labels(threshold) for hierarchy in hierarchies)
        counts = (count_objects(cut, truth, objects=False) for cut, truth in zip(cuts, truths, strict=True))
        return ObjectCounts.pooled(counts).figures()["panoptic_quality"]

    return np.array(list(map(quality_at, thresholds.tolist())))


def calibrate(signals: Sequence[Signal], truths: Sequence[Truth], spectral: Spectral | None) -> Tuning:
    """Make a height the share of people who draw such a boundary, and choose the default threshold."""
    hierarchies = [raw_hierarchy(signal, spectral) for signal in signals]
    maps = [hierarchy.ucm2() for hierarchy in hierarchies]
    cracks = np.concatenate([part.ravel() for one in maps for part in (one[1::2, 2:-1:2], one[2:-1:2, 1::2])])
    if not cracks.any():
        raise BadInputError("the images have no edges to calibrate on")
    thresholds = np.unique(np.quantile(cracks[cracks > 0], 1 - np.geomspace(1, 0.005, 2 * KNOTS + 1)))
    results = [scores.score_ucm(one, truth, thresholds) for one, truth in zip(maps, truths, strict=True)]
    shares = drawn_shares(results, truths)
    strength = thresholds[1::2][: len(shares)]
    inside = strength < 1
    # A little of the strength itself keeps the curve rising where the shares level off.
    height = 0.95 * shares + 0.05 * strength
    calibration = Calibration((0.0, *strength[inside].tolist(), 1.0), (0.0, *height[inside].tolist(), 1.0))

    f_measure = Curve.of(np.sum([result.matches for result in results], axis=0)).f_measure
    regions = [result.regions for result in results if result.regions]
    covering = np.sum([one.covered for one in regions], axis=0) / sum(one.area for one in regions)
    merit = f_measure + covering
    if all(len(truth.segmentations) == 1 for truth in truths):  # slivers hardly move those two, but spoil a count
        merit += panoptic_qualities(hierarchies, truths, thresholds)
    # On clean labels a wide range of thresholds is as good as any, and its middle leaves new images the most room.
    good = np.flatnonzero(merit >= merit.max() - AS_GOOD)
    too_low = thresholds[good[0] - 1] if good[0] else 0.0
    threshold = round(float(calibration((too_low + thresholds[good[-1]]) / 2)), 3)
    figures = ", ".join(f"{name} {scores.summarise(results)[name]:.3f}" for name in ("ods", "cover", "pri", "vi"))
    log.info("spectral %s: %s, default threshold %.2f", spectral.mode if spectral else "none", figures, threshold)
    return Tuning(spectral, calibration, threshold)


def tunings_for(
    signals: Sequence[Signal], truths: Sequence[Truth], reduced: Spectral | None, full: Spectral | None
) -> dict[str, Tuning]:
    """Calibrate every spectral mode, given its constants."""
    tunings = {"none": calibrate(signals, truths, None), "reduced": calibrate(signals, truths, reduced)}
    return tunings | {"full": tunings["reduced"]._replace(spectral=full)}


def tune(
    detector: Detector, examples: Sequence[Example], rounds: int, reduced: Spectral | None = None
) -> dict[str, Tuning]:
    """Return the tuning of every spectral mode, fitting the constants of `reduced` unless they are given."""
    signals = [signal_of(detector, example) for example in examples]
    truths = [example.truth for example in examples]
    reduced = reduced or fit_reduced(signals, truths, rounds)
    return tunings_for(signals, truths, reduced, full_like(reduced, signals, truths))


def recalibrated(earlier: Mapping[str, Tuning], detector: Detector, examples: Sequence[Example]) -> dict[str, Tuning]:
    """Return new calibrations and thresholds, with the spectral constants of an earlier model."""
    signals = [signal_of(detector, example) for example in examples]
    truths = [example.truth for example in examples]
    return tunings_for(signals, truths, earlier["reduced"].spectral, earlier["full"].spectral)
