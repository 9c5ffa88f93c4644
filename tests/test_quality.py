"""What the shipped models must find. Floors on real data are within .02 of the measured figure."""

import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scenes import best_overlap, disc, noise_map, photograph
from scipy import ndimage, spatial
from skimage import morphology, segmentation

import dseg
from dseg.detectors.models import shipped_model, shipped_path
from dseg.detectors.net import DRAINING_STEPS, FAINT, FULL_DOUBT, RIPPLE, RIPPLE_SHARE, without_shallow_pits
from dseg.evaluation import scores
from dseg.evaluation.objects import ObjectCounts, count_objects
from dseg.evaluation.truth import Truth
from dseg.evaluation.truth_files import read_truth
from dseg.files.locations import Location


@pytest.mark.parametrize(
    ("method", "least_ods", "least_covering"),
    [("net", 0.815, 0.685), ("dcseg", 0.725, 0.605), ("gpb", 0.7, 0.595), ("canny", 0.595, 0.46)],
)
def test_shipped_models_find_what_people_draw(data, method, least_ods, least_covering):
    bsds = data / "BSDS500" / "data"
    found = []
    for image in sorted((bsds / "images" / "val").glob("*.jpg"))[:8]:
        truth = read_truth(Location.of(bsds / "groundTruth" / "val" / f"{image.stem}.mat"))
        found.append(scores.score_ucm(dseg.segment(image, method).ucm2(), truth, scores.even_thresholds(19)))
    figures = scores.summarise(found)
    assert figures["ods"] > least_ods
    assert figures["cover"] > least_covering


@pytest.mark.parametrize(
    ("name", "images", "objects", "measure", "least"),
    [
        ("dsb2018_fluo", 8, True, "object_f1", 0.915),
        ("dsb2018_histo", 8, True, "object_f1", 0.78),
        ("monuseg", 1, True, "object_f1", 0.54),
        ("emps", 4, True, "object_f1", 0.91),
        ("vnc", 1, False, "object_f1", 0.86),
        ("naip_fields", 2, False, "object_cover", 0.875),
    ],
)
def test_the_network_finds_each_fields_objects(data, name, images, objects, measure, least):
    folder = data / "labelled" / name / "val"
    counts = []
    for image in sorted((folder / "images").iterdir())[:images]:
        truth = read_truth(Location.of(folder / "labels" / f"{image.stem}.png"), background=True)
        counts.append(count_objects(dseg.segment(image).labels(objects=objects), truth, objects))
    assert ObjectCounts.pooled(counts).figures()[measure] > least


def with_noise(image, deviation):
    return np.random.default_rng(0).normal(image, deviation).clip(0, None)


@pytest.mark.parametrize("width", [8, 30, 100])
def test_dim_nuclei_of_any_size_are_counted_under_uneven_light(width):
    shape = 3 * width + 40, 5 * width + 40
    centres = [(0.8, 0.8), (0.8, 2.5), (0.8, 3.45), (2.3, 1.6), (2.3, 4.2)]  # in widths; two of them touch
    nuclei = [disc(shape, 20 + y * width, 20 + x * width, width / 2) for y, x in centres]
    glow = ndimage.gaussian_filter(np.any(nuclei, axis=0) * (0.7 + 0.6 * noise_map(shape, 0, 1.5)), 0.8)
    image = with_noise(400 + (15 + 90 * glow) * np.linspace(0.6, 1.2, shape[1]), 5).astype(np.uint16)
    labels = dseg.segment(image).labels(objects=True)
    assert labels.max() == len(nuclei)
    assert min(best_overlap(labels, nucleus) for nucleus in nuclei) > 0.7


@pytest.mark.parametrize(("inside", "wall"), [(30, 200), (200, 50)])
@pytest.mark.parametrize("thickness", [2, 8])
def test_walls_are_single_boundaries_without_slivers(inside, wall, thickness):
    seeds = 50 * (np.indices((5, 5)).reshape(2, -1).T + np.random.default_rng(0).uniform(0.2, 0.8, (25, 2)))
    cells = spatial.KDTree(seeds).query(np.indices((250, 250)).transpose(1, 2, 0))[1].astype(np.int32)
    walls = ndimage.distance_transform_edt(~segmentation.find_boundaries(cells)) < thickness / 2
    image = with_noise(ndimage.gaussian_filter(np.where(walls, wall, inside), 1), 8).astype(np.uint8)
    labels = dseg.segment(image).labels()
    assert count_objects(labels, Truth([cells]), objects=True).figures()["object_f1"] == 1


@pytest.mark.parametrize("width", [3, 5])
@pytest.mark.parametrize("angle", [0, 0.5])
@pytest.mark.parametrize("colour", [(200, 195, 180), (25, 50, 25)])
def test_a_thin_strip_stays_whole(width, angle, colour):
    ys, xs = np.indices((200, 200)) - 100
    across = xs * np.cos(angle) + ys * np.sin(angle)
    strip = np.abs(across) < width / 2
    image = with_noise(np.where(strip[..., None], colour, (100, 130, 80)), 4).astype(np.uint8)
    labels = dseg.segment(image).labels()
    assert labels.max() == 3
    assert best_overlap(labels, strip) > 0.55


def test_pits_are_filled_as_by_a_reconstruction_of_bounded_reach():
    chance = noise_map((9, 9), 0, 0.6).astype(np.float32)
    raised = np.minimum(chance + np.maximum(0.5 * (chance - FAINT), RIPPLE_SHARE * chance + RIPPLE), 1)
    expected = morphology.reconstruction(raised, chance, "erosion", morphology.diamond(1))
    assert (expected != chance).any()
    for foreground, depths in ((1, (0.5, 2)), (0.5, (0.1, 0.4)), (1 - FULL_DOUBT / 2, (0.2, 0.6))):
        found = without_shallow_pits(chance, np.full_like(chance, foreground), *depths)
        np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(
        without_shallow_pits(FAINT * chance, chance, 0.5, 0), FAINT * chance, RIPPLE_SHARE, 2 * RIPPLE
    )
    row = np.full((1, 30), 0.4, np.float32)
    row[0, 0] = 0
    assert np.count_nonzero(without_shallow_pits(row, row, 0.5, 0) < 0.5) == DRAINING_STEPS + 1


def test_the_networks_weights_cannot_overflow_without_vnni():
    """Such a CPU adds two products of a byte and a weight in 16 bits."""
    onnx = pytest.importorskip("onnx", reason="the train extra is not installed")
    arrays = map(onnx.numpy_helper.to_array, onnx.load(shipped_path("net")).graph.initializer)
    largest = max(np.abs(array.astype(int)).max() for array in arrays if array.dtype == np.int8)
    assert 0 < 2 * 255 * largest < 2**15


ON_ANOTHER_CPU = """
import sys, numpy, onnxruntime
from numpy._core._multiarray_umath import __cpu_features__ as features
assert features["AVX2"] and not features["AVX512F"]
numpy.save("found.npy", onnxruntime.InferenceSession(sys.argv[1]).run(None, {"image": numpy.load("image.npy")})[0])
"""


def test_the_network_gives_the_same_on_a_cpu_without_vnni(tmp_path):
    if not shutil.which("qemu-x86_64") or platform.machine() != "x86_64":
        pytest.skip("emulating an older CPU needs qemu-user, on x86")
    pixels = np.moveaxis(photograph(160, 288)[64:, 160:], 2, 0)
    np.save(tmp_path / "image.npy", pixels[None].astype(np.float32))
    command = "qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", ON_ANOTHER_CPU, shipped_path("net")
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = shipped_model("net").detector.quarters(pixels)
    assert expected[:4].max() > 0.5
    np.testing.assert_allclose(np.load(tmp_path / "found.npy")[0], expected, atol=1e-5)
