import re

import numpy as np
import pytest
import skimage.filters
from PIL import Image
from scenes import assert_same_result, photograph
from scipy import ndimage
from unet import write_unet

import dseg

IMAGE = photograph(200, 260)


def sobel(pixels):
    return skimage.filters.sobel(pixels.mean(axis=2) / 255)


def wide(pixels):
    """It looks 9 pixels to each side, and saturates on strong texture."""
    grey = pixels.mean(axis=2)
    return np.clip((ndimage.maximum_filter(grey, 19) - ndimage.minimum_filter(grey, 19)) / 60, 0, 1)


def run_whole(path, pixels):
    import onnxruntime

    feed = {"pixels": np.moveaxis(pixels, 2, 0)[None].astype("f4") / np.float32(255)}
    return np.moveaxis(onnxruntime.InferenceSession(path).run(None, feed)[0][0], 0, 2)


def halo_asked_for(*arguments, **options):
    with pytest.raises(ValueError, match="seems to need halo") as refusal:
        dseg.segment(IMAGE, *arguments, **options)
    return int(re.search(r"need halo (\d+)", str(refusal.value))[1])


@pytest.mark.parametrize("tile", [32, 96, 160])
def test_own_detectors_give_the_whole_images_result_in_any_tiles(tile, tmp_path):
    found = dseg.segment(IMAGE, dseg.Detector(sobel, halo=1), tile=tile)
    assert found.count(regions=500) == 500
    assert_same_result(found, dseg.from_contours(sobel(IMAGE), image=IMAGE))
    model = write_unet(tmp_path / "theirs.onnx")
    whole = dseg.from_contours(run_whole(model, IMAGE), image=IMAGE)
    assert_same_result(dseg.segment(IMAGE, model=model, halo=8, tile=tile), whole)


def test_own_detectors_on_two_workers_and_at_scales(client, tmp_path):
    closure = dseg.Detector(lambda pixels: skimage.filters.sobel(pixels[..., 1]), halo=1, name="green")
    own = [{"method": closure, "scale": [1, 2]}, {"model": write_unet(tmp_path / "theirs.onnx"), "halo": 8}]
    for index, options in enumerate(own):
        tiled = dseg.segment(IMAGE, tile=96, out=tmp_path / f"{index}.zarr", **options)
        assert_same_result(tiled, dseg.segment(IMAGE, **options))


def test_too_small_a_halo_is_refused_with_the_one_needed(tmp_path):
    assert halo_asked_for(dseg.Detector(sobel, halo=0)) == 1
    assert halo_asked_for(dseg.Detector(wide, halo=8)) == halo_asked_for(wide) == 9
    assert halo_asked_for(dseg.Detector(lambda p: ndimage.uniform_filter(p[..., 0] / 255, 121), halo=4)) == 60
    model = write_unet(tmp_path / "theirs.onnx")
    needed = halo_asked_for(model=model, halo=1)
    assert needed == halo_asked_for(model=model)
    assert_same_result(*(dseg.segment(IMAGE, model=model, halo=needed, tile=tile) for tile in (64, None)))


def test_a_detector_that_normalises_each_tile_is_refused_but_rounding_is_not():
    for stretched in (lambda p: sobel(p) / sobel(p).max(), lambda p: np.abs(p - p.mean()).max(axis=2) / 255):
        with pytest.raises(ValueError, match="seams with any halo"):
            dseg.segment(IMAGE, dseg.Detector(stretched, halo=16))
    jittery = dseg.Detector(lambda p: sobel(p) + np.random.default_rng().uniform(0, 2e-6, p.shape[:2]), halo=1)
    assert dseg.segment(IMAGE, jittery).count(regions=30) == 30


def test_what_a_function_is_given():
    seen = {}
    counts = (1000 + 10 * np.dstack([IMAGE, IMAGE[..., :2]]).astype(int)).astype("u2")
    for values in ("bytes", "unit", "raw"):

        def remember(pixels, values=values):
            seen[values] = pixels
            return np.zeros(pixels.shape[:2])

        dseg.segment(counts, dseg.Detector(remember, halo=0, values=values))
    np.testing.assert_array_equal(seen["raw"], counts)
    assert (seen["bytes"].dtype, seen["bytes"].shape) == (np.uint8, counts.shape)
    np.testing.assert_allclose(seen["unit"] * 255, seen["bytes"], atol=1e-3)


def test_a_run_is_resumed_by_the_same_detector_and_by_no_other(tmp_path):
    def detector(gain, tiles, most=np.inf):
        def counting(pixels):
            tiles.extend([1] * bool(np.all(pixels[..., 2] == 7)))  # a tile of the image, not the trial
            if len(tiles) > most:
                raise OSError("the power failed")
            return gain * sobel(pixels)

        return dseg.Detector(counting, halo=1, name="unet-v2")

    image = IMAGE.copy()
    image[..., 2] = 7
    options = {"tile": 64, "out": tmp_path / "out.zarr", "intensity_range": (0, 255)}
    with pytest.raises(OSError, match="power"):
        dseg.segment(image, detector(1, [], most=12), **options)
    resumed = dseg.segment(image, detector(1, tiles := []), **options)
    assert 0 < len(tiles) <= 20 - 10
    assert_same_result(resumed, dseg.from_contours(sobel(image), image=image))
    with pytest.raises(dseg.DsegError, match="--overwrite"):
        dseg.segment(image, detector(0.5, []), **options)


def test_models_of_fixed_size_several_channels_or_their_own_halo(tmp_path):
    free = write_unet(tmp_path / "free.onnx", channels=2, halo=6)
    with pytest.raises(ValueError, match="2 channels; name the boundaries' with --channel"):
        dseg.segment(IMAGE, model=free)
    expected = run_whole(free, IMAGE)[..., 1]
    np.testing.assert_allclose(dseg.contours(IMAGE, model=free, channel=1)[..., 0], expected, atol=1e-6)

    fixed = {"model": write_unet(tmp_path / "fixed.onnx", channels=2, size=(96, 112)), "halo": 6, "channel": 1}
    np.testing.assert_allclose(dseg.contours(IMAGE, **fixed)[6:-6, 6:-6, 0], expected[6:-6, 6:-6], atol=1e-6)
    assert_same_result(dseg.segment(IMAGE, tile=64, **fixed), dseg.segment(IMAGE, **fixed))
    assert dseg.segment(IMAGE[..., 0], model=free, channel=0).shape == IMAGE.shape[:2]


def test_what_cannot_work_is_named(refused, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    command = "segment", tmp_path / "a.png", "-o", tmp_path / "out.zarr", "--halo", 8
    assert "with a sigmoid" in refused(1, *command, "--model", write_unet(tmp_path / "a.onnx", sigmoid=False))
    assert "takes 4 bands, not 3" in refused(1, *command, "--model", write_unet(tmp_path / "b.onnx", bands=4))
    assert "halo does not apply" in refused(2, *command)
    assert "cannot be imported" in refused(2, *command, "--method", "absent:edges")
    assert not (tmp_path / "out.zarr").exists()
    with pytest.raises(ValueError, match=r"gave shape \(126, 128\)"):
        dseg.segment(IMAGE, dseg.Detector(lambda pixels: sobel(pixels)[2:], halo=1))
    with pytest.raises(ValueError, match=r"fails on a trial image.*ZeroDivisionError"):
        dseg.segment(IMAGE, dseg.Detector(lambda pixels: 1 // 0, halo=1))


@pytest.mark.parametrize("method", ['name = "test_custom_detectors:sobel"', 'model = "theirs.onnx"'])
def test_own_detectors_in_a_job_file(method, tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    model = write_unet(tmp_path / "theirs.onnx")
    (tmp_path / "job.toml").write_text(f'inputs = "a.png"\noutput = "out"\n[method]\n{method}\nhalo = 8\n')
    manifest = dseg.batch(tmp_path / "job.toml")
    strength = sobel(IMAGE) if "sobel" in method else run_whole(model, IMAGE)
    assert_same_result(dseg.open(manifest.output[0]), dseg.from_contours(strength, image=IMAGE))
    assert dseg.batch(tmp_path / "job.toml").status.tolist() == ["skipped"]
