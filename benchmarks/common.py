"""What the benchmarks share: the data, the yardstick, and a watch on a command's memory."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import zarr
from PIL import Image
from skimage.segmentation import felzenszwalb


def data():
    if not os.environ.get("DSEG_DATA"):
        sys.exit("set DSEG_DATA to the folder that holds BSDS500")
    return Path(os.environ["DSEG_DATA"])


def bsds_images(split):
    return sorted((data() / "BSDS500" / "data" / "images" / split).glob("*.jpg"))


def bsds_truth(image):
    return image.parents[2] / "groundTruth" / image.parent.name / f"{image.stem}.mat"


def read(path):
    return np.asarray(Image.open(path).convert("RGB"))


def yardstick(image):
    return felzenszwalb(image, scale=300, sigma=0.8, min_size=100)


def seconds(function, *arguments, repeats=3):
    """Return the least wall time of a few calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def mosaic(path, side, blank=0.0):
    """Write a square Zarr mosaic of BSDS photographs. A white margin takes the `blank` share of it."""
    if path.exists():
        return path
    pictures = [read(file) for split in ("train", "val", "test") for file in bsds_images(split)]
    pictures = [
        (picture if picture.shape[0] < picture.shape[1] else np.rot90(picture))[:320, :480] for picture in pictures
    ]
    draft, random = path.with_suffix(".draft"), np.random.default_rng(0)
    array = zarr.create_array(
        draft,
        shape=(side, side, 3),
        chunks=(512, 512, 3),
        dtype="u1",
        compressors=zarr.codecs.BloscCodec(cname="lz4"),
        overwrite=True,
    )
    for top in range(0, side, 2560):
        choices = random.integers(len(pictures), size=(8, side // 480 + 1))
        strip = np.vstack([np.hstack([pictures[index] for index in row]) for row in choices])[: side - top, :side]
        for y, row in enumerate(strip if blank else (), top):
            half = np.sqrt(max((1 - blank) * side**2 / np.pi - (y - side / 2) ** 2, 0))
            row[: int(side / 2 - half)] = row[int(side / 2 + half) :] = 255
        array[top : top + 2560] = strip
    return draft.rename(path)


def folder_bytes(path):
    total = 0
    for root, _, names in os.walk(path):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.stat(os.path.join(root, name)).st_size
    return total


def watch(*arguments, folder=None):
    """Run a dseg command; return its seconds and the peak bytes of the client, of any worker, and of `folder`."""
    start, peaks = time.perf_counter(), {"client": 0, "worker": 0, "disk": 0}
    with subprocess.Popen(
        [sys.executable, "-m", "dseg", *map(str, arguments), "--quiet"], stdout=subprocess.DEVNULL
    ) as command:
        client, polls = psutil.Process(command.pid), 0
        while command.poll() is None:
            if polls % (2 if polls < 250 else 25) == 0:
                for role, process in [("client", client), *(("worker", child) for child in children(client))]:
                    peaks[role] = max(peaks[role], high_water(process.pid))
            if folder and polls % 750 == 0:
                peaks["disk"] = max(peaks["disk"], folder_bytes(folder))
            polls += 1
            time.sleep(0.02)
    if command.returncode:
        sys.exit(command.returncode)
    return {"seconds": time.perf_counter() - start} | peaks


def children(process):
    try:
        return process.children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def high_water(pid):
    """Return the most memory that a Linux process has had resident."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)
