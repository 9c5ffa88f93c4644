"""Segment a photograph that scikit-image ships, and write pictures of the result."""

import logging
import sys
from pathlib import Path

import skimage.data

import dseg

logging.basicConfig(format="%(message)s")
logging.getLogger("dseg").setLevel(logging.INFO)

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
hierarchy = dseg.segment(skimage.data.astronaut())
for what in ("overlay", "mean", "ucm"):
    hierarchy.export(folder / f"{what}.png", what, overwrite=True)
print(f"{hierarchy.count()} regions: see overlay.png, mean.png and ucm.png in {folder}")
