"""Cut a stored hierarchy into regions, and write them in the format of the file's extension."""

import argparse
from typing import Any

from dseg.cli import cluster

FORMATS = """what each extension holds, the default first:
  .tif       labels (a COG if georeferenced), ucm, overlay, mean
  .png       labels, ucm, overlay, mean
  .jpg       overlay, mean, ucm
  .zarr      labels (OME-Zarr 0.5, with the image)
  .gpkg .geojson   polygons
  .csv .parquet    table, adjacency
  .mat       ucm (Berkeley's ucm2)
  .npy       tree (a SciPy linkage matrix)
  .npz       tree (parents and altitudes, for Higra)"""


def add_cut_arguments(parser: Any) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument(
        "--threshold", type=float, metavar="T", help="keep boundaries stronger than T; one or several", **several
    )
    parser.add_argument(
        "--regions", type=int, metavar="N", help="cut into exactly N regions; one or several", **several
    )
    parser.add_argument("--min-size", type=int, metavar="PIXELS", help="leave no region smaller than this")


def cut_options(options: argparse.Namespace) -> dict[str, Any]:
    return {
        name: value for name in ("threshold", "regions", "min_size") if (value := getattr(options, name)) is not None
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = FORMATS, argparse.RawDescriptionHelpFormatter
    parser.add_argument("result", metavar="OUT.zarr")
    parser.add_argument("-o", "--out", required=True, metavar="FILE")
    add_cut_arguments(parser)
    parser.add_argument("--scribbles", metavar="FILE", help="spread the classes marked in a label image or in GeoJSON")
    parser.add_argument("--what", help="what to write, where a format can hold several things")
    parser.add_argument("--image", metavar="FILE", help="the image for an overlay or OME-Zarr, if it has moved")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    cluster.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    import dseg

    hierarchy = dseg.open(options.result)
    given = cut_options(options) | {name: getattr(options, name) for name in ("scribbles", "image", "overwrite")}
    with cluster.connected(options):
        hierarchy.export(options.out, options.what, **given)
