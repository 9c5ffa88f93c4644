import json

import dask.array
import numpy as np
import pandas as pd
import pytest
import rasterio.warp
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import contour_maps, noise_map
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

import dseg


def random_marks(shape, seed, count):
    random, marks = np.random.default_rng(seed), np.zeros(shape, np.int64)
    marks.flat[random.integers(marks.size, size=count)] = random.integers(1, 5, count)
    return marks


@given(contour_maps(), st.integers(0, 1000), st.sampled_from([0, 1, 2, 6, 40, 900]))
def test_each_basin_takes_a_nearest_class_by_brute_force_whatever_the_tiling(strength, seed, count):
    whole, marks = dseg.from_contours(strength), random_marks(strength.shape[:2], seed, count)
    found, basins = whole.propagate(marks), whole.labels(regions=10**9)
    np.testing.assert_array_equal(dseg.from_contours(strength, tile=32).propagate(marks), found)
    np.testing.assert_array_equal(found[marks > 0], marks[marks > 0])
    assert not found[(basins == 0) & (marks == 0)].any()

    votes = np.zeros((basins.max() + 1, 5), int)
    np.add.at(votes, (basins[marks > 0], marks[marks > 0]), 1)
    own = votes[1:].argmax(axis=1)
    distance = squareform(cophenet(whole.linkage())) if len(own) > 1 else np.zeros((len(own),) * 2)
    distance = np.where(own > 0, distance, 2)
    nearest = (distance == distance.min(axis=1, initial=2)[:, None]) & (distance < 2)
    allowed = np.stack([~nearest.any(axis=1), *(nearest[:, own == value].any(axis=1) for value in range(1, 5))], axis=1)
    allowed[own > 0] = np.eye(5, dtype=bool)[own[own > 0]]
    free = (basins > 0) & (marks == 0)
    assert allowed[basins[free] - 1, found[free]].all()


def test_a_tie_goes_across_the_recorded_arc():
    # The third basin is as far from the first as from the second, but touches only the second.
    walls = dseg.from_contours(np.array([[0, 0.2, 0, 0, 0.9, 0, 0]]))
    assert walls.propagate([[1, 0, 0, 2, 0, 0, 0]])[0, -1] == 2
    assert walls.propagate([[2, 0, 0, 1, 0, 0, 0]])[0, -1] == 1


def test_two_classes_in_one_basin():
    flat = dseg.from_contours(np.zeros((1, 6)))
    assert flat.propagate([[5, 5, 3, 0, 0, 0]]).tolist() == [[5, 5, 3, 5, 5, 5]]
    assert flat.propagate([[5, 0, 3, 0, 0, 0]]).tolist() == [[5, 3, 3, 3, 3, 3]]


SHAPE = 90, 120


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("scribbles") / "out.zarr"
    dseg.from_contours(noise_map(SHAPE), tile=32, out=path)
    return path


def feature(kind, coordinates, value):
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": {"class": value}}


def collection(*features):
    return {"type": "FeatureCollection", "features": list(features)}


def test_label_images_as_painters_save_them(stored, tmp_path):
    hierarchy, marks = dseg.open(stored), random_marks(SHAPE, 0, 12).astype(np.uint8)
    expected = np.asarray(hierarchy.propagate(marks))
    palette = Image.fromarray(marks)
    palette.putpalette([255, 255, 255, 255, 0, 0, 0, 255, 0, 0, 0, 255, 9, 9, 9])
    palette.save(tmp_path / "palette.png")
    Image.fromarray(marks).convert("RGB").save(tmp_path / "grey.png")
    Image.fromarray(np.dstack([np.where(marks, marks, 255), 255 * (marks > 0)]).astype(np.uint8)).save(
        tmp_path / "layer.png"
    )
    tifffile.imwrite(tmp_path / "float.tif", np.where(marks, marks, np.nan).astype(np.float32))
    for scribbles in (*tmp_path.iterdir(), dask.array.from_array(marks, 40)):
        np.testing.assert_array_equal(hierarchy.propagate(scribbles), expected)
    red = np.asarray(hierarchy.propagate(np.dstack([255 * (marks == 1), 0 * marks, 255 * (marks > 1)])))
    np.testing.assert_array_equal(red, np.where(expected == 1, 0xFF0000, 0xFF))


def test_geojson_marks_the_pixels_that_it_covers(cli, scheduler, stored, tmp_path):
    marks = np.zeros(SHAPE, int)
    marks[10, 20], marks[40, :61], marks[60:70, 80:100] = 1, 2, 3
    marks[63:66, 85:88] = 0
    marks[np.arange(70, 81), np.arange(10, 21)] = 4
    rings = [[[80, 60], [100, 60], [100, 70], [80, 70], [80, 60]], [[85, 63], [88, 63], [88, 66], [85, 66], [85, 63]]]
    shapes = [
        feature("Point", [20.9, 10.1, 0], 1),
        feature("LineString", [[-1e12, 40.5], [60.5, 40.5]], "2"),
        feature("Polygon", rings, 3.0),
        feature("MultiLineString", [[[10.5, 70.5], [20.5, 80.5]]], 4),
    ]
    (tmp_path / "marks.geojson").write_text(json.dumps(collection(*shapes)), encoding="utf-8-sig")
    for name in ("a.tif", "a.png", "a.csv", "a.gpkg", "a.zarr"):
        cli(
            "cut",
            stored,
            "-o",
            tmp_path / name,
            "--scribbles",
            tmp_path / "marks.geojson",
            *["--scheduler", scheduler] * (name == "a.tif"),
        )
    expected = np.asarray(dseg.open(stored).propagate(marks))
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), expected)
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), expected)
    areas = pd.read_csv(tmp_path / "a.csv").groupby("class").area.sum()
    np.testing.assert_allclose(areas, np.bincount(expected.ravel())[1:], atol=30)


def test_qupaths_named_classes_are_numbered_in_order(stored):
    shapes = [feature("Point", place, None) for place in ([5, 5], [100, 80])]
    for shape, name in zip(shapes, ("Tumor", "Stroma"), strict=True):
        shape["properties"] = {"objectType": "annotation", "classification": {"name": name}}
    found = np.asarray(dseg.open(stored).propagate(collection(*shapes)))
    assert (found[5, 5], found[80, 100]) == (2, 1)


@pytest.mark.parametrize("name", ["rgbn.tif", "cog_gcps.tif"])
def test_points_on_a_map(samples, name):
    hierarchy = dseg.segment(samples / "geo" / name, "canny", box=(100, 150, 200, 300))
    with rasterio.open(samples / "geo" / name) as scene:
        crs = scene.crs or scene.gcps[1]
        x, y = rasterio.transform.xy(scene.gcps[0] or scene.transform, [130, 130], [190, 191])
    named = {"crs": {"type": "name", "properties": {"name": crs.to_string()}}}
    for (xs, ys), head in (((x, y), named), (rasterio.warp.transform(crs, "EPSG:4326", x, y), {})):
        shapes = [feature("Point", point, value) for value, point in enumerate(zip(xs, ys, strict=True), 1)]
        found = hierarchy.propagate(collection(*shapes) | head)
        assert found[30, 40:42].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("scribbles", "said"),
    [
        (np.ones((5, 5), int), "shape is"),
        (np.full(SHAPE, -1), "classes run from 1"),
        (np.full(SHAPE, 0.5), "whole numbers"),
        ("marks.jpg", "JPEG changes"),
        (collection(feature("Point", [1, 1], None)), 'feature 1 needs a "class"'),
        (collection(feature("Point", [1, 1], "a"), feature("Point", [2, 2], 1)), "or all names"),
        (collection(feature("Point", [500_000, 1], 1)), "no shape touches the image"),
        (collection(feature("Point", "here", 1)), "cannot be read"),
    ],
)
def test_bad_scribbles_are_refused(stored, scribbles, said):
    with pytest.raises(dseg.DsegError, match=said):
        dseg.open(stored).propagate(scribbles)
