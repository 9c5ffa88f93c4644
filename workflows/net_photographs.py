"""The photographs that the shipped network learns from: BSDS500's, and unlabelled ones from Debian's packages."""

import io
import re

import numpy as np
from net_teacher import Describer, trained_teacher
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from dseg.training.examples import load_sets
from dseg.training.net.fields import photograph_sheet
from dseg.training.net.sheets import targets_of

TEACHER_SHARE = 0.5  # of the target, where people drew as well
SIDE = 480  # the longer one, as in BSDS500
SHORTEST_SIDE = 280
CLOSE_UP = 1.6
FRAMED_STEP = 4  # one unlabelled photograph in so many is given a frame
FILES = (
    "usr/share/kphotoalbum/demo/*.jpg",
    "usr/share/scratch/Media/Backgrounds/Nature/*.jpg",
    "usr/share/scratch/Media/Backgrounds/Outdoors/*.jpg",
    "usr/share/tuxpaint/templates/*.jpg",
)
ARCHIVES = ("clickgame", "details", "erase", "explore_*")  # GCompris's activities that show photographs
STAMPS = ("animals", "clothes", "food", "household", "hobbies", "people", "plants", "town", "vehicles")
SMALLEST_STAMP = 140
COLLAGES = 220


def packaged_pictures(root):
    """Yield the pictures in unpacked Debian packages."""
    for pattern in FILES:
        yield from (ImageOps.exif_transpose(Image.open(file)) for file in sorted(root.glob(pattern)))
    for pattern in ARCHIVES:
        for file in sorted(root.glob(f"usr/share/gcompris-qt/rcc/{pattern}.rcc")):
            # Qt's archives hold WebP files as they are, and each one states its length.
            archive = file.read_bytes()
            for found in re.finditer(rb"RIFF(....)WEBP", archive, re.DOTALL):
                end = found.end(1) + int.from_bytes(found[1], "little")
                yield Image.open(io.BytesIO(archive[found.start() : end]))


def unlabelled_views(root):
    """Yield each photograph at the size of BSDS500's, and its middle closer up if it has the detail."""
    for picture in packaged_pictures(root):
        if picture.mode != "RGB" or min(picture.size) < SHORTEST_SIDE:
            continue
        whole = ImageOps.contain(picture, (SIDE, SIDE), Image.Resampling.LANCZOS)
        yield np.moveaxis(np.array(whole), 2, 0)
        if max(picture.size) >= CLOSE_UP * SIDE:
            middle = ImageOps.fit(picture, whole.size, Image.Resampling.LANCZOS, bleed=(1 - 1 / CLOSE_UP) / 2)
            yield np.moveaxis(np.array(middle), 2, 0)


def cut_outs(root):
    """Return Tux Paint's photographs of single things."""
    files = (file for kind in STAMPS for file in sorted(root.glob(f"usr/share/tuxpaint/stamps/{kind}/**/*.png")))
    stamps = (Image.open(file).convert("RGBA") for file in files if "cartoon" not in file.parts)
    return [stamp for stamp in stamps if max(stamp.size) >= SMALLEST_STAMP]


def collages(backgrounds, stamps):
    """Yield enlarged parts of photographs with a few things pasted on, for more kinds of object than they hold."""
    random = np.random.default_rng(0)
    for _ in range(COLLAGES):
        background = Image.fromarray(np.moveaxis(backgrounds[random.integers(len(backgrounds))], 0, 2))
        collage = ImageOps.fit(background, (SIDE, 320), bleed=random.uniform(0, 0.15), centering=random.random(2))
        for index in random.integers(len(stamps), size=random.integers(2, 5)):
            side = min(int(random.uniform(130, 330)), int(1.3 * max(stamps[index].size)))
            stamp = ImageOps.contain(stamps[index], (side, side), Image.Resampling.LANCZOS)
            stamp = ImageEnhance.Brightness(stamp).enhance(random.uniform(0.6, 1.05))
            left, top = random.uniform(0.1, 0.9, 2) * collage.size - np.divide(stamp.size, 2)
            collage.paste(stamp, (int(left), int(top)), stamp)
        # Smoothing the whole hides where it was cut.
        yield np.moveaxis(np.array(collage.filter(ImageFilter.GaussianBlur(random.uniform(0.2, 0.6)))), 2, 0)


def with_scanned_frames(sheets):
    """Darken some sheets along a side or two, like a scan that shows its frame. People draw no boundary there."""
    random = np.random.default_rng(0)
    for sheet in sheets[::FRAMED_STEP]:
        for side in random.integers(4, size=2):
            width = random.uniform(2, 8)
            bands = np.rot90(sheet, side)[:10, :, :3]
            cover = ((width - np.arange(10)) / random.uniform(1, 2.5)).clip(0, 1)[:, None, None]
            bands[:] = bands * (1 - cover) + cover * (random.uniform(5, 30) + random.uniform(0, 8, 3))
    return sheets


def photograph_sheets(bsds, packages):
    """Return the sheets of BSDS500's train and val images, and those of the unlabelled photographs."""
    images, truths = ([bsds / part / "train", bsds / part / "val"] for part in ("images", "groundTruth"))
    train, val = load_sets(images, truths)
    describe = Describer()
    drawn = [(pixels, describe(pixels), targets_of(truth).height) for pixels, truth in train + val]
    teacher = trained_teacher(drawn)
    labelled = [
        photograph_sheet(pixels, (1 - TEACHER_SHARE) * shares + TEACHER_SHARE * teacher.shares(pixels, descriptions))
        for pixels, descriptions, shares in drawn
    ]
    views = list(unlabelled_views(packages))
    views += list(collages(views + [pixels for pixels, _ in train], cut_outs(packages)))
    unlabelled = [photograph_sheet(pixels, teacher.shares(pixels, describe(pixels))) for pixels in views]
    return labelled, with_scanned_frames(unlabelled)
