"""The manual's walk-throughs, typed as they stand, on files such as their readers would have."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import tifffile
from PIL import Image
from scenes import nuclei, photograph
from unet import write_unet

import dseg

PAGE = (Path(__file__).parents[1] / "docs" / "first-steps.md").read_text()


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(heading, training=()):
        section = PAGE.split(f"## {heading}")[1].split("\n## ")[0]
        for line in re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines():
            _, *arguments = shlex.split(line)
            cli(*arguments, *training if arguments[0] == "train" else ())

    return run


def test_a_land_cover_map(follow, data):
    scene = data / "scenes" / "landsat7"
    for name, band in zip(("B02", "B03", "B04", "B08"), sorted(scene.glob("lsat7*.tif")), strict=False):
        Path(f"{name}.tif").symlink_to(band)
    for part in scene.glob("landsat96_polygons.*"):
        Path(f"training{part.suffix}").symlink_to(part)
    follow("From a satellite scene")
    segments, cover = (pyogrio.read_arrow(name)[1].to_pandas() for name in ("segments.gpkg", "cover.gpkg"))
    assert len(segments) > 100
    assert segments.area_m2.min() >= 20_000
    assert {"forest", "developed", "water"} <= set(cover.class_name)


def test_counting_nuclei(follow):
    image, labels = nuclei()
    facts = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI"]}, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("well.ome.tif", np.stack([np.full_like(image, 7), image]), metadata=facts)
    follow("Counting and measuring nuclei")
    table = pd.read_csv("nuclei.csv")
    assert tifffile.imread("nuclei.tif").max() == len(table) == labels.max()
    assert table.area_um2.sum() == pytest.approx(np.count_nonzero(labels) / 4, rel=0.15)
    assert (table.mean_GFP == 7).all()


@pytest.mark.usefixtures("one_torch_thread")
def test_fine_tuning(follow, monkeypatch):
    monkeypatch.setattr("dseg.training.net.crops.CROP", 96)
    monkeypatch.setattr("dseg.training.net.fine_tuning.SHAPE_SCENES", 4)
    image, labels = nuclei()
    Path("scans").mkdir()
    tifffile.imwrite("scans/a.tif", image[:96])
    tifffile.imwrite("scans/a_masks.tif", labels[:96].astype(np.uint16))
    tifffile.imwrite("new.tif", image[96:])
    follow("Fine-tuning", training=("--steps", 20))
    assert len(pd.read_csv("new.csv")) == 12


def test_plugging_in_a_network(follow):
    tifffile.imwrite("slide.tif", photograph(), tile=(128, 128))
    write_unet("unet.onnx")
    follow("Plugging in")
    assert dseg.open("slide.zarr").count(regions=40) == 40
    assert Image.open("slide.png").size == (400, 300)
