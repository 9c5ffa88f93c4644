"""Gradient ascent on the boundary F-measure, through the whole pipeline.

Watershed, merging and matching have no derivative, so each image is run with the parameters
nudged one random way and then the opposite way; the changes in F, over many images, give the gradient.
"""

import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dseg.evaluation.boundaries import Curve, Judge

log = logging.getLogger(__name__)

Parameters = Mapping[str, float]
NUDGE = 0.35
STEP = 0.06
BATCH = 20
# F is averaged over these multiples of the threshold, which evens out its noise.
LADDER = (0.88, 1.0, 1.14)


def ladder_counts(judge: Judge, heights: NDArray, threshold: float) -> NDArray[np.int64]:
    return np.sum([judge.counts(heights > threshold * rung) for rung in LADDER], axis=0)


def ascend(
    heights_of: Callable[[int, Parameters], NDArray],
    judges: Sequence[Judge],
    start: Parameters,
    rounds: int,
    caution: Parameters,
) -> dict[str, float]:
    """Tune positive parameters, `threshold` among them, in `rounds` passes over the images.

    `heights_of(image, parameters)` gives a UCM. `caution` divides the steps of sensitive parameters.
    """
    names, random = list(start), np.random.default_rng(0)
    scale = np.array([1 / caution.get(name, 1) for name in names])
    position = np.log(list(start.values()))
    momentum, power, pooled, path = np.zeros(len(names)), 0.0, np.zeros(4), []
    order = np.concatenate([random.permutation(len(judges)) for _ in range(rounds)])
    batches = np.array_split(order, max(1, len(order) // BATCH))
    for step, batch in enumerate(batches, 1):
        nudges = random.choice([-1.0, 1.0], (len(batch), len(names)))
        counts = np.empty((len(batch), 2, 4))
        for row, image in enumerate(batch):
            for side, sign in enumerate((1, -1)):
                trial = dict(zip(names, np.exp(position + sign * NUDGE * scale * nudges[row]).tolist(), strict=True))
                counts[row, side] = ladder_counts(judges[image], heights_of(image, trial), trial["threshold"])
        # F pools all images, so an image's worth is what it adds to the counts of the others.
        pooled = 0.9 * pooled + counts.sum(axis=(0, 1))
        worth = Curve.of(pooled * 10 * BATCH / pooled[1] * counts[..., 1].mean() + counts).f_measure
        gradient = (worth[:, 0] - worth[:, 1]) @ nudges
        momentum, power = 0.7 * momentum + 0.3 * gradient, 0.9 * power + 0.1 * np.square(gradient).mean()
        position = position + STEP * scale * momentum / (np.sqrt(power / (1 - 0.9**step)) + 1e-30)
        path.append(position)
        if step % 10 == 0:
            log.info("step %d of %d, F %.4f", step, len(batches), Curve.of(pooled).f_measure)
    return dict(zip(names, np.exp(np.mean(path[len(path) // 2 :], axis=0)).tolist(), strict=True))
