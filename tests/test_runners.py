"""Where work runs, and in how much memory."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.local
import numpy as np
import pytest
import tifffile
from distributed import Client
from scenes import assert_same_result, photograph, save_photographs

import dseg
from dseg.clusters import schedulers
from dseg.clusters.cluster_runner import remedy_for
from dseg.clusters.local import WORKER_ENVIRONMENT, WORKER_SETTINGS, worker_variables
from dseg.clusters.runner import Threads, choose_runner, whole_job
from dseg.pipeline import plan
from dseg.pipeline.request import Request
from dseg.store.records import StoredRecords
from dseg.support import memory


@pytest.fixture
def threads_used(monkeypatch):
    """The names of this process's threads that read or write a stored record."""
    names = set()
    place = StoredRecords.place
    monkeypatch.setattr(
        StoredRecords, "place", lambda *given: names.add(threading.current_thread().name) or place(*given)
    )
    return names


def segment_cut_and_batch(folder):
    image = photograph(150, 200)
    stored = dseg.segment(image, "canny", tile=128, out=folder / "out.zarr")
    stored.export(folder / "labels.tif")
    np.testing.assert_array_equal(tifffile.imread(folder / "labels.tif"), dseg.segment(image, "canny").labels())
    save_photographs(folder / "images", 2)
    assert dseg.batch(folder / "images", folder / "results", method="canny").status.tolist() == ["done"] * 2


def test_the_synchronous_scheduler_stays_in_this_thread(tmp_path, threads_used):
    with dask.config.set(scheduler="synchronous"):
        segment_cut_and_batch(tmp_path)
    assert threads_used == {"MainThread"}


def test_an_executor_as_the_scheduler(tmp_path, threads_used):
    with ThreadPoolExecutor(1, "theirs") as pool, dask.config.set(scheduler=pool):
        segment_cut_and_batch(tmp_path)
    assert threads_used == {"theirs_0"}


def test_a_function_as_the_scheduler(tmp_path):
    graphs = []
    with dask.config.set(scheduler=lambda graph, keys, **_: graphs.append(1) or dask.local.get_sync(graph, keys)):
        segment_cut_and_batch(tmp_path)
    assert len(graphs) >= 4


def test_processes_as_the_scheduler(tmp_path, threads_used):
    with dask.config.set(scheduler="processes", num_workers=1):
        segment_cut_and_batch(tmp_path)
    schedulers.process_pool(1).shutdown()
    schedulers.process_pool.cache_clear()
    assert not threads_used


def test_the_setting_decides_beside_a_client(tmp_path, threads_used):
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    image = photograph(150, 200)
    with Client(host="127.0.0.1", protocol="tcp", **options) as client:
        runner = choose_runner()
        assert runner.client is client
        kept = runner.keep([runner.task(lambda: 7)])
        assert runner.compute(kept) == runner.compute(kept) == [7]
        with dask.config.set(scheduler="threads"):
            local = dseg.segment(image, "canny", tile=128, out=tmp_path / "local.zarr")
        assert not any("Dask" in name for name in threads_used)
        with Client(client.scheduler.address, set_as_default=False) as other, dask.config.set(scheduler=other):
            assert choose_runner().client is other
            assert_same_result(dseg.segment(image, "canny", tile=128, out=tmp_path / "out.zarr"), local)
        assert any("Dask" in name for name in threads_used)
    with dask.config.set(scheduler="mpi"), pytest.raises(ValueError, match="not 'mpi'"):
        dseg.segment(image, "canny", tile=128)


def test_ctrl_c_waits_for_a_safe_point_and_starts_no_more_tasks():
    started, noticed = [], threading.Event()

    def task():
        started.append(1)
        handler = signal.getsignal(signal.SIGINT)
        handler(signal.SIGINT, None)  # Python's own would raise here, as it might inside any lock
        noticed.set()

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with dask.config.set(num_workers=1), pytest.raises(KeyboardInterrupt):
            Threads().compute([Threads().task(task) for _ in range(5)])
        assert (started, noticed.is_set(), signal.getsignal(signal.SIGINT)) == ([1], True, signal.default_int_handler)
    finally:
        signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": "900000000"}),
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": "900000000"}),
        ("1:cpu:/\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "900000000"}),
        ("4:memory:/docker/not-mounted", {"memory/memory.limit_in_bytes": "900000000"}),
    ],
)
def test_a_control_group_limits_the_plan(tmp_path, monkeypatch, own, files):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    with dask.config.set(num_workers=64):
        planned, runner = Request.of(np.broadcast_to(np.uint8(0), (9000, 9000)), {"method": "gpb"}).plan()
    assert 450e6 < runner.threads * planned.task_memory < 900e6


@pytest.mark.parametrize(
    ("shape", "options", "tile"),
    [
        ((20000, 20000, 3), {}, 3072),
        ((8000, 8000, 3), {}, 2048),  # too few wide tiles to share out
        ((20000, 20000, 9), {"method": "net"}, 2048),  # they would take too much memory
        ((20000, 20000, 3), {"method": "canny"}, 2048),  # its halo is narrow
    ],
)
def test_a_wide_halo_gets_a_wide_tile_where_that_is_cheap(shape, options, tile):
    with dask.config.set(num_workers=2):
        planned, _ = Request.of(np.broadcast_to(np.uint8(0), shape), options).plan()
    assert planned.grid.tile == tile


def test_fewer_threads_run_where_not_all_have_room(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "500")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    request = Request.of(np.broadcast_to(np.uint8(0), (9000, 9000)), {"method": "gpb", "tile": 2048})
    with dask.config.set(num_workers=8):
        planned, runner = request.plan()
    request.check(planned, runner, None)
    assert runner.threads * planned.task_memory < 4000 * 2**20 < (runner.threads + 2) * planned.task_memory


MEASURED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_RSS, (700_000_000, resource.RLIM_INFINITY))
import dseg
from dseg.pipeline.request import Request
from scenes import photograph

import numpy as np
image = np.tile(photograph(), (4, 3, 1))
rows = []
for method in sys.argv[1:]:
    planned, runner = Request.of(image, {"method": method}).plan()
    dseg.segment(image, method)
    peak = next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmHWM"))
    rows.append((runner.threads * planned.task_memory, peak))
print(json.dumps(rows))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
def test_the_plan_bounds_the_real_peak():
    methods = "canny", "variance", "net"  # by their peaks, since a process has only one
    for method in methods:  # compiling takes memory of its own
        dseg.segment(photograph(150, 200), method, tile=128)
    printed = subprocess.check_output([sys.executable, "-c", MEASURED, *methods], cwd=os.path.dirname(__file__))
    for planned, peak in json.loads(printed):
        assert 0.5 * planned < peak < planned < 700e6


def test_a_merge_that_would_kill_its_worker_is_refused_with_the_right_advice():
    whole_job(700e6, plan.check_merge, 100_000)
    with pytest.raises(dseg.DsegError, match=r"2,600,000 open arcs .* more memory, since a smaller tile cannot help"):
        whole_job(700e6, plan.check_merge, 2_600_000)
    assert "cannot help" in remedy_for("join-groups-0f")
    assert "--window" in remedy_for("solve-group-0f")
    assert "--tile" in remedy_for("merge-group-0f")


def test_other_machines_workers_get_the_local_settings():
    config = dask.config.merge(dask.config.defaults[-1], dask.config.collect_env(worker_variables()))
    for key, value in WORKER_SETTINGS.items():
        assert dask.config.get(key, config=config) == value
    assert dask.config.get("distributed.nanny.pre-spawn-environ", config=config).items() >= WORKER_ENVIRONMENT.items()
