"""An export is whole or absent, replaces nothing that is not its own, and ignores no option."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import tifffile
import zarr
from scenes import noise_map

import dseg
from dseg.exports import formats, registry
from dseg.options.exports import ExportOptions
from dseg.queries.cuts import Cuts

MAP = {"crs": "EPSG:32618", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4.1e6)}


def save_map(path, shape=(60, 80), **place):
    with rasterio.open(path, "w", width=shape[1], height=shape[0], count=1, dtype="float32", **(place or MAP)) as file:
        file.write(noise_map(shape, sigma=3), 1)
    return path


@pytest.fixture(scope="module")
def on_map(tmp_path_factory):
    folder = tmp_path_factory.mktemp("on_map")
    scene = save_map(folder / "in.tif", (530, 140))
    dseg.from_contours(scene, image=scene, tile=256, out=folder / "out.zarr")
    return folder / "out.zarr"


def test_a_full_disk_never_replaces_a_good_file_with_a_bad_one(on_map, tmp_path):
    # In a namespace of its own, the mount needs no privilege and ends with the process.
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("no small tmpfs can be mounted here")
    # GDAL is the library that says nothing of a full disk, so its formats get the most tries.
    names = [f"a{format.suffixes[0]}" for format in registry.FORMATS]
    steps = [f"{name}={9 if name in ('a.tif', 'a.gpkg', 'a.shp', 'a.fgb') else 1}" for name in names if name != "a.mat"]
    script = [sys.executable, Path(__file__).with_name("full_disk.py"), on_map, tmp_path, *steps]
    run = subprocess.run([*mounted, *script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for name, outcomes in json.loads(run.stdout).items():
        assert set(outcomes) == {"kept", "whole"}, name


@pytest.mark.parametrize("format", registry.FORMATS, ids=lambda format: format.suffixes[0])
def test_each_verifier_notices_any_part_that_is_cut_short(on_map, tmp_path, format):
    what, content = next(iter(format.contents.items()))
    path = tmp_path / f"a{format.suffixes[0]}"
    options = ExportOptions.of({} if what == "ucm" else {"regions": 50})
    written = registry.loaded(content.writer)(Cuts.of(dseg.open(on_map)._result, options), path, options)
    assert formats.is_whole(format, path, written)
    last_chunks = [path / "0/c/0/0/0", path / "labels/regions/1/c/0/0", path / "labels/zarr.json"]
    for part in last_chunks if path.is_dir() else [file for file in tmp_path.iterdir() if file.suffix != ".xml"]:
        whole = part.read_bytes()
        for size in (0, len(whole) // 2, len(whole) - 5):
            part.write_bytes(whole[:size])
            assert not formats.is_whole(format, path, written), (part.name, size)
        part.write_bytes(whole)


def test_the_help_comes_from_the_table_without_numpy():
    code = "import sys, dseg.cli.main as m\ntry: m.main(['cut', '--help'])\nfinally: assert 'numpy' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(f"  {format.suffixes[0]} " in printed for format in registry.FORMATS)


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("a.csv", {"image": "b.tif"}, "image does not apply"),
        ("a.tif", {"simplify": 1}, "simplify does not apply"),
        ("a.parquet", {"crs": "EPSG:4326"}, "crs does not apply"),
        ("a.png", {"features": "shape"}, "features does not apply"),
        ("a.mat", {"min_size": 4}, "every cut at once"),
        ("a.npy", {"scribbles": [[1]]}, "scribbles does not apply"),
        ("a.png", {"regions": [2, 3]}, "holds one cut"),
        ("a.png", {"what": "classes"}, "only scribbles or a classifier"),
        ("a.tif", {"class_column": "kind"}, "only to scribbles"),
        ("a.gpkg", {"simplify": "-1"}, "above 0"),
        ("a.gpkg", {"crs": "EPSG:nothing"}, "names no coordinate"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(on_map, tmp_path, name, options, said):
    with pytest.raises(dseg.DsegError, match=said):
        dseg.open(on_map).export(tmp_path / name, **options)
    assert not any(tmp_path.iterdir())


def test_every_option_is_taken_by_some_format():
    taken = {name for format in registry.FORMATS for content in format.contents.values() for name in content.options}
    assert taken >= ExportOptions.model_fields.keys() - {"what"}


def test_only_dsegs_own_untouched_ome_zarr_is_replaced(on_map, tmp_path):
    hierarchy = dseg.open(on_map)
    zarr.create_group(tmp_path / "training.zarr").create_array("labels", data=np.ones((4, 4)))
    for name in ("old.zarr", "added.zarr", "painted.zarr", "theirs.zarr"):
        hierarchy.export(tmp_path / name, regions=3)
    zarr.open_group(tmp_path / "added.zarr").create_group("tables")
    zarr.open_group(tmp_path / "painted.zarr/labels").create_group("by_hand")
    for name, channel in (("old.zarr", "band 0"), ("theirs.zarr", "DAPI")):
        group = zarr.open_group(tmp_path / name)
        group.attrs.put({"ome": group.attrs["ome"] | {"omero": {"channels": [{"label": channel}]}}})
    for name in ("training.zarr", "added.zarr", "painted.zarr", "theirs.zarr"):
        with pytest.raises(dseg.DsegError, match="never replaced"):
            hierarchy.export(tmp_path / name, overwrite=True)
    hierarchy.export(tmp_path / "old.zarr", regions=7, overwrite=True)
    assert zarr.open_array(tmp_path / "old.zarr/labels/regions/0")[:].max() == 7


def test_an_input_is_never_replaced_after_its_folder_was_renamed(tmp_path):
    (tmp_path / "before").mkdir()
    mask = tmp_path / "before" / "mask.tif"
    tifffile.imwrite(mask, np.ones((60, 80), np.uint8))
    dseg.from_contours(save_map(tmp_path / "before" / "a.tif"), mask=mask, out=tmp_path / "before" / "a.zarr")
    folder = (tmp_path / "before").rename(tmp_path / "after")
    tifffile.imwrite(folder / "marks.tif", np.eye(60, 80, dtype=np.uint8))
    # A hard link is a second name for one file, as PHOTO.TIF is on a disk that ignores case.
    (folder / "A.TIF").hardlink_to(folder / "a.tif")
    for name in ("a.tif", "A.TIF", "mask.tif", "marks.tif"):
        with pytest.raises(dseg.DsegError, match="touch the input"):
            dseg.open(folder / "a.zarr").export(folder / name, scribbles=folder / "marks.tif", overwrite=True)


def test_sidecars_come_and_go_with_their_file(on_map, tmp_path):
    (tmp_path / "b.dbf").write_text("mine")
    with pytest.raises(dseg.DsegError, match=r"b\.dbf: exists"):
        dseg.open(on_map).export(tmp_path / "b.shp")
    dseg.open(on_map).export(tmp_path / "a.shp")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.cpg", "a.dbf", "a.prj", "a.shp", "a.shx", "b.dbf"]
    (tmp_path / "a.qix").write_text("an index of the old polygons")
    dseg.from_contours(noise_map((20, 20))).export(tmp_path / "a.shp", overwrite=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.cpg", "a.dbf", "a.shp", "a.shx", "b.dbf"]


@pytest.mark.parametrize("name", ["a!b.gpkg", "A.B.SHP", "a.fgb", "A.NPY", "A.TIF", "a [1].PNG"])
def test_odd_names(on_map, tmp_path, name):
    dseg.open(on_map).export(tmp_path / "wow!;#?" / name, regions=5)
    assert (tmp_path / "wow!;#?" / name).stat().st_size
    assert [folder.name for folder in tmp_path.iterdir()] == ["wow!;#?"]
    if name.endswith("gpkg"):
        assert pyogrio.read_info((tmp_path / "wow!;#?" / name).read_bytes())["features"] == 5


def test_geojson_from_a_local_crs_is_refused_in_one_line(refused, tmp_path):
    crs = rasterio.crs.CRS.from_wkt('LOCAL_CS["site grid",UNIT["metre",1]]')
    dseg.from_contours(save_map(tmp_path / "a.tif", crs=crs, transform=MAP["transform"]), out=tmp_path / "a.zarr")
    assert "write a .gpkg" in refused(1, "cut", tmp_path / "a.zarr", "-o", tmp_path / "a.geojson")
    dseg.open(tmp_path / "a.zarr").export(tmp_path / "a.gpkg")
