"""Mosaics of photographs through the command line. Each run is SIDE[,OPTION=VALUE...][,blank][,cut][,exports]."""

import argparse
import shutil
from functools import partial
from pathlib import Path

from common import folder_bytes, mosaic, seconds, watch

import dseg

EXPORTS = (
    "labels.tif",
    "labels.ome.zarr",
    "table.parquet",
    "table.csv",
    "polygons.gpkg",
    "polygons.geojson",
    "overlay.jpg",
)


def report(name, side, measured):
    sizes = " | ".join(f"{measured[part] / 1e9:.2f}" if measured[part] else "" for part in ("client", "worker", "disk"))
    print(f"| {name} | {measured['seconds']:.1f} | {1e6 * measured['seconds'] / side**2:.3f} | {sizes} |", flush=True)


def run(folder, name):
    side, *flags = name.split(",")
    side, blank = int(side), 0.7 * ("blank" in flags)
    options = [f"--{flag}" for flag in flags if "=" in flag]
    cluster = [option for option in options if option.startswith(("--workers", "--memory"))]
    source, work = mosaic(folder / f"mosaic-{side}-{blank}.zarr", side, blank), folder / "work"
    shutil.rmtree(work, ignore_errors=True)
    measured = watch("segment", source, "-o", work / "out.zarr", *options, folder=work)
    report(name, side, measured | {"disk": max(measured["disk"], folder_bytes(work))})
    for export in EXPORTS if "exports" in flags else EXPORTS[: "cut" in flags]:
        count = ["--regions", side**2 // 1000] if "exports" in flags else []
        measured = watch("cut", work / "out.zarr", "-o", work / export, *count, *cluster)
        report(f"{export} {' '.join(map(str, count))}", side, measured)
        if export.endswith(("tif", "parquet", "gpkg")) and count:
            again = partial(dseg.open(work / "out.zarr").export, work / export, regions=count[1], overwrite=True)
            report("the same from Python", side, dict.fromkeys(measured, 0) | {"seconds": seconds(again, repeats=2)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the mosaics, which are kept, and the results")
    parser.add_argument("runs", nargs="+")
    options = parser.parse_args()
    print("| Run | Seconds | Per megapixel | Client, GB | Worker, GB | Disk, GB |\n|---|---|---|---|---|---|")
    for name in options.runs:
        run(options.folder, name)
