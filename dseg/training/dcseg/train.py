"""Grow the forest with scikit-learn, and reduce it to plain arrays."""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from dseg.detectors.dcseg.features import FEATURES
from dseg.detectors.dcseg.forest import DcSeg, Forest
from dseg.errors import UsageError
from dseg.methods import describe
from dseg.regions import columns
from dseg.tasks.runner import Threads
from dseg.training import tuning
from dseg.training.dcseg.samples import BACKGROUND, Pool, gather_pool
from dseg.training.examples import Example

TREE_FEATURES = 1500  # each tree chooses among its own random few, which keeps its table in memory
SPLIT_FEATURES = 40
SMOOTHING = 1.0


class Growth(NamedTuple):
    trees: int
    samples: int  # for each prototype and tree; background gets as many as all prototypes together
    leaf_size: int
    stride: int
    seed: int


def fit_tree(pool: Pool, growth: Growth, number: int) -> tuple[Any, NDArray[np.int64]]:
    """Return a fitted tree, and the features that its columns are."""
    random = np.random.default_rng([growth.seed, number])
    patches: list[NDArray] = []
    for label in range(BACKGROUND + 1):
        count = sum(map(len, patches)) if label == BACKGROUND else growth.samples
        patches.append(random.permutation(np.flatnonzero(pool.label == label))[:count])
    rows, chosen = np.sort(np.concatenate(patches)), np.sort(random.choice(FEATURES, TREE_FEATURES, replace=False))
    # The paper stops splitting below five samples.
    limits = {"min_samples_split": max(5, 2 * growth.leaf_size), "min_samples_leaf": growth.leaf_size}
    tree = DecisionTreeClassifier(max_features=SPLIT_FEATURES, random_state=int(random.integers(2**31)), **limits)
    return tree.fit(pool.features(rows, chosen), pool.label[rows]), chosen


def plain_tree(tree: Any, chosen: NDArray, gradients: NDArray) -> Forest:
    """Keep of each leaf's posterior only what equations 5 and 6 make of it, which is linear."""
    nodes, is_split = tree.tree_, tree.tree_.children_left >= 0
    place = np.where(is_split, np.cumsum(is_split), is_split.sum() + np.cumsum(~is_split)) - 1
    outputs = np.column_stack([tree.classes_ != BACKGROUND, gradients[tree.classes_]])
    children = np.column_stack([nodes.children_left, nodes.children_right])[is_split]
    return Forest(
        place[:1].astype(np.uint32),
        chosen[nodes.feature[is_split]].astype(np.uint16),
        np.floor(nodes.threshold[is_split]).astype(np.int16),
        place[children].astype(np.uint32),
        np.rint(255 * (nodes.value[:, 0] @ outputs)[~is_split]).astype(np.uint8),
    )


def grow_tree(pool: Pool, growth: Growth, number: int) -> Forest:
    return plain_tree(*fit_tree(pool, growth, number), pool.gradients)


def joined(trees: Sequence[Forest]) -> Forest:
    parts, splits, leaves = [], 0, sum(len(tree.feature) for tree in trees)
    for tree in trees:
        own = len(tree.feature)
        moved = np.concatenate([splits + np.arange(own), leaves + np.arange(len(tree.leaves))]).astype(np.uint32)
        parts.append(tree._replace(roots=moved[tree.roots], children=moved[tree.children]))
        splits, leaves = splits + own, leaves + len(tree.leaves)
    return columns.concatenate(parts)


def grow_forest(examples: Sequence[Example], growth: Growth) -> Forest:
    pool, runner = gather_pool(examples, growth.seed), Threads()
    return joined(
        runner.compute([runner.task(partial(grow_tree, pool, growth, n)) for n in range(growth.trees)], "trees")
    )


def train_dcseg(training: Sequence[Example], validation: Sequence[Example], growth: Growth, rounds: int) -> bytes:
    """Return a model as an .npz file: the forest's arrays, and its description as UTF-8 JSON."""
    if growth.trees < growth.stride**2:
        raise UsageError(f"stride {growth.stride} needs at least {growth.stride**2} trees, one for each phase")
    forest = grow_forest(training, growth)
    tunings = tuning.tune(DcSeg(forest, growth.stride, SMOOTHING), validation, rounds)
    description, file = describe("dcseg", "none", tunings, stride=growth.stride, smoothing=SMOOTHING), io.BytesIO()
    np.savez_compressed(file, description=np.frombuffer(description.encode(), np.uint8), **forest._asdict())
    return file.getvalue()
