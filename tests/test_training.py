import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import best_overlap, disc, photograph
from scipy import ndimage
from scipy.io import savemat
from skimage.segmentation import find_boundaries

import dseg
from dseg.basins.ucm import doubled_layout, label_cracks
from dseg.detectors.gpb.cues import SHARES
from dseg.detectors.models import load_model, shipped_model
from dseg.evaluation import scores
from dseg.evaluation.boundaries import outline
from dseg.evaluation.skeleton import skeleton
from dseg.evaluation.truth import Truth
from dseg.training.ascent import ascend
from dseg.training.examples import load_sets
from dseg.training.gpb import START, weights_of
from dseg.training.net.fields import split_nuclei
from dseg.training.net.sheets import targets_of

SHAPE = 96, 96


def scene(seed, tint=1, bars=110):
    """A faint tinted disc that is labelled, under bright bars that are not."""
    random = np.random.default_rng(seed)
    inside = disc(SHAPE, *random.uniform(35, 60, 2), 25)
    image = random.normal(90, 2, (*SHAPE, 3)) + tint * inside[..., None] * np.array([22, -10, 0])
    image += bars * ((np.indices(SHAPE)[seed % 2] + random.integers(40)) // 20 % 2)[..., None]
    return image.astype(np.uint8), inside


def write_scenes(folder, **style):
    for name in ("images", "truth"):
        (folder / name).mkdir()
    for seed in range(10):
        image, inside = scene(seed, **style)
        tifffile.imwrite(folder / "images" / f"{seed}.tif", image)
        Image.fromarray(inside).save(folder / "truth" / f"{seed}.png")
    return "--images", folder / "images", "--truth", folder / "truth"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"))


def f_measure(style=None, **options):
    found = []
    for seed in range(20, 24):
        image, inside = scene(seed, **style or {})
        found.append(
            scores.score_contours(
                dseg.segment(image, **options).ucm(), Truth([inside.astype(np.int32)]), scores.even_thresholds()
            )
        )
    return scores.summarise(found)["ods"]


def test_ascent_finds_the_cue_that_people_draw():
    true, false = (disc(SHAPE, 48, 48, radius).astype(np.int32) for radius in (15, 35))

    def ucm_of(image, parameters):
        return doubled_layout(parameters["true"] * label_cracks(true) + parameters["false"] * label_cracks(false))

    found = ascend(ucm_of, [Truth([true])] * 20, {"true": 0.45, "false": 0.55, "threshold": 0.5}, 25, {"threshold": 6})
    assert found["true"] > 1.3 * found["threshold"] > 1.6 * found["false"]


def test_gpb_learns_a_users_cues(cli, tmp_path):
    """The ascent is local, and ten small images move it little: it lifts the disc's cue, and keeps the bars'."""
    style = {"tint": 1.5, "bars": 50}
    model = tmp_path / "model.json"
    cli("train", "gpb", *write_scenes(tmp_path, **style), "--rounds", 50, "-o", model)
    weights = json.loads(model.read_text())["detector"]["colour"]
    assert weights["a 5"] > 1.1 * weights_of(START | dict.fromkeys(SHARES, 1))["a 5"]
    assert f_measure(style, model=model) > f_measure(style, method="gpb") + 0.01


def test_canny_is_calibrated_to_the_share_of_people_who_draw_a_boundary(cli, refused, tmp_path):
    """Of four people, one more draws each disc for each step in its contrast."""
    shape = 150, 150
    discs = [disc(shape, y, x, 22) for y in (40, 110) for x in (40, 110)]
    truth = [np.sum([number * discs[number - 1] for number in range(4 - person, 5)], axis=0) for person in range(4)]
    people = [{"Segmentation": labels, "Boundaries": skeleton(outline(labels))} for labels in truth]

    def picture(seed):
        clean = 60 + np.tensordot([20, 45, 90, 180], discs, 1)
        return np.repeat(np.random.default_rng(seed).normal(clean, 2)[..., None], 3, 2).clip(0, 255).astype(np.uint8)

    (tmp_path / "images").mkdir()
    for seed in range(3):
        tifffile.imwrite(tmp_path / "images" / f"{seed}.tif", picture(seed))
        savemat(tmp_path / f"{seed}.mat", {"groundTruth": np.array(people, object)})
    model = tmp_path / "model.json"
    command = "train", "canny", "--images", tmp_path / "images", "--truth", tmp_path, "--rounds", 1, "-o", model
    cli(*command)
    ucm = dseg.segment(picture(9), model=model).ucm()
    heights = [ucm[ndimage.binary_dilation(one, iterations=3)].max() for one in discs]
    np.testing.assert_allclose(heights, 0.95 * np.array([0.25, 0.5, 0.75, 1]), atol=0.12)
    assert np.median(ucm[ucm > 0]) < 0.05
    assert "--overwrite" in refused(1, *command)
    with pytest.raises(ValueError, match="for canny, not for gpb"):
        dseg.segment(picture(0), "gpb", model=model)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("net --trees 3", "trees does not apply to the method net"),
        ("canny --background", "background does not apply"),
        ("net --weights 1 2", "one weight for each of the 1 sets"),
        ("net --weights 0", "greater than 0"),
        ("net --background --void 0", "not both"),
        ("net --keep-tuning --start imagenet", "needs a model"),
        ("dcseg --trees 0", "trees: should be greater than or equal to 1"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(refused, arguments, cause):
    assert cause in refused(2, "train", *arguments.split(), "--images", "none", "-o", "none")


def test_cellposes_names_and_16_bit_images_are_read(tmp_path):
    inside = disc(SHAPE, 40, 50, 20)
    for folder, image in (("a", "0"), ("b", "0_img")):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / f"{image}.tif", (3000 + 900 * inside).astype(np.uint16))
        tifffile.imwrite(tmp_path / folder / "0_flows.tif", np.zeros(SHAPE, np.float32))
        Image.fromarray((700 * inside).astype(np.uint16)).save(tmp_path / folder / "0_masks.png")
    sets = load_sets([tmp_path / "a", tmp_path / "b"], None, background=True)
    assert [len(examples) for examples in sets] == [1, 1]
    for ((pixels, truth),) in sets:
        np.testing.assert_array_equal(truth.foreground, inside)
        np.testing.assert_array_equal(pixels[0] > 127, inside)
    (tmp_path / "a" / "0_masks.png").unlink()
    with pytest.raises(dseg.DsegError, match=r"0\.tif: has no ground truth"):
        load_sets([tmp_path / "a"], None)


def test_objects_a_pixel_apart_share_one_boundary_that_counts_more():
    labels = np.zeros((40, 60), np.int32)
    labels[10:30, 10:30] = 1
    labels[10:30, 31:50] = 2
    targets = targets_of(Truth([labels], foreground=labels > 0))
    assert np.flatnonzero(targets.distance[20] == 0).tolist() in ([9, 10, 29, 30, 49, 50], [9, 10, 30, 31, 49, 50])
    assert targets.weight[20, 30] > targets.weight[20, 10] > 0


def test_joined_nuclei_are_cut_at_their_neck():
    left, right, alone = (disc((60, 120), 30, x, 14) for x in (25, 48, 95))
    labels, _ = split_nuclei(left | right | alone)
    assert labels.max() == 3
    assert min(best_overlap(labels, nucleus) for nucleus in (left, right, alone)) > 0.9


@pytest.mark.usefixtures("one_torch_thread")
def test_sets_are_drawn_by_weight_and_targets_stay_on_their_edges(monkeypatch):
    from dseg.training.net import crops

    monkeypatch.setattr(crops, "CROP", 64)
    inside = disc(SHAPE, 48, 48, 16)
    sheet = targets_of(Truth([inside.astype(np.int32)], foreground=inside)).sheet(200 * inside[None].astype(np.uint8))
    plain = {"recolour": lambda bands, random: bands, "zooms": (0.7, 1, 1.8)}
    sets = [crops.TrainingSet([sheet], 3, **plain), crops.TrainingSet([0 * sheet], 1, **plain)]
    images, targets, _ = (part.numpy() for part in crops.batch_of(sets, 12, np.random.default_rng(0)))
    assert images.any(axis=(1, 2, 3)).sum() == 9
    for image, (boundary, foreground) in zip(images[:9], targets, strict=False):
        assert np.mean((image[0] > 100) == (foreground > 0.5)) > 0.995
        edge = find_boundaries(image[0] > 100)
        assert boundary[edge].mean() > 0.8
        far = ~ndimage.binary_dilation(edge, iterations=3)
        assert (boundary * far)[2:-2, 2:-2].max() < 0.1  # an edge just outside the crop reaches into its rim


@pytest.mark.usefixtures("one_torch_thread")
def test_fine_tuning_learns_new_boundaries_and_a_background(cli, folders, tmp_path, monkeypatch):
    monkeypatch.setattr("dseg.training.net.crops.CROP", 96)
    monkeypatch.setattr("dseg.training.net.fine_tuning.SHAPE_SCENES", 4)
    model = tmp_path / "model.onnx"
    cli("train", "net", *folders, "--background", "--steps", 150, "-o", model)
    assert list(tmp_path.iterdir()) == [model]
    assert b".py" not in model.read_bytes()[:100_000]
    image, inside = scene(30)
    assert best_overlap(dseg.segment(image, model=model).labels(), inside) > 0.8
    assert f_measure(model=model) > f_measure() + 0.1
    _, foreground = load_model("net", model).detector.with_foreground(np.moveaxis(image, 2, 0))
    assert np.mean((foreground > 0.5) == inside) > 0.95


@pytest.mark.usefixtures("one_torch_thread")
def test_the_shipped_weights_load_back_and_a_narrower_layer_keeps_its_outputs():
    import torch

    from dseg.training.net import model, onnx_files

    detector = shipped_model("net").detector
    pixels = np.moveaxis(photograph(96, 128), 2, 0)
    network = model.ContourNetwork()
    onnx_files.load_weights(network, detector.model)
    expected = detector.quarters(pixels)[:4]
    found = network(torch.tensor(pixels[None], dtype=torch.float32)).sigmoid()[0, :4].detach().numpy()
    assert np.abs(found - expected).mean() < 0.2 * expected.std()

    narrow = model.convolution(3, 4, 3)
    wide = model.convolution(5, 6, 3)
    model.load_widened(wide, narrow.weight, narrow.bias)
    features = torch.rand(1, 5, 8, 8)
    torch.testing.assert_close(wide(features)[:, :4], narrow(features[:, :3]))


@pytest.mark.usefixtures("one_torch_thread")
def test_resumed_training_equals_an_unbroken_one(tmp_path, monkeypatch):
    import torch

    from dseg.training.net import crops, fit, onnx_files
    from dseg.training.net.model import ContourNetwork

    monkeypatch.setattr(crops, "CROP", 64)
    monkeypatch.setattr(fit, "CHECKPOINT_STEPS", 2)
    image, inside = scene(0)
    sets = [crops.TrainingSet([targets_of(Truth([inside.astype(np.int32)])).sheet(np.moveaxis(image, 2, 0))])]

    def trained(checkpoint, origin="test", batches=99):
        budget = list(range(batches))
        monkeypatch.setattr(fit, "batch_of", lambda *arguments: (budget.pop(), crops.batch_of(*arguments))[1])
        torch.manual_seed(0)
        network = ContourNetwork()
        onnx_files.load_weights(network, shipped_model("net").detector.model)
        fit.fit(network, sets, fit.Recipe(6, origin, threads=2), tmp_path / checkpoint)
        return network.state_dict()

    with pytest.raises(IndexError):
        trained("broken", batches=10)
    torch.testing.assert_close(trained("broken", batches=4), trained("unbroken"), rtol=0, atol=0)
    with pytest.raises(dseg.DsegError, match="other data or settings"):
        trained("broken", "other")


def test_dcseg_learns_a_users_boundaries(cli, folders, tmp_path):
    command = "train", "dcseg", *folders, "--samples", 20, "--rounds", 1, "-o", tmp_path / "model.npz"
    cli(*command, "--trees", 8)
    assert f_measure(model=tmp_path / "model.npz") > f_measure(method="dcseg") + 0.1
