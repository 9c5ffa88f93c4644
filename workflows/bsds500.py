"""Reproduce the two papers' tables on BSDS500. A run that is stopped goes on where it was."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

# Each row's method, and the paper's figures for it.
ROWS = {
    "Canny-owt-ucm": ("canny", "none", ".60 .64 .58 .49 .79 2.19"),
    "gPb-owt-ucm": ("gpb", "full", ".73 .76 .73 .59 .83 1.69"),
    "gPb-owt-ucm, reduced": ("gpb", "reduced", ""),
    "DC-Seg": ("dcseg", "none", ".73 .76 .76 .583 .821 1.749"),
    "DC-Seg-appr": ("dcseg", "reduced", "- - - .594 .822 1.690"),
    "DC-Seg-full": ("dcseg", "full", "- - - .594 .822 1.683"),
    "net": ("net", "none", ""),
}
COLUMNS = {"ods": "ODS", "ois": "OIS", "ap": "AP", "cover": "Covering", "pri": "PRI", "vi": "VI"}


def dseg(*arguments: object) -> str:
    command = subprocess.run([sys.executable, "-m", "dseg", *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    return command.stdout if command.returncode == 0 else sys.exit(command.returncode)


parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --workers, go to dseg.")
parser.add_argument("dataset", type=Path, help="the folder with images/ and groundTruth/, or the BSDS500 above it")
parser.add_argument("out", type=Path)
parser.add_argument("--split", default="test")
options, cluster = parser.parse_known_args()
data = options.dataset / "data" if (options.dataset / "data").is_dir() else options.dataset

lines = [f"| | {' | '.join(COLUMNS.values())} |", "|---" * (1 + len(COLUMNS)) + "|"]
for name, (method, spectral, published) in ROWS.items():
    results = options.out / options.split / f"{method}-{spectral}"
    dseg("batch", data / "images" / options.split, "-o", results, "--method", method, "--spectral", spectral, *cluster)
    figures = json.loads(dseg("evaluate", results, "--truth", data / "groundTruth" / options.split, "--json", *cluster))
    lines.append(f"| {name} | {' | '.join(f'{figures[column]:.3f}' for column in COLUMNS)} |")
    if published and options.split == "test":
        lines.append(f"| the paper's | {' | '.join(published.split())} |")
print(table := "\n".join(lines))
(options.out / f"{options.split}.md").write_text(table + "\n")
