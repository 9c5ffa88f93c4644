"""Train DC-Seg from images to a model file."""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dseg.clusters.runner import Threads
from dseg.detectors.dcseg.detector import DcSeg
from dseg.detectors.models import describe, load_model
from dseg.errors import UsageError
from dseg.training.dcseg.refit import refitted
from dseg.training.dcseg.samples import gather_pool
from dseg.training.dcseg.trees import Growth, Tree, forest_of, grow_tree
from dseg.training.examples import Example, Lesson
from dseg.training.tuning import tune

SMOOTHING = 1.1


def grow_trees(examples: Sequence[Example], growth: Growth) -> list[Tree]:
    """Grow the trees side by side, and refit their posteriors together."""
    pool = gather_pool(examples, growth.seed)
    runner = Threads()
    trees = runner.compute([runner.task(partial(grow_tree, pool, growth, n)) for n in range(growth.trees)], "trees")
    return refitted(trees, pool, growth.seed) if growth.refit else trees


def train(lesson: Lesson) -> bytes:
    """Return a model as an .npz file: the forest's arrays, and its description as UTF-8 JSON."""
    options = lesson.options
    if options.start and not options.keep_tuning:
        raise UsageError("a forest is grown anew, so --start applies only with --keep-tuning")
    kept = load_model("dcseg", options.start).tunings if options.keep_tuning else None
    growth = Growth(options.trees, options.samples, options.leaf_size, options.seed, not options.no_refit)
    forest = forest_of(grow_trees(lesson.training, growth))
    settings: dict[str, Any] = {"stride": options.stride, "smoothing": SMOOTHING}
    tunings = kept or tune(DcSeg(forest, **settings), lesson.validation, options.rounds)
    description = describe("dcseg", "none", tunings, **settings)
    file = io.BytesIO()
    np.savez_compressed(file, description=np.frombuffer(description.encode(), np.uint8), **forest._asdict())
    return file.getvalue()
