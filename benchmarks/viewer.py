"""The time from a slider's move, or a stroke's end, to the new picture in headless Chromium."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from common import high_water, mosaic

import dseg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browsing import MODEL, browser, drag, load, viewer

TIMER = f"""() => {{
    for (const kind of ['keydown', 'pointerup']) addEventListener(kind, () => window.since = performance.now(), true)
    const stop = () => window.took = performance.now() - since
    {MODEL}('screen').properties.data.change.connect(() => requestAnimationFrame(() => setTimeout(stop)))
}}"""


def answer(page, action):
    page.wait_for_timeout(300)
    page.evaluate("window.took = 0")
    action()
    return page.wait_for_function("window.took", polling=250).json_value()


def measure(page, folder, side):
    result = dseg.segment(
        mosaic(folder / f"mosaic-{side}-0.0.zarr", side), out=folder / f"result-{side}.zarr", overwrite=True
    )
    start, random = time.perf_counter(), np.random.default_rng(0)
    with viewer(folder / f"result-{side}.zarr") as (address, server):
        load(page, address)
        opening, times = time.perf_counter() - start, {}
        page.evaluate(TIMER)
        for layer in ("Boundaries", "Mean colour"):
            page.get_by_text(layer).click()
            page.get_by_role("slider").focus()
            times[layer] = [answer(page, lambda: page.keyboard.press("ArrowLeft")) for _ in range(9)]
        page.get_by_role("button", name="Draw").click()
        for value in range(1, 10):
            page.get_by_role("textbox").fill(str(value))
            page.keyboard.press("Enter")
            begin = side * random.uniform(0.25, 0.75, 2)
            drag(page, begin.tolist(), (begin + side * random.uniform(-0.2, 0.2, 2)).tolist())
            times.setdefault("stroke", []).append(answer(page, page.mouse.up))
        medians = " | ".join(f"{np.median(some):.0f}" for some in times.values())
        print(
            f"| {np.prod(result.shape) / 1e6:.0f} MP | {medians} | {opening:.1f} | {high_water(server.pid) / 1e9:.2f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the mosaics and their results, which are kept")
    print("| Result | Slider, ms | Mean colours | Stroke, ms | Opening, s | Server, GB |\n|---|---|---|---|---|---|")
    with browser() as page:
        for side in (1024, 10_240):
            measure(page, parser.parse_args().folder, side)
