"""BSDS500 figures. Each variant is METHOD[,SPECTRAL][,grey][,thin], or a model file in place of METHOD."""

import argparse
from pathlib import Path

import numpy as np
from common import bsds_images, bsds_truth, read
from PIL import Image

import dseg
from dseg.evaluation import scores
from dseg.io.locations import Location
from dseg.io.truth_files import read_truth
from dseg.regions.spectral.settings import MODES

COLUMNS = ("ods", "ois", "ap", "cover", "cover_ois", "pri", "vi")


def score(file, method, *flags):
    image = np.asarray(Image.open(file).convert("L")) if "grey" in flags else read(file)
    options = {"model": method} if Path(method).suffix else {"method": method}
    options["spectral"] = next((flag for flag in flags if flag in MODES), None)
    truth, thresholds = read_truth(Location.of(bsds_truth(file))), scores.even_thresholds()
    if "thin" in flags:
        return scores.score_contours(dseg.contours(image, thin=True, **options).max(axis=2), truth, thresholds)
    return scores.score_ucm(dseg.segment(image, **options).ucm2(), truth, thresholds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=("train", "val", "test"))
    parser.add_argument("variants", nargs="+")
    options = parser.parse_args()
    print("| | " + " | ".join(COLUMNS) + " |\n|---" + "|---" * len(COLUMNS) + "|")
    for variant in options.variants:
        figures = scores.summarise([score(file, *variant.split(",")) for file in bsds_images(options.split)])
        print(
            f"| {variant} | " + " | ".join(f"{figures[c]:.4f}" if c in figures else "" for c in COLUMNS) + " |",
            flush=True,
        )
