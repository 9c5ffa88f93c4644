"""The network in stages and blocks, against the same network in one piece."""

import numpy as np
import pytest
from scenes import photograph

import dseg
from dseg.detectors import net, net_stages
from dseg.detectors.band_groups import has_constant_squares
from dseg.detectors.models import shipped_model
from dseg.grid import Box

IMAGE = photograph(301, 405)


def in_small_blocks(monkeypatch):
    monkeypatch.setattr(net, "MOST_AT_ONCE", 0)
    monkeypatch.setattr(net_stages, "STAGES", tuple(stage._replace(block=100) for stage in net_stages.STAGES))
    monkeypatch.delattr(net.Network, "quarters")  # so that nothing can run in one piece


@pytest.mark.parametrize("wanted", [Box(0, 0, 301, 405), Box(45, 39, 250, 399), Box(300, 3, 301, 4)])
@pytest.mark.parametrize("bands", [1, 3])
def test_blocks_give_the_same_bits(wanted, bands, monkeypatch):
    detector = shipped_model("net").detector
    pixels = np.moveaxis(IMAGE, 2, 0)[:bands]
    signal, foreground = detector.with_foreground(pixels)
    in_small_blocks(monkeypatch)
    found = detector.with_foreground(pixels, wanted)
    np.testing.assert_array_equal(found[0], signal[:, *wanted.slices])
    np.testing.assert_array_equal(found[1], foreground[wanted.slices])


def test_tiles_in_blocks_give_the_same_hierarchy(monkeypatch):
    whole = dseg.segment(IMAGE, "net")
    in_small_blocks(monkeypatch)
    tiled = dseg.segment(IMAGE, "net", tile=256)
    np.testing.assert_array_equal(tiled.ucm2(), whole.ucm2())
    np.testing.assert_array_equal(tiled.labels(objects=True), whole.labels(objects=True))


@pytest.mark.parametrize("radius", [0, 5, 17, 60])
def test_the_sample_misses_no_constant_square(radius):
    random = np.random.default_rng(radius)
    assert not has_constant_squares(np.ones((200, 210), bool), radius)
    for y, x in [(0, 0), (199, 209), *random.integers(200, size=(30, 2))]:
        varying = np.ones((200, 210), bool)
        varying[Box(y, x, y + 1, x + 1).grown(radius, varying.shape).slices] = False
        assert has_constant_squares(varying, radius)
