import numpy as np
import pytest
from scenes import disc, photograph
from scipy import ndimage
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import dseg
from dseg.detectors.dcseg import features
from dseg.detectors.dcseg.detector import DcSeg
from dseg.detectors.dcseg.forest import LEAF
from dseg.detectors.models import shipped_path
from dseg.evaluation.truth import Truth
from dseg.training.dcseg import prototypes, refit, samples, trees
from dseg.training.examples import Example

PIXELS = np.ascontiguousarray(np.moveaxis(photograph(120, 150), 2, 0))


def test_there_are_the_papers_17654_features():
    places = features.feature_places()
    assert len(places) == len(np.unique(places, axis=0)) == features.FEATURES == 17_654
    assert (places[..., 1:].min(), places[..., 1:].max()) == (0, 30)


def test_channels_follow_the_gradient():
    planes = features.channel_planes(np.repeat(255 * (np.arange(60) >= 30), 50).reshape(1, 60, 50).astype(np.uint8))
    magnitude, level, falling, upright, rising = planes[3:8, 15 + 30, 40]
    assert magnitude == level > 80
    assert falling == upright == rising == 0
    assert not planes[3:8, 15 + 10].any()
    assert not planes[-1].any()


@pytest.fixture(scope="module")
def pool():
    labels = ndimage.label(ndimage.gaussian_filter(PIXELS[0], 2) > 120)[0].astype(np.int32)
    return samples.gather_pool([Example(PIXELS, Truth([labels]))], 0)


@pytest.fixture(scope="module")
def fitted(pool):
    return [trees.fit_tree(pool, trees.Growth(3, 20, 2, 0), number) for number in range(3)]


@pytest.mark.parametrize("stride", [1, 2])
def test_the_compiled_forest_agrees_with_the_trained_one(pool, fitted, stride):
    plain = trees.forest_of([trees.plain_tree(tree, chosen, pool.gradients) for tree, chosen in fitted]).checked()
    pixels = np.arange(PIXELS[0].size).reshape(PIXELS[0].shape)[::stride, ::stride].ravel()
    patches, posterior = samples.Patches(0 * pixels, pixels, 0 * pixels), 0
    for tree, chosen in fitted:
        assert tree.get_n_leaves() > 100
        posterior += tree.predict_proba(pool.features(patches, chosen)) / 3
    expected = np.column_stack([1 - posterior[:, -1], posterior @ pool.gradients[tree.classes_]])
    found = DcSeg(plain, stride, 1).means(PIXELS).reshape(9, -1).T
    np.testing.assert_allclose(found, expected, atol=0.5 / 127 + 1e-6)


def test_refitting_comes_near_the_ridge_regression(pool, fitted):
    grown = [trees.plain_tree(tree, chosen, pool.gradients) for tree, chosen in fitted]
    leaves, truth = refit.sample_leaves(grown, pool, 0)
    best = make_pipeline(OneHotEncoder(), Ridge(fit_intercept=False)).fit(np.transpose(leaves), truth)

    def error(some):
        return np.square(
            np.mean([tree.leaves[own, 1:] for tree, own in zip(some, leaves, strict=True)], 0) - truth
        ).mean()

    least = np.square(best.predict(np.transpose(leaves)) - truth).mean()
    assert error(refit.refitted(grown, pool, 0)) < 1.05 * least < 0.7 * error(grown)


def test_descriptors_forgive_a_shift_but_not_a_turn():
    line, centre = np.zeros((61, 61), bool), np.array([30])
    line[30] = True
    own, shifted, turned = (prototypes.describe_patches(b, centre, centre) for b in (line, np.roll(line, 1, 0), line.T))
    assert np.linalg.norm(own - shifted) < 0.3 * np.linalg.norm(own - turned)


def test_the_signal_is_oriented():
    signal = dseg.contours(200 * disc((150, 150), 75, 75, 50).astype(np.uint8), "dcseg")
    assert [signal[y, x].argmax() for y, x in ((25, 75), (39, 39), (75, 25), (39, 110))] == [0, 2, 4, 6]


def test_the_shipped_forest_is_small_plain_arrays():
    assert shipped_path("dcseg").stat().st_size < 15_000_000
    assert all(array.dtype.kind in "uif" for array in np.load(shipped_path("dcseg"), allow_pickle=False).values())


@pytest.mark.parametrize("feature", [[LEAF, 0, LEAF], [0, 0, LEAF], [20_000, LEAF, LEAF]])
def test_a_forest_that_loops_or_points_outside_itself_is_refused(feature):
    def tree(feature):
        leaves = np.ones((feature.count(LEAF), 9), np.float32)
        return trees.forest_of([trees.Tree(np.array(feature, np.uint16), np.zeros(3, np.int16), leaves)])

    tree([0, LEAF, LEAF]).checked()
    with pytest.raises(ValueError, match="malformed"):
        tree(feature).checked()
