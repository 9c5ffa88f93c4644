"""Scenes that regions fill: cells with stained walls, neurons in section, parcels of land, and tissues."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from skimage import measure

from dseg.training.scenes import layouts
from dseg.training.scenes.canvas import (
    SHAPE,
    Labels,
    Plane,
    Scene,
    clouds,
    dots,
    fibres,
    log_uniform,
    noise,
    photographed,
    ramp,
    sometimes,
    turned,
)
from dseg.training.scenes.objects import stain_colours

EVERYWHERE = np.ones(SHAPE, np.bool_)


def by_region(random: Generator, labels: Labels) -> Plane:
    """Return a standard normal number for each region."""
    return random.standard_normal(labels.max() + 1, np.float32)[labels]


def nuclei_in(random: Generator, labels: Labels, depth: Plane, size: float) -> Labels:
    """Return an oval near the deepest point of each cell, about `size` times as wide, and numbered like the cell."""
    nuclei = np.zeros(SHAPE, np.int32)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box is None:
            continue
        room = np.where(labels[box] == number, depth[box].clip(0), 0)
        radius = size * room.max() * random.uniform(0.8, 1.2)
        centre = np.unravel_index(room.argmax(), room.shape) + random.normal(0, 0.15 * room.max(), 2)
        along, across = turned(np.indices(room.shape) - centre[:, None, None], random.uniform(0, np.pi))
        stretch = random.uniform(1, 1.35)
        if radius > 2.5:
            nuclei[box][(np.hypot(along / stretch, across * stretch) < radius) & (room > 2)] = number
    return nuclei


def sheet_of_cells(random: Generator, radius: float, sparse: bool) -> Labels:
    """Return a mosaic of cells, of which some are left out as 0 if it is `sparse`."""
    labels = layouts.mosaic(random, radius, random.uniform(0.05, 0.45), random.choice([0, 0.04, 0.08, 0.13]))
    if not sparse:
        return labels
    ground = ndimage.mean(noise(random, log_uniform(random, 40, 160)), labels, np.arange(1, labels.max() + 1))
    return np.where(ground[labels - 1] < random.uniform(-1, 0.3), 0, labels)


def in_channels(random: Generator, first: Plane, second: Plane, third: Plane) -> Plane:
    """Show two stains as dseg shows two bands, or all three in any order with some bleed-through."""
    if random.random() < 0.45:
        first, second = random.permutation([first, second])
        return np.dstack([first, second, second])
    tints = np.eye(3) + sometimes(random, 0.4, 0.3) * random.random((3, 3))
    return np.asarray(np.dstack([first, second, third]) @ random.permutation(tints))


def spread_cells(random: Generator) -> Scene:
    """Draw cells with stained cytoplasm. If a channel shows nuclei, those are the objects, as they count better."""
    radius = log_uniform(random, 12, 80)
    labels = sheet_of_cells(random, radius, random.random() < 0.8)
    depth = layouts.wall_distance(labels, radius / 4)
    nuclei = nuclei_in(random, labels, depth, random.uniform(0.4, 0.75))
    body = (labels > 0) * (1 - random.uniform(0.4, 1) * np.exp(-depth.clip(0) / random.uniform(1.5, radius / 4)))

    def stain() -> Plane:
        """Return one channel of cytoplasm, streaked or grainy."""
        texture = fibres(random, random.uniform(1.5, 4)) if random.random() < 0.5 else clouds(random, 1.5, radius / 2)
        level = random.uniform(0.1, 0.4) * by_region(random, labels) + random.uniform(0.1, 0.5) * texture
        return np.asarray(
            body * np.exp(level) * (1 + random.uniform(-0.7, 0.3) * (nuclei > 0)) * random.uniform(0.15, 0.5)
        )

    optics = random.uniform(0.5, 1.4), log_uniform(random, 0.02, 0.14)
    if random.random() < 0.3:
        image = photographed(random, stain() + sometimes(random, 0.6, 0.1), *optics)
        return Scene(image, labels, labels > 0, parts=nuclei, measured=random.random() < 0.5)
    chromatin = np.exp(0.25 * by_region(random, labels) + random.uniform(0.05, 0.35) * clouds(random, 2, radius / 5))
    channels = in_channels(
        random, stain(), (nuclei > 0) * chromatin * random.uniform(0.3, 0.8), stain() * random.integers(2)
    )
    image = photographed(random, channels + sometimes(random, 0.6, 0.1), *optics)
    return Scene(image, nuclei, nuclei > 0, parts=labels, part_height=0.3, measured=random.random() < 0.5)


def walled_cells(random: Generator) -> Scene:
    """Draw a sheet of cells with bright or dark walls, thin or thick, with or without nuclei and empty space."""
    radius = log_uniform(random, 6, 50)
    labels = sheet_of_cells(random, radius, random.random() < 0.25)
    cells = labels > 0
    depth = layouts.wall_distance(labels, sometimes(random, 0.5, radius / 4))
    half_width = log_uniform(random, 0.6, max(1, min(radius / 5, 5))) * np.exp(
        sometimes(random, 0.8, 0.3) * noise(random, radius)
    )
    walls = (
        np.exp(-0.5 * (depth.clip(0) / half_width) ** 2) if random.random() < 0.7 else ramp(half_width + 0.5 - depth)
    )
    walls *= np.exp(
        sometimes(random, 0.9, 0.5) * noise(random, radius) + sometimes(random, 0.6, 0.45) * noise(random, 3)
    )
    cytoplasm = np.exp(
        random.uniform(0, 0.45) * by_region(random, labels) + random.uniform(0, 0.4) * clouds(random, 2, radius)
    )
    cytoplasm = cells * (
        cytoplasm * random.uniform(0, 0.4) + sometimes(random, 0.4) * dots(random, random.uniform(1, 2.2), 0.025)
    )
    nuclei = nuclei_in(random, labels, depth, random.uniform(0.35, 0.7))
    chromatin = (nuclei > 0) * np.exp(0.25 * by_region(random, labels) + 0.2 * clouds(random, 2, 6))
    kind = random.choice(["grey", "hollow", "channels"], p=[0.52, 0.1, 0.38])
    image = np.atleast_3d(walls + cytoplasm * (1 - 0.8 * (kind == "hollow") * (nuclei > 0)))
    parts = None
    if kind == "channels":
        streaks = sometimes(random, 0.5) * cytoplasm * np.exp(0.4 * fibres(random, 2))
        image = in_channels(random, image[..., 0], chromatin * log_uniform(random, 0.4, 2.5), streaks)
        parts = nuclei
    image *= np.exp(sometimes(random, 0.6, 0.4) * noise(random, 160))[..., None]
    image = image * random.uniform(0.35, 1.1) / np.quantile(image[::2, ::2], 0.995).clip(0.3) + sometimes(
        random, 0.6, 0.2
    )
    dark_walls = random.random() < (0.1 if kind == "channels" else 0.4)
    if dark_walls:
        tint = 1 if random.random() < 0.75 else random.uniform(0.4, 1.2, 3)
        image = random.uniform(0.7, 1) * np.exp(-1.8 * image * tint)
    image = photographed(random, image, random.uniform(0.4, 1.3), log_uniform(random, 0.01, 0.17))
    return Scene(image, labels, cells, parts=parts, measured=not dark_walls and random.random() < 0.5)


def thick_walls(random: Generator) -> Scene:
    """Draw flat cells between even walls up to 12 pixels thick, which the network would otherwise take for strips."""
    radius = log_uniform(random, 12, 45)
    labels = layouts.mosaic(random, radius, random.uniform(0, 0.3), random.choice([0, 0, 0.05]))
    walls = ramp(random.uniform(1.5, min(6, radius / 3)) - layouts.wall_distance(labels))
    shade = walls + sometimes(random, 0.4, 0.1) * by_region(random, labels) * (1 - walls)
    image = random.uniform(0.02, 0.3) + random.uniform(0.3, 0.7) * shade
    image = 1 - image if random.random() < 0.5 else image
    image = photographed(random, image, random.uniform(0.3, 1.6), log_uniform(random, 0.005, 0.1))
    return Scene(image, labels, EVERYWHERE, measured=random.random() < 0.3)


def mitochondria(random: Generator, labels: Labels, depth: Plane, zoom: float) -> tuple[Plane, Plane]:
    """Return where dark, striped organelles lie inside cells, and their brightness."""
    found = layouts.blobs(random, zoom * random.uniform(12, 36), random.uniform(0.05, 0.45))
    room = (found.labels > 0) & (depth > 4 * zoom)
    inside = ndimage.gaussian_filter(room.astype(np.float32), 5 * zoom) > 0.62
    rim = np.exp(-((layouts.wall_distance(inside.astype(np.int32)) / (2.2 * zoom)) ** 2))
    cristae = np.tanh(1.5 * fibres(random, zoom * random.uniform(2.2, 4))) * random.uniform(0.04, 0.2)
    shade = (random.uniform(0.22, 0.48) + cristae) * (1 - random.uniform(0.2, 0.7) * rim)
    return ndimage.gaussian_filter(inside.astype(np.float32), 0.7), shade


def neurons(random: Generator) -> Scene:
    """Draw an electron micrograph of nerve tissue: dark membranes around cells that hold vesicles and organelles."""
    zoom = log_uniform(random, 0.55, 1.3)
    radius = zoom * log_uniform(random, 11, 36)
    labels = layouts.mosaic(random, radius, random.uniform(0.45, 0.9), random.uniform(0.06, 0.15))
    depth = layouts.wall_distance(labels, zoom * random.uniform(2, 7))
    # A membrane that the knife met at a slant is wide and pale.
    slant = ramp(noise(random, 35 * zoom) - random.uniform(0.6, 1.6))
    half_width = zoom * random.uniform(1.3, 3) * np.exp(0.3 * noise(random, 30 * zoom)) * (1 + 1.3 * slant)
    membrane = ramp((half_width - depth) / (1.5 + 7 * zoom * slant)) * (1 - 0.4 * slant)
    membrane *= 1 - sometimes(random, 0.5, 0.6) * ramp(half_width - depth - 2.5 * zoom)  # the cleft between two

    image = 0.7 + random.uniform(0.02, 0.08) * by_region(random, labels)
    image += random.uniform(0.02, 0.09) * clouds(random, 2.5 * zoom, 14 * zoom)
    image -= random.uniform(0.1, 0.4) * dots(random, 2 * zoom, 0.12 * ramp(noise(random, 30)))
    crowded = ramp(by_region(random, labels) - 0.3) * ramp(noise(random, 40) + 0.6)
    vesicles = dots(random, zoom * random.uniform(3, 5), crowded * random.uniform(0.1, 0.6))
    image -= random.uniform(0.1, 0.35) * np.exp(-(((vesicles - 0.5) / 0.25) ** 2))
    image -= random.uniform(0, 0.4) * dots(random, 5 * zoom, 0.012)  # dense cores
    scraps = np.exp(-((noise(random, 22 * zoom) / 0.13) ** 2)) * ramp(2 * (noise(random, 14 * zoom) - 1))
    image -= random.uniform(0, 0.4) * scraps  # reticulum
    inside, shade = mitochondria(random, labels, depth, zoom)
    image += inside * (shade - image)
    image += membrane * (random.uniform(0.08, 0.33) + 0.05 * noise(random, 12) - image)
    image += random.uniform(0.01, 0.09) * noise(random, random.uniform(1.3, 2.8)) + 0.03 * noise(random, 120)
    image = photographed(random, image, random.uniform(0.3, 0.9), random.uniform(0.01, 0.09))
    return Scene(image, labels, EVERYWHERE)


def farmland(random: Generator) -> Scene:
    """Draw parcels with rows of crops, crossed by roads and hedges."""
    labels = layouts.parcels(random, int(log_uniform(random, 3, 90)))
    strips = layouts.strips(random, random.choice([0, 2, 3, 5]))
    labels = np.where(strips > 0, strips + labels.max(), labels)
    count = labels.max() + 1
    soil, crop = np.array([[0.6, 0.52, 0.42], [0.2, 0.36, 0.2]]) + random.normal(0, 0.04, (2, 3))
    greenness = random.random((count, 1))
    colours = (soil + greenness * (crop - soil)) * np.exp(random.normal(0, 0.2, (count, 1)))
    colours += random.normal(0, 0.02, (count, 3))
    if random.random() < 0.5:  # most parcels grow one crop, and differ only a little
        alike = random.random(count) < 0.75
        colours[alike] = colours[0] + log_uniform(random, 0.06, 0.3) * (colours[alike] - colours.mean(axis=0))
    for strip in np.unique(labels[strips > 0]):
        colours[strip] = random.uniform(0.6, 0.9) if random.random() < 0.55 else crop * random.uniform(0.3, 0.6)
    along, across = turned(np.indices(SHAPE, np.float32), random.uniform(0, np.pi))
    rows = np.sin(np.where(by_region(random, labels) > 0, along, across) * random.uniform(0.6, 2.5, count)[labels])
    texture = rows * sometimes(random, 0.6, 0.06) * by_region(random, labels).clip(0)
    texture += random.uniform(0.01, 0.06) * clouds(random, 2, 50) * np.exp(0.4 * by_region(random, labels))
    texture += 0.2 * noise(random, random.uniform(2, 5)) * (by_region(random, labels) > 1.3)  # woods
    texture += random.uniform(-0.25, 0.25) * (layouts.wall_distance(labels) < 1) * ramp(noise(random, 90))
    image = photographed(
        random, colours[labels] * (1 + texture[..., None]), random.uniform(0.3, 0.9), random.uniform(0, 0.03)
    )
    return Scene(image, labels, EVERYWHERE, strips > 0, countable=False)


def tissues(random: Generator) -> Scene:
    """Draw a slide at low power, where nuclei are specks and the regions are kinds of tissue, on glass."""
    size = log_uniform(random, 60, 200)
    kinds = np.argmax(
        [noise(random, size) + 0.12 * clouds(random, 5, size / 3) for _ in range(random.integers(2, 5))], 0
    )
    glass = (kinds == 0) & (random.random() < 0.75)
    speck = random.uniform(0.6, 1.6)
    nuclei = dots(random, speck, random.permutation([0.02, 0.1, 0.3, 0.7])[kinds] * np.exp(0.3 * noise(random, 14)))
    texture = np.where(random.random(4)[kinds] < 0.5, fibres(random, random.uniform(1.2, 3)), clouds(random, 1.5, 9))
    eosin = random.uniform(0.2, 1.1, 4)[kinds] * np.exp(random.uniform(0.15, 0.45) * texture)
    eosin *= ramp(2 * (texture + random.uniform(1, 3)))
    haematoxylin = random.uniform(0.7, 1.6) * nuclei + random.uniform(0.05, 0.4, 4)[kinds] * eosin
    density = np.dstack([haematoxylin, eosin]) @ stain_colours(random) * ~glass[..., None]
    image = photographed(random, np.exp(-density) * random.uniform(0.88, 1), random.uniform(0.3, 0.8), 0.01)
    return Scene(image, measure.label(kinds, background=-1).astype(np.int32), ~glass, countable=False)
