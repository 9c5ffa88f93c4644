"""Find an image's hierarchy of regions, and store it."""

import argparse
import logging
import time
from typing import Any

from dseg.cli import cluster
from dseg.errors import UsageError

log = logging.getLogger("dseg")


def number_list(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def scale_list(text: str) -> list[float]:
    return [float(scale) for scale in text.split(",")]


def plane(text: str) -> int | dict[str, int]:
    if "=" not in text:
        return int(text)
    return {axis.strip(): int(index) for axis, index in (part.split("=") for part in text.split(","))}


def window(text: str) -> int | str:
    return text if text == "whole" else int(text)


def add_method_arguments(parser: argparse.ArgumentParser) -> Any:
    """Add the options of methods and readers, and return the readers' group."""
    group = parser.add_argument_group("method")
    group.add_argument("--method", metavar="M", help="net (the default), gpb, dcseg or canny")
    group.add_argument("--spectral", metavar="S", help="none, reduced or full; each method has a default")
    group.add_argument("--model", metavar="FILE", help="a model that dseg train wrote")
    group.add_argument(
        "--scale",
        type=scale_list,
        metavar="F,F,..",
        help="detect on the image reduced F times; 1 but for large photographs",
    )
    group.add_argument(
        "--window", type=window, metavar="N", help="side of the eigenproblem's windows (512), or 'whole'"
    )
    group.add_argument("--tile", type=int, metavar="N", help="side of a tile; it never changes the result")
    group = parser.add_argument_group("what to read")
    group.add_argument("--bands", type=number_list, metavar="B,B,..", help="bands to use, counted from 0")
    group.add_argument("--plane", type=plane, metavar="P", help="plane of a stack, such as 3 or z=3,t=0")
    group.add_argument("--level", type=int, metavar="N", help="pyramid level; 0 is the largest")
    group.add_argument("--axes", metavar="LETTERS", help="the axes, such as cyx, where the file's are missing or wrong")
    group.add_argument("--nodata", type=float, metavar="V", help="the value of pixels without data")
    group.add_argument(
        "--box", type=number_list, metavar="T,L,B,R", help="only the pixels from top, left to bottom, right"
    )
    group.add_argument("--mask", metavar="FILE", help="an image that is 0 where there is no data")
    group.add_argument(
        "--range", dest="intensity_range", nargs=2, type=float, action="append", metavar=("BLACK", "WHITE"),
        help="intensity range, once or once for each band; by default found from the image",
    )  # fmt: skip
    return group


def method_options(options: argparse.Namespace) -> dict[str, Any]:
    names = [
        "method",
        "spectral",
        "model",
        "scale",
        "box",
        "window",
        "tile",
        "bands",
        "plane",
        "level",
        "axes",
        "nodata",
        "mask",
        "intensity_range",
    ]
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="an image file or URL")
    parser.add_argument("-o", "--out", metavar="OUT.zarr", help="where to store the result")
    parser.add_argument("--contours", metavar="FILE", help="use this contour map of the image in place of a detector")
    parser.add_argument("--overwrite", action="store_true", help="replace another dseg result, once this one is whole")
    parser.add_argument("--dry-run", action="store_true", help="print tiles, tasks, memory and disk, and stop")
    add_method_arguments(parser)
    cluster.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    if options.out is None and not options.dry_run:
        raise UsageError("the following arguments are required: -o/--out (see dseg segment --help)")
    from dseg.api import contour_request, image_request

    started, given = time.monotonic(), method_options(options)
    if options.contours is None:
        request = image_request(options.input, **given)
    elif given.keys() & {"method", "model", "scale", "intensity_range"}:
        raise UsageError(
            "--contours takes the place of a detector, so --method, --model, --scale and --range do not apply"
        )
    else:
        request = contour_request(options.contours, options.input, **given)
    if options.scale is None and request.scales[0] != 1:
        log.info("a camera's photograph: detecting at scale %s; --scale 1 keeps its finest detail", request.scales[0])
    with cluster.connected(options):
        if options.dry_run:
            plan, runner = request.plan()
            print(plan, flush=True)
            request.check(plan, runner, options.out or "out.zarr")
        else:
            hierarchy = request.run(options.out, options.overwrite)
            size, method = " x ".join(map(str, hierarchy.shape)), hierarchy.attributes["method"]
            log.info("segmented %s pixels by %s in %.1f s", size, method, time.monotonic() - started)
