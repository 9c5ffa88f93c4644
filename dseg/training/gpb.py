"""Learn gPb's cue weights and spectral constants against the F-measure."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from dseg.detectors.colour import lab
from dseg.detectors.detection import band_groups
from dseg.detectors.detector import Pixels, Signal
from dseg.detectors.gpb.cues import CUES, LocalCues, all_gradients, combine
from dseg.detectors.gpb.textons import find_centres
from dseg.evaluation.boundaries import Judge
from dseg.methods import describe
from dseg.regions.cracks import Cracks
from dseg.regions.ucm import corner_heights
from dseg.training import tuning
from dseg.training.ascent import Parameters, ascend
from dseg.training.examples import Example

log = logging.getLogger(__name__)

GREY_CUES = [cue for cue in CUES if cue.startswith(("brightness", "texture"))]
# A start from coarse trials on validation images; the ascent is local.
START = dict(zip(CUES, (0.12, 0.07, 0.09, 0.04, 0.07, 0.05, 0.06, 0.04, 0.1, 0.05, 0.05, 0.26), strict=True))


class Cues:
    """One image's gradients, held as 8-bit square roots so that hundreds fit in memory."""

    def __init__(self, pixels: Pixels) -> None:
        self.shape = pixels.shape[1:]
        gradients = all_gradients(pixels, find_centres([lab(pixels)[0]]))
        self.packed = [(cue, r, np.rint(255 * np.sqrt(np.minimum(g, 1))).astype(np.uint8)) for cue, r, g in gradients]

    def signal(self, weights: Parameters) -> Signal:
        scaled = {cue: weight / 255**2 if cue in CUES else weight for cue, weight in weights.items()}
        gradients = ((cue, r, np.square(g, dtype=np.float32)) for cue, r, g in self.packed)
        return combine(gradients, scaled)[:, : self.shape[0], : self.shape[1]]

    def cracks(self, parameters: Parameters) -> Cracks:
        return tuning.signal_cracks(self.signal(weights_of(parameters)))


def weights_of(parameters: Parameters) -> dict[str, float]:
    """Scale the cue weights to add up to 1, and keep the surround's share below 1."""
    total = sum(parameters[cue] for cue in CUES)
    return {cue: parameters[cue] / total for cue in CUES} | {
        "surround": parameters["surround"] / (1 + parameters["surround"])
    }


def grey_weights(cues: Sequence[Cues], colour: Parameters) -> dict[str, float]:
    """Scale the brightness and texture cues so that, alone, they are as strong as all cues together."""
    parts = [{cue: colour[cue] * cue.startswith(kind) for cue in CUES} for kind in ("brightness", "texture")]
    samples = [
        [one.signal({**weights, "surround": colour["surround"]})[:, ::7, ::7].ravel() for weights in (*parts, colour)]
        for one in cues[:40]
    ]
    brightness, texture, target = np.concatenate(samples, axis=1).astype(np.float64)
    gains = dict(zip(("brightness", "texture"), nnls(np.stack([brightness, texture], axis=1), target)[0], strict=True))
    return {cue: float(colour[cue] * gains[cue.split()[0]]) for cue in GREY_CUES} | {"surround": colour["surround"]}


def train_gpb(training: Sequence[Example], validation: Sequence[Example], rounds: int) -> str:
    """Return a model's JSON: weights from `training`, calibration and thresholds from `validation`."""
    log.info("computing the cues of %d images", len(training))
    cues, judges = [Cues(band_groups(example.pixels)[0]) for example in training], [Judge(e.truth) for e in training]

    def heights_of(image: int, parameters: Parameters) -> NDArray:
        return corner_heights(tuning.merged_heights(cues[image].cracks(parameters), tuning.spectral_of(parameters)))

    start = START | {"surround": 2.0}
    start |= tuning.first_guess([one.cracks(start) for one in cues[:20]], judges)
    found = ascend(heights_of, judges, start, rounds, tuning.CAUTION | {"surround": 1.5, "rho": 1.5, "knee": 1.5})
    colour = weights_of(found)
    grey = grey_weights(cues, colour)
    tunings = tuning.tune(LocalCues(colour, grey), validation, rounds, tuning.spectral_of(found))
    return describe("gpb", "reduced", tunings, colour=colour, grey=grey)
