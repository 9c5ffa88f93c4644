"""Drive `dseg view` in headless Chromium, for tests and benchmarks."""

import contextlib
import shutil
import subprocess
import sys

from playwright.sync_api import sync_playwright

FLAGS = "--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"
MODEL = "Bokeh.documents[0].get_model_by_name"


@contextlib.contextmanager
def viewer(result):
    """Yield the page's address and the server's process."""
    command = sys.executable, "-m", "dseg", "view", result, "--no-browser"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[0], server
        finally:
            server.terminate()


@contextlib.contextmanager
def browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS) as chromium,
    ):
        yield chromium.new_page(viewport={"width": 1280, "height": 720})


def load(page, address):
    page.goto(address)
    page.wait_for_function(f"window.Bokeh?.documents.length && {MODEL}('screen').data.image.length")


def on_screen(page, x, y):
    """Return where a point of the image is in the window."""
    return page.evaluate(
        f"""([x, y]) => {{
            const view = Bokeh.index.find_one({MODEL}('plot')), corner = view.el.getBoundingClientRect()
            return [corner.left + view.frame.x_scale.compute(x), corner.top + view.frame.y_scale.compute(y)]
        }}""",
        [x, y],
    )


def drag(page, start, stop):
    """Drag between two points of the image, and leave the button down."""
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *stop), steps=8)
