import json
import subprocess
import sys

import dask
import numpy as np
import pytest
import tifffile
import zarr
from distributed import Client
from PIL import Image
from scenes import assert_same_result, disc, painted, photograph

import dseg


@pytest.fixture
def image(tmp_path):
    Image.fromarray(photograph()).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def test_the_main_job_on_worker_processes(image, tmp_path):
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "dseg", *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout

    run("segment", "a.png", "-o", "out.zarr", "--method", "gpb", "--tile", 128, "--workers", 2)
    run("cut", "out.zarr", "--regions", 20, "-o", "labels.tif")
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "labels.tif"), dseg.segment(image, "gpb").labels(regions=20)
    )
    assert "method: gpb\n" in run("info", "out.zarr")


def test_a_scheduler_by_address(cli, scheduler, image, tmp_path):
    cli("segment", image, "-o", tmp_path / "out.zarr", "--tile", 128, "--scheduler", scheduler)
    with Client(scheduler) as client:
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 12
    assert_same_result(dseg.open(tmp_path / "out.zarr"), dseg.segment(image))


def test_a_users_contours(cli, refused, image, tmp_path):
    ring = disc((300, 400), 150, 200, 80) ^ disc((300, 400), 150, 200, 77)
    Image.fromarray(painted(ring, 204, 0)).save(tmp_path / "ring.png")
    np.save(tmp_path / "ring.npy", np.dstack(8 * [0.8 * ring]))
    for name in ("ring.png", "ring.npy"):
        cli("segment", image, "--contours", tmp_path / name, "-o", tmp_path / "out.zarr", "--overwrite")
        facts = json.loads(cli("info", tmp_path / "out.zarr", "--json"))
        assert (facts["regions"], facts["basins"], facts["islands"], facts["bands"]) == (2, 2, 1, [0, 1, 2])
        assert dseg.open(tmp_path / "out.zarr").ucm().max().compute() == np.float32(0.8)
    Image.fromarray(ring[1:]).save(tmp_path / "short.png")
    assert "299 x 400" in refused(1, "segment", image, "--contours", tmp_path / "short.png", "-o", tmp_path / "b.zarr")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--method sobel", "'sobel'"),
        ("--spectral half", "'half'"),
        ("--tile 0", "tile"),
        ("--tile big", "--tile"),
        ("--window 10", "window"),
        ("--workers 0", "workers"),
        ("--workers 1 --memory-limit lots", "lots"),
        ("--workers 2 --scheduler x", "--scheduler"),
        ("--bands 0,3", "bands 0 to 2"),
        ("--level 1", "level"),
        ("--plane 1", "plane"),
        ("--axes yx", "--axes"),
        ("--range 9 1", "range"),
        ("--colour red", "--colour"),
    ],
)
def test_a_wrong_parameter_gets_one_line_and_leaves_no_output(refused, image, tmp_path, options, cause):
    assert cause in refused(2, "segment", image, "-o", tmp_path / "out.zarr", *options.split())
    assert not (tmp_path / "out.zarr").exists()


def test_wrong_cuts_and_results(cli, refused, image, tmp_path):
    out = tmp_path / "out.zarr"
    assert "no such result" in refused(1, "info", out)
    assert "not a dseg result" in refused(1, "cut", image, "-o", tmp_path / "b.tif")
    assert "not a model" in refused(1, "segment", image, "-o", out, "--model", image)
    cli("segment", image, "-o", out)
    assert "extension" in refused(2, "cut", out, "-o", tmp_path / "b.bmp")
    assert "not both" in refused(2, "cut", out, "-o", tmp_path / "b.tif", "--threshold", 0.1, "--regions", 3)
    assert "from 0 to 1" in refused(2, "cut", out, "-o", tmp_path / "b.tif", "--threshold", 30)
    assert "one cut" in refused(2, "cut", out, "-o", tmp_path / "b.png", "--regions", 3, 4)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.png", "out.zarr"]


def test_a_dry_run_plans_ten_gigapixels_without_reading_any(cli, tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "vast.zarr", shape=(100_000, 100_000), chunks=(1024, 1024), dtype="u1")
    monkeypatch.setattr(zarr.Array, "__getitem__", pytest.fail)
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1e12}))
    printed = cli("segment", tmp_path / "vast.zarr", "-o", tmp_path / "out.zarr", "--tile", 2048, "--dry-run")
    plan = dict(line.split(": ") for line in printed.splitlines())
    assert list(plan) == [
        "image",
        "tiles",
        "tasks",
        "memory per worker thread",
        "memory of the last merge",
        "disk, with scratch",
    ]
    assert int(plan["tasks"].replace(",", "")) < 1500 < int(plan["tiles"].split()[0].replace(",", ""))
    assert not (tmp_path / "out.zarr").exists()


@pytest.mark.parametrize(("side", "threads", "tiles"), [(2000, 1, 1), (2000, 4, 4), (1000, 4, 1), (8192, 4, 16)])
def test_tiles_shrink_only_for_threads_that_would_be_idle(cli, tmp_path, monkeypatch, side, threads, tiles):
    zarr.create_array(tmp_path / "a.zarr", shape=(side, side), dtype="u1")
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 64e9, "available": 64e9}))
    with dask.config.set(num_workers=threads):
        assert f"tiles: {tiles} (" in cli("segment", tmp_path / "a.zarr", "--dry-run")


def test_a_job_that_cannot_fit_is_refused_with_what_to_change(refused, tmp_path, monkeypatch):
    vast = zarr.create_array(tmp_path / "vast.zarr", shape=(500_000, 500_000), chunks=(1024, 1024), dtype="u1")
    command = "segment", tmp_path / "vast.zarr", "-o", tmp_path / "out.zarr"
    assert "use --tile" in refused(1, *command, "--tile", 100_000)
    with pytest.raises(dseg.DsegError, match=r"out=|more memory"):
        dseg.segment(vast)
    zarr.create_array(tmp_path / "large.zarr", shape=(30_000, 30_000), chunks=(1024, 1024), dtype="u1")
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1e8}))
    assert "of disk" in refused(1, "segment", tmp_path / "large.zarr", "-o", tmp_path / "out.zarr")


def test_help_loads_no_heavy_library():
    script = "import sys, dseg.cli.main as m; m.make_parser(); print({'numpy', 'numba', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_one_tile_needs_no_scheduler():
    script = "import sys, dseg, numpy; dseg.segment(numpy.eye(700)).labels(); print('dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
