"""Random changes of a crop's (3, y, x) values in 0..1, after the ways in which each kind of image varies."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from dseg.training.scenes.canvas import log_uniform, sometimes
from dseg.training.scenes.objects import stain_colours

Bands = NDArray[np.float32]
Recolouring = Callable[[Bands, Generator], Bands]

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def factors(random: Generator, spread: float, count: int = 3) -> Bands:
    """Return a factor about 1 for each band."""
    return np.exp(random.uniform(-spread, spread, (count, 1, 1))).astype(np.float32)


def waves(bands: Bands, random: Generator, count: int) -> Bands:
    """Return smooth noise of about unit deviation, with `count` blobs across the crop."""
    coarse = Image.fromarray(random.standard_normal((count, count), np.float32))
    return np.asarray(coarse.resize(bands.shape[:0:-1], Image.Resampling.BICUBIC))


def refocused(bands: Bands, random: Generator, chance: float) -> Bands:
    """Sometimes blur or sharpen."""
    if random.random() > chance:
        return bands
    width = random.uniform(0.6, 1.4)
    blurred = ndimage.gaussian_filter(bands, (0, width, width), truncate=2.5)
    return np.asarray(blurred if random.random() < 0.6 else bands + random.uniform(0.5, 1.5) * (bands - blurred))


def grainy(bands: Bands, random: Generator, chance: float, most: float) -> Bands:
    """Sometimes add a sensor's noise."""
    if random.random() > chance:
        return bands
    return bands + random.uniform(0, most) * random.standard_normal(bands.shape, np.float32)


def as_photograph(bands: Bands, random: Generator) -> Bands:
    """Change saturation, white balance, gamma and contrast a little. A few crops turn grey, or swap bands."""
    grey = np.tensordot(LUMA, bands, 1)[None]
    kind = random.random()
    if kind < 0.16:
        bands = grey
    else:
        bands = (grey + (bands - grey) * random.uniform(0.7, 1.35)) * factors(random, 0.07)
        bands = bands[random.permutation(3)] if kind > 0.92 else bands
    bands = bands.clip(0, 1) ** factors(random, 0.3, 1)
    bands = (bands - 0.43) * random.uniform(0.7, 1.25) + 0.43 + random.uniform(-0.08, 0.08)
    return grainy(bands, random, 0.08, 0.05)


def as_land(bands: Bands, random: Generator) -> Bands:
    """Like a photograph, but often with each band stretched by itself and in any order, as false colour is."""
    if random.random() < 0.35:
        mean = bands.mean(axis=(1, 2), keepdims=True)
        bands = ((bands - mean) * factors(random, 0.4) * 1.3 + mean * factors(random, 0.4))[random.permutation(3)]
    return as_photograph(refocused(bands, random, 0.15), random)


def as_micrograph(bands: Bands, random: Generator) -> Bands:
    """Change gain, offset, gamma, focus, noise and the evenness of the light widely."""
    if (bands[0] == bands[1]).all() and (bands[0] == bands[2]).all():
        bands = bands[:1]
    bands = refocused(bands, random, 0.25).clip(0, 1) ** log_uniform(random, 0.55, 1.4)
    bands = bands * log_uniform(random, 0.45, 1.5) / max(float(bands.max()), 0.5)
    if random.random() < 0.4:
        light = waves(bands, random, 2)
        bands = bands * np.exp(random.uniform(0, 0.35) * light) + random.uniform(0, 0.06) * (light + 1.5)
    return grainy(bands + sometimes(random, 0.3, 0.2), random, 0.3, 0.06)


def as_fluorescence(bands: Bands, random: Generator) -> Bands:
    """Like any micrograph, and sometimes inverted, or shown in some bands only."""
    bands = as_micrograph(bands, random)
    kind = random.random()
    if kind < 0.08:
        return 1 - bands
    if kind > 0.85:
        tint = random.permutation([1, sometimes(random, 0.5), sometimes(random, 0.3)]).astype(np.float32)
        return grainy(bands * tint[:, None, None], random, 0.5, 0.04)
    return bands


def as_particles(bands: Bands, random: Generator) -> Bands:
    """Like any micrograph, and often inverted."""
    return as_micrograph(1 - bands if random.random() < 0.25 else bands, random)


def as_section(bands: Bands, random: Generator) -> Bands:
    """Like any micrograph, with the fine grain of a section in a transmission electron microscope."""
    bands = bands[:1] + sometimes(random, 0.7, 0.11) * waves(bands, random, int(random.integers(70, 200)))
    return as_micrograph(np.broadcast_to(bands, (3, *bands.shape[1:])), random)


def tissue_texture(bands: Bands, random: Generator) -> Bands:
    """Return a density about 1, with grain, thin walls and clefts in random amounts."""
    grain = waves(bands, random, int(random.integers(40, 110))) + waves(bands, random, int(random.integers(10, 40)))
    walls = np.exp(-((waves(bands, random, int(random.integers(12, 36))) / 0.25) ** 2))
    clefts = (grain + random.uniform(1, 4)).clip(0, 1)
    return np.asarray(np.exp(random.uniform(0, 0.3) * grain) * clefts + sometimes(random, 0.4, 1.2) * (walls - 0.2))


def as_stained(bands: Bands, random: Generator) -> Bands:
    """Take haematoxylin and eosin apart, and mostly put them together again in other amounts and hues."""
    density = -np.log(bands.clip(0.02, 1))
    if random.random() < 0.6:
        # Only haematoxylin absorbs much red; eosin is the green that is left.
        stains = np.array([density[0] / 0.65, density[1] - density[0]])
        stains -= np.quantile(stains[:, ::8, ::8], 0.03, axis=(1, 2), keepdims=True)
        strongest = max(float(np.quantile(stains[0, ::4, ::4], 0.995)), 0.7)
        haematoxylin = stains[0] / strongest
        smooth = ndimage.uniform_filter(haematoxylin, 7)
        # Sharper optics show a nucleus with a darker rim and a paler middle.
        haematoxylin += sometimes(random, 0.5, 1.5) * (haematoxylin - smooth)
        clutter = 1 + (tissue_texture(bands, random) - 1) * (1.6 - 3 * smooth).clip(0.15, 1)
        stains[0] = haematoxylin * random.uniform(1.1, 2.8) + log_uniform(random, 0.05, 0.9) * clutter
        stains[1] = stains[1] * random.uniform(0.3, 1.3) + random.uniform(0, 0.8) * clutter
        density = np.tensordot(stain_colours(random).T.astype(np.float32), stains, 1)
    bands = np.exp(-density * factors(random, 0.25, 1) * factors(random, 0.1)) * factors(random, 0.05)
    if random.random() < 0.05:
        bands = np.tensordot(LUMA, bands, 1)[None]
    return grainy(refocused(bands, random, 0.35), random, 0.2, 0.03)


def as_drawn(bands: Bands, random: Generator) -> Bands:
    """Change only gain and gamma, for generated scenes that vary enough by themselves."""
    return np.asarray(bands ** factors(random, 0.35, 1) * factors(random, 0.2, 1))
