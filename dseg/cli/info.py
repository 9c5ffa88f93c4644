"""Describe a stored result."""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="OUT.zarr")
    parser.add_argument("--json", action="store_true", help="print all that is recorded, as JSON")


def run(options: argparse.Namespace) -> None:
    import dseg

    hierarchy = dseg.open(options.result)
    facts = hierarchy.attributes | {
        "regions": hierarchy.count(),
        "basins": hierarchy.count(regions=2**32 - 1),
        "islands": hierarchy.count(threshold=1),
    }
    if options.json:
        print(json.dumps(facts, indent=1))
        return
    print(f"shape: {hierarchy.shape[0]} x {hierarchy.shape[1]}")
    for name in [
        "source",
        "bands",
        "ranges",
        "method",
        "model",
        "scale",
        "spectral",
        "tile",
        "threshold",
        "regions",
        "basins",
        "islands",
        "pixel_size",
        "unit",
        "format",
    ]:
        if facts.get(name) not in (None, "", []):
            print(f"{name.replace('_', ' ')}: {facts[name]}")
    print(f"georeferenced: {'yes' if 'georeference' in facts else 'no'}")
