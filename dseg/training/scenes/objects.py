"""Scenes of objects on a background: fluorescent and stained nuclei, particles, and plain shapes."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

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
)

# The optical density of each stain in red, green and blue (Ruifrok and Johnston, 2001).
HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
EOSIN = np.array([0.07, 0.99, 0.11])
DAB = np.array([0.27, 0.57, 0.78])


def stain_colours(random: Generator) -> NDArray:
    """Return the (2, 3) densities of haematoxylin and eosin, as they vary between laboratories and scanners."""
    haematoxylin = HAEMATOXYLIN + random.uniform([-0.12, -0.05, -0.05], [0.05, 0.25, 0.15])
    return np.array([haematoxylin, EOSIN + random.uniform([0, -0.2, 0.05], [0.25, 0, 0.45])])


def each(random: Generator, found: layouts.Blobs, spread: float) -> Plane:
    """Return a factor about 1 that differs between blobs."""
    return np.exp(spread * random.standard_normal(found.number + 1, np.float32).clip(-2, 2))[found.labels]


def fluorescent_nuclei(random: Generator) -> Scene:
    """Draw bright nuclei or cells, from 6 to 110 pixels wide, in one channel or several."""
    radius = log_uniform(random, 3.5, 50)
    found = layouts.blobs(random, radius, log_uniform(random, 0.04, 0.8), stacked=random.random() < 0.15)
    inside = found.labels > 0
    depth = layouts.wall_distance(found.labels)
    glow = each(random, found, random.uniform(0.1, 0.55))
    glow *= np.maximum(1 - random.uniform(0, 0.7) * found.reach**2, 0)
    glow *= np.exp(random.uniform(0.02, 0.3) * clouds(random, 1.5, radius / 2))
    glow *= 1 - sometimes(random, 0.5, 0.7) * dots(random, max(radius / 6, 1), 0.08)  # nucleoli
    glow *= 1 + sometimes(random, 0.35, 1.5) * dots(random, max(radius / 12, 0.8), 0.08)  # chromocentres
    rim = np.exp(-((depth / max(radius * random.uniform(0.06, 0.2), 1)) ** 2))
    glow *= inside * (1 + rim * (sometimes(random, 0.15, 1.5) - sometimes(random, 0.8, 0.6)))
    haze = ndimage.gaussian_filter(glow, min(radius, 12), truncate=2.5) * sometimes(random, 0.6, 0.6)
    haze += sometimes(random, 0.3, 0.25) * ramp(2 * (1.7 - found.reach)) * np.exp(0.3 * clouds(random, 2, radius))
    haze += sometimes(random, 0.5, 0.4) * np.exp(
        0.4 * noise(random, 150) + sometimes(random, 0.4, 0.2) * noise(random, 9)
    )
    haze += sometimes(random, 0.2) * dots(random, 0.9, 0.001)  # hot pixels and dust
    image = np.atleast_3d(glow + haze)
    if random.random() < 0.3:
        kinds = random.dirichlet([0.4] * 3, random.integers(1, 4))
        tints = (kinds / kinds.max(1, keepdims=True))[random.integers(len(kinds), size=found.number + 1)]
        image = glow[..., None] * tints[found.labels] + haze[..., None] * random.random(3)
    elif random.random() < 0.12:  # a second stain of the nuclear envelope, and a third of something else
        envelope = inside * (0.2 + rim) * each(random, found, 0.3)
        image = np.dstack([glow + haze, envelope, haze + dots(random, 1.2, 0.02)])[..., random.permutation(3)]
    image = image * random.uniform(0.3, 1.1) / np.quantile(image[::2, ::2], 0.999).clip(0.5) + sometimes(
        random, 0.5, 0.12
    )
    blur = random.uniform(0.4, max(0.8, min(radius / 7, 3)))
    image = photographed(random, image, blur, log_uniform(random, 0.01, 0.16))
    return Scene(image, found.labels, inside, measured=random.random() < 0.5)


def stroma(random: Generator, size: float) -> Plane:
    """Return the density of the tissue around nuclei: fibres and cytoplasm, with clefts and empty lumens."""
    fibrous = ramp(2 * (noise(random, 110) + random.normal()))
    texture = fibrous * fibres(random, random.uniform(1.5, 6)) + (1 - fibrous) * clouds(random, 2, 2 * size)
    density = np.exp(random.uniform(0.15, 0.5) * texture + 0.25 * noise(random, 60))
    clefts = ramp(random.uniform(0.7, 3) * (texture + 0.7 * noise(random, 2 * size) + random.uniform(0.3, 3)))
    lumens = ramp(8 * (noise(random, 80) + 0.15 * noise(random, 12) + random.uniform(0.6, 3.5)))
    return density * clefts * lumens


def stained_nuclei(random: Generator) -> Scene:
    """Draw solid and open nuclei in tissue stained with haematoxylin, and eosin or DAB."""
    radius = log_uniform(random, 4.5, 24)
    found = layouts.blobs(random, radius, log_uniform(random, 0.08, 0.8), stacked=random.random() < 0.3)
    inside = found.labels > 0
    rim = np.exp(-((layouts.wall_distance(found.labels) / random.uniform(1.2, 2.6)) ** 2))
    chromatin = clouds(random, 1.8, radius / 2)
    openness = (random.uniform(-0.2, 0.8) + 0.25 * random.normal(size=found.number + 1)).clip(0, 0.85)[found.labels]
    nuclear = (1 - openness) * np.exp((0.12 + 0.55 * openness) * chromatin)
    nuclear += rim * (openness * random.uniform(0.5, 1.2) * np.exp(0.35 * noise(random, 4)) - 0.35 * (openness < 0.15))
    nuclear += openness * dots(random, max(radius / 6, 1.1), random.uniform(0.02, 0.15))
    nuclear *= each(random, found, random.uniform(0.1, 0.45)) * random.uniform(0.9, 2.8)

    tissue = stroma(random, radius)
    tissue *= 1 - sometimes(random, 0.3) * ramp(4 * (1.35 - found.reach)) * ramp(noise(random, 2 * radius))  # halos
    if random.random() < 0.4:  # the walls of cells, which may be clear
        cells = layouts.mosaic(random, radius * random.uniform(1.1, 2.5), 0.3, 0.1)
        walls = np.exp(-layouts.wall_distance(cells) / random.uniform(1, 3) + 0.4 * noise(random, 12))
        tissue = tissue * random.uniform(0.2, 1) + random.uniform(0.3, 1.6) * walls
    cytoplasm = tissue * random.uniform(0.03, 0.42)
    if random.random() < 0.25:  # glands and tumours, whose cytoplasm is nearly as dark as their nuclei
        dark = ramp(4 * (noise(random, 130) + 0.5))
        cytoplasm += dark * (random.uniform(0.4, 0.75) * tissue**0.4 - cytoplasm)
    haematoxylin = np.where(inside, nuclear, cytoplasm * np.median(nuclear))
    eosin = np.where(inside, 0.25 + 0.25 * tissue, tissue) * log_uniform(random, 0.1, 1.0)
    if random.random() < 0.25:  # red blood cells, which have no nucleus
        blood = layouts.blobs(random, 0.6 * radius, 0.06).labels > 0
        eosin += random.uniform(0.5, 1.2) * (blood & ~inside)
    colours = stain_colours(random)
    density = haematoxylin[..., None] * colours[0] + eosin[..., None] * colours[1]
    if random.random() < 0.15:
        positive = (random.random(found.number + 1) < random.random())[found.labels] & inside
        density = haematoxylin[..., None] * np.where(positive[..., None], 1.4 * DAB, 0.6 * HAEMATOXYLIN)
        density += 0.3 * eosin[..., None] * DAB
    image = np.exp(-density) * random.uniform(0.88, 1)
    return Scene(photographed(random, image, random.uniform(0.5, 1.3), random.uniform(0, 0.03)), found.labels, inside)


def particles(random: Generator) -> Scene:
    """Draw shaded grains, rods and cubes as an electron or bright-field microscope shows them."""
    radius = log_uniform(random, 5, 70)
    found = layouts.blobs(random, radius, log_uniform(random, 0.05, 1.2), random.random() < 0.5, random.random() < 0.6)
    inside = found.labels > 0
    dome = np.sqrt(np.maximum(1 - found.reach**2, 0))
    rim = np.exp(-layouts.wall_distance(found.labels) / max(radius * random.uniform(0.03, 0.2), 1))
    slopes = np.tensordot(random.normal(size=2), np.gradient(dome), 1).clip(-2 / radius, 2 / radius) * radius
    body = each(random, found, 0.15) * (1 + sometimes(random, 0.6) * (dome - 0.7)) + random.uniform(-0.7, 0.7) * rim
    body += sometimes(random, 0.4, 0.25) * slopes + sometimes(random, 0.7, 0.2) * clouds(random, 2, radius / 2)
    support = random.uniform(0, 0.15) * clouds(random, 1.5, 40) + sometimes(random, 0.5, 0.2) * noise(random, 200)
    support -= sometimes(random, 0.35, 0.7) * rim  # fringes and shadows
    contrast = random.uniform(0.15, 0.6)
    image = random.uniform(0.08, 0.85 - contrast) + contrast * np.where(inside, body + 0.3 * support, support)
    image = 1 - image if random.random() < 0.5 else image
    return Scene(
        photographed(random, image, random.uniform(0.4, 1.5), log_uniform(random, 0.01, 0.12)), found.labels, inside
    )


def plain_shapes(random: Generator) -> Scene:
    """Draw shapes and strips in flat colours, from a few large to many small."""
    radius = log_uniform(random, 4, 100)
    labels = layouts.blobs(random, radius, log_uniform(random, 0.05, 0.6), random.random() < 0.5, True).labels
    for _ in range(random.choice([0, 0, 1, 2])):  # upright boxes
        top, left = random.integers(200, size=2)
        height, width = random.integers(12, 170, size=2)
        labels[top : top + height, left : left + width] = labels.max() + 1
    strips = layouts.strips(random, random.choice([0, 0, 2, 4, 7]))
    if strips.any():
        labels = np.where(strips > 0, strips + labels.max(), labels * (random.random() < 0.4))
    return in_flat_colours(random, labels, strips > 0)


def thin_strips(random: Generator) -> Scene:
    """Draw many strips from 3 to 5 pixels wide, which the network would otherwise take for single walls."""
    labels = layouts.strips(random, int(random.integers(3, 10)), widest=5)
    return in_flat_colours(random, labels, labels > 0)


def in_flat_colours(random: Generator, labels: Labels, strips: NDArray[np.bool_]) -> Scene:
    """Give each label a colour or a grey that differs from the background's."""
    background = random.uniform(0, 1, 3) * random.choice([0.2, 1.0])
    steps = random.normal(size=(labels.max() + 1, 3))
    if random.random() < 0.4:
        background[:] = background[0]
        steps[:] = steps[:, :1]
    steps *= np.exp(random.uniform(-2.1, 0, (len(steps), 1))) / np.linalg.norm(steps, axis=1, keepdims=True)
    colours = np.where(np.abs(background + steps - 0.5) < 0.55, background + steps, background - steps)
    colours[0] = background
    image = colours[labels] + sometimes(random, 0.3, 0.06) * noise(random, 200)[..., None] * np.ones((*SHAPE, 1))
    grain = random.choice([0, 0.01, 0.03, 0.07])
    return Scene(photographed(random, image, sometimes(random, 0.5, 1.1), grain), labels, labels > 0, strips)
