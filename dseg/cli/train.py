"""Train a detector on images and their label maps."""

import argparse
import logging
from pathlib import Path

from dseg.checks import whole_number
from dseg.errors import DsegError, UsageError

SUFFIXES = {"net": ".onnx", "gpb": ".json", "dcseg": ".npz", "canny": ".json"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", choices=SUFFIXES)
    parser.add_argument("--images", nargs="+", required=True, metavar="DIR")
    parser.add_argument(
        "--truth",
        nargs="+",
        required=True,
        metavar="DIR",
        help="label images or BSDS .mat files, named like the images",
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        required=True,
        metavar="MODEL",
        help=", ".join(f"{s} for {m}" for m, s in SUFFIXES.items()),
    )
    parser.add_argument(
        "--val-images",
        nargs="+",
        metavar="DIR",
        help="held-out images for the calibration and threshold; by default the training images",
    )
    parser.add_argument("--val-truth", nargs="+", metavar="DIR", help="their truth; by default in --truth")
    parser.add_argument("--void", type=int, metavar="V", help="the label of pixels that nobody labelled")
    parser.add_argument(
        "--rounds",
        type=int,
        default=8,
        metavar="N",
        help="passes over the images when tuning against the F-measure (8)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace MODEL if it exists")
    parser.add_argument(
        "--start",
        metavar="FROM",
        help="a model, by default the shipped one; net fine-tunes it, or starts from 'imagenet'",
    )
    parser.add_argument(
        "--keep-tuning", action="store_true", help="keep the calibration and thresholds of --start (net, dcseg)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    group = parser.add_argument_group(
        "dcseg (the paper's forest is --trees 25 --samples 1000 --leaf-size 1 --stride 1 --no-refit)"
    )
    group.add_argument("--trees", type=int, default=48, metavar="N")
    group.add_argument("--samples", type=int, default=300, metavar="N", help="for each prototype and tree")
    group.add_argument("--leaf-size", type=int, default=10, metavar="N", help="the fewest samples in a leaf")
    group.add_argument("--stride", type=int, default=2, choices=(1, 2), help="predict at every pixel, or every second")
    group.add_argument("--no-refit", action="store_true", help="keep each leaf's own posterior, as the paper does")
    group = parser.add_argument_group("net")
    group.add_argument("--steps", type=int, default=1000, metavar="N", help="of three 256 x 256 crops each (1000)")


def run(options: argparse.Namespace) -> None:
    out: Path = options.out
    if out.suffix != SUFFIXES[options.method]:
        raise UsageError(f"{out}: a model for {options.method} is a {SUFFIXES[options.method]} file")
    if options.keep_tuning and options.start == "imagenet":
        raise UsageError("--keep-tuning needs a model to --start from")
    if out.exists() and not options.overwrite:
        raise DsegError(f"{out}: exists; --overwrite replaces it")
    rounds, checkpoint = whole_number("rounds", options.rounds, 1), out.with_suffix(".checkpoint")
    from dseg.extras import require
    from dseg.io.locations import Location
    from dseg.methods import load_model
    from dseg.training.examples import load_examples

    if options.method == "net":
        require("train", "training the network", "torch", "onnx", "onnxscript", "huggingface_hub")
    validation = training = load_examples(options.images, options.truth, options.void)
    if options.val_images:
        validation = load_examples(options.val_images, options.val_truth or options.truth, options.void)
    out.parent.mkdir(parents=True, exist_ok=True)
    if options.method == "net":
        from dseg.training.net.train import train_net

        start = None if options.start == "imagenet" else load_model("net", options.start)
        steps, seed = whole_number("steps", options.steps, 1), whole_number("seed", options.seed, 0)
        model = train_net(training, None if options.keep_tuning else validation, start, steps, seed, rounds, checkpoint)
    elif options.method == "dcseg":
        from dseg.training.dcseg.train import train_dcseg
        from dseg.training.dcseg.trees import Growth
        from dseg.training.tuning import tune

        trees, samples, leaf_size = (whole_number(n, getattr(options, n), 1) for n in ("trees", "samples", "leaf_size"))
        growth = Growth(trees, samples, leaf_size, whole_number("seed", options.seed, 0), not options.no_refit)
        kept = load_model("dcseg", options.start).tunings if options.keep_tuning else None
        model = train_dcseg(
            training,
            growth,
            options.stride,
            lambda detector: kept or tune(detector, validation, rounds),
        )
    elif options.method == "gpb":
        from dseg.training.gpb import train_gpb

        model = train_gpb(training, validation, rounds).encode()
    else:
        from dseg.training.canny import train_canny

        model = train_canny(training, validation, rounds).encode()
    Location.of(out).write(model)
    checkpoint.unlink(missing_ok=True)
    logging.getLogger("dseg").info("wrote %s", out)
