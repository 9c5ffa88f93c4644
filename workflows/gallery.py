"""Draw the manual's pictures, of images that the network was not trained on. It needs the train extra.

python workflows/gallery.py DATA docs
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import skimage.filters
from PIL import Image, ImageDraw, ImageFont

import dseg

SIDE = 400
GAP = 6
CAPTION = 26
DOTS = 60
COVER_COLOURS = np.uint8([(0, 0, 0), (170, 60, 60), (225, 205, 150), (70, 70, 70), (60, 150, 60), (50, 110, 200)])


def fitted(picture):
    return picture.convert("RGB").resize((SIDE, SIDE), Image.Resampling.LANCZOS)


def panel(hierarchy, what="overlay", **cut):
    with tempfile.TemporaryDirectory() as folder:
        hierarchy.export(f"{folder}/panel.png", what, **cut)
        return fitted(Image.open(f"{folder}/panel.png"))


def save_row(panels, path):
    sheet = Image.new("RGB", (len(panels) * (SIDE + GAP) - GAP, SIDE + CAPTION), "white")
    for index, (caption, picture) in enumerate(panels.items()):
        sheet.paste(picture, (index * (SIDE + GAP), 0))
        ImageDraw.Draw(sheet).text((index * (SIDE + GAP), SIDE + 3), caption, "black", ImageFont.load_default(17))
    sheet.save(path, quality=88, subsampling=0)


def nuclei(data):
    return dseg.segment(data / "samples/omezarr/cardiomyocyte_v04.ome.zarr", bands=[0], box=(0, 0, 200, 200))


def gallery(data):
    scene = dseg.segment(data / "scenes/sentinel2_two_dates.tif", box=(0, 120, 260, 380))
    slide = dseg.segment(data / "labelled/dsb2018_histo/val/images/256x320_cbca32daaae3.png", box=(0, 0, 256, 256))
    return {
        "A photograph": panel(dseg.segment(skimage.data.astronaut())),
        "Sentinel-2": panel(scene),
        "A stained section, --objects": panel(slide, objects=True),
        "DAPI, --objects": panel(nuclei(data), objects=True),
    }


def cuts():
    photograph = dseg.segment(skimage.data.astronaut())
    return {
        "The UCM": panel(photograph, "ucm"),
        "The default cut": panel(photograph),
        "--regions 300 --what mean": panel(photograph, "mean", regions=300),
    }


def counts(data):
    return {
        "--objects": panel(nuclei(data), objects=True),
        "--where 'eccentricity < 0.6'": panel(nuclei(data), objects=True, where="eccentricity < 0.6"),
    }


def cover(data):
    """The marks are random dots of the set's own classes."""
    folder = data / "labelled/dubai/val"
    picture, truth = (
        Image.open(folder / name).crop((0, 0, 800, 800)) for name in ("images/tile6_002.jpg", "classes/tile6_002.png")
    )
    scene = dseg.segment(np.array(picture))
    marks = np.zeros(scene.shape, np.uint8)
    for y, x in np.random.default_rng(0).integers(800, size=(DOTS, 2)).tolist():
        marks[y, x] = truth.getpixel((x, y))
        ImageDraw.Draw(picture).circle((x, y), 9, tuple(COVER_COLOURS[marks[y, x]]), "white", 2)
    classes = scene.classify(dseg.train_classifier(scene, marks))
    return {
        "Training marks": fitted(picture),
        "Small regions": panel(scene, "mean", regions=1500),
        "Their classes": fitted(Image.fromarray(COVER_COLOURS[classes])),
    }


def tuned(data):
    train = data / "labelled/pebbles/train"
    image = data / "labelled/pebbles/val/images/FH_4_P1060348_3.jpg"
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/pebbles.onnx"
        options = "--images", train / "images", "--truth", train / "labels", "--background", "-o", model
        subprocess.run([sys.executable, "-m", "dseg", "train", "net", *options], check=True)
        models = {"The shipped model": None, "Fine-tuned": model}
        return {"The photograph": fitted(Image.open(image))} | {
            caption: panel(dseg.segment(image, model=one), "mean", objects=True) for caption, one in models.items()
        }


def seams():
    image = skimage.data.astronaut()
    detector = dseg.Detector(lambda pixels: skimage.filters.sobel(pixels.mean(axis=2) / 255), halo=1)
    strengths = Image.fromarray(np.uint8(255 - 255 * np.minimum(3 * dseg.contours(image, detector)[..., 0], 1)))
    return {
        "A Sobel filter as the detector": fitted(strengths),
        "16 tiles": panel(dseg.segment(image, detector, tile=128), threshold=0.12, min_size=200),
        "One piece": panel(dseg.segment(image, detector), threshold=0.12, min_size=200),
    }


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    rows = {"gallery": gallery(data), "cuts": cuts(), "nuclei": counts(data), "cover": cover(data)}
    for name, panels in (rows | {"tuned": tuned(data), "seams": seams()}).items():
        save_row(panels, out / f"{name}.jpg")
