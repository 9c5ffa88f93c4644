import os
from pathlib import Path

import pytest
from distributed import Client
from hypothesis import settings
from scenes import save_photographs

from dseg.cli.main import main
from dseg.clusters.local import local_cluster

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has installed everything, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("DSEG_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("DSEG_DATA"):
        pytest.skip("DSEG_DATA does not name the folder with BSDS500, bench and samples")
    return Path(os.environ["DSEG_DATA"]).resolve()


@pytest.fixture(scope="session")
def samples(data):
    return data / "samples"


@pytest.fixture
def images(tmp_path):
    save_photographs(tmp_path / "images", 4)
    return tmp_path / "images"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def scheduler():
    """The address of a real cluster of two worker processes."""
    with local_cluster(2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def client(scheduler):
    with Client(scheduler) as client:
        yield client


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed, and return what it printed."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == 0, printed.err
        return printed.out

    return run


@pytest.fixture
def refused(capsys):
    """Run a command that must fail with one line, and return that line."""

    def run(code, *arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == code
        (line,) = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("compiling")]
        return line

    return run


@pytest.fixture
def one_torch_thread():
    """PyTorch's threads spin while they wait for each other, which is very slow on a busy machine."""
    pytest.importorskip("torch", reason="the train extra is not installed").set_num_threads(1)
