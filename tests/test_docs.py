import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
    assert len(list(tmp_path.iterdir())) > 1


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert len(links) > 10
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_demo_writes_its_pictures(tmp_path):
    subprocess.run([sys.executable, ROOT / "workflows" / "demo.py", tmp_path], check=True)
    assert (255, 235, 0) in [colour for _, colour in Image.open(tmp_path / "overlay.png").getcolors(1 << 20)]
