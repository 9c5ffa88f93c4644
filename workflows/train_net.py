"""Rebuild the shipped network from an earlier one. A stopped run goes on from the files in its work folder."""

import argparse
import logging
import pickle
from dataclasses import replace
from pathlib import Path

import torch
from net_photographs import photograph_sheets

from dseg.detectors.models import describe, load_model
from dseg.training.net import colours, fields, onnx_files
from dseg.training.net.crops import TrainingSet
from dseg.training.net.fit import Recipe, fit
from dseg.training.net.model import ContourNetwork
from dseg.training.net.sheets import generated_sheets
from dseg.training.scenes import mosaics, objects

# Steps, and the first and last learning rate. Each stage draws new generated scenes.
STAGES = [(4000, 1e-2, 9e-3), (7400, 9e-3, 7.1e-3), (21000, 7e-3, 3e-5)]
THREADS = 2
BATCH = 6  # crops for each thread
ENCODER_PACE = 0.5
SCENES_PER_WEIGHT = 150
STRENGTH = 0.455  # the mean boundary chance above which regions stay apart by default

SCENES = {
    draw.__name__: draw
    for draw in (
        objects.fluorescent_nuclei,
        objects.stained_nuclei,
        objects.particles,
        objects.plain_shapes,
        objects.thin_strips,
        mosaics.walled_cells,
        mosaics.thick_walls,
        mosaics.spread_cells,
        mosaics.neurons,
        mosaics.farmland,
        mosaics.tissues,
    )
}


def kind(weight, zooms, recolour, **settings):
    """Describe a set whose sheets come later."""
    return TrainingSet((), weight, zooms, recolour=recolour, **settings)


def drawn(weight, zooms=(0.95, 1, 1.4), recolour=colours.as_drawn, **settings):
    """Describe a set of generated scenes, which are too small to turn freely."""
    return kind(weight, zooms, recolour, **{"turned_share": 0, "boundary_weight": 1.2} | settings)


# Weights are percentages of the crops. The boundary weights put every field's best threshold in one place.
SETS = {
    "bsds": kind(36, (0.65, 1, 1.5), colours.as_photograph, upright=True),
    "unlabelled_photographs": kind(33, (0.65, 1, 1.5), colours.as_photograph, upright=True),
    "naip_fields": kind(7, (0.4, 1, 1.3), colours.as_land, line_width=1, boundary_weight=1.8),
    "dubai": kind(5, (0.6, 1, 1.4), colours.as_land, line_width=1, boundary_weight=2.7, loss_weight=0.7),
    "farmland": drawn(3, (1, 1, 1), colours.as_land, line_width=0.7, boundary_weight=2.5),
    "pebbles": kind(0.5, (0.7, 1, 2), colours.as_photograph),
    "plain_shapes": drawn(2, (1, 1, 1), line_width=0.7, boundary_weight=2.5),
    "thin_strips": drawn(8.5, (1, 1, 1), line_width=0.7, boundary_weight=1.5),
    "slide": kind(2, (0.9, 1.2, 2.2), colours.as_stained, loss_weight=0.7),
    "tissues": drawn(1, line_width=1.2),
    "dsb2018_fluo": kind(8, (0.6, 1, 3), colours.as_fluorescence, line_width=0.7, boundary_weight=0.8, loss_weight=1.7),
    "fluorescent_nuclei": drawn(4.5, line_width=0.7),
    "emps": kind(5, (0.35, 1, 1.5), colours.as_particles, turned_share=0.5, boundary_weight=1, loss_weight=1.3),
    "particles": drawn(1.5),
    "dsb2018_histo": kind(8, (0.65, 1, 2), colours.as_stained, line_width=0.7, boundary_weight=1.2, loss_weight=1.2),
    "nuinsseg_merged": kind(
        7, (0.33, 0.65, 1.2), colours.as_stained, line_width=0.9, boundary_weight=1, loss_weight=1.2
    ),
    "stained_nuclei": drawn(5, line_width=0.7, boundary_weight=1),
    "walled_cells": drawn(4.5, loss_weight=0.6),
    "thick_walls": drawn(2.5, loss_weight=0.6),
    "spread_cells": drawn(1.5),
    "neurons": drawn(4, (0.95, 1, 1.6), line_width=1, boundary_weight=1.1, loss_weight=0.7),
    "gala3d": kind(
        2, (1.3, 2.2, 3.2), colours.as_section, turned_share=0.1, line_width=1.2, boundary_weight=1.3, loss_weight=0.6
    ),
}


def real_sheets(name, data, earlier):
    """Read the training part of a labelled set."""
    folder = data / "labelled" / name / "train"
    match name:
        case "naip_fields" | "pebbles":
            return fields.partly_drawn_sheets(folder, replace(earlier, pit_depth=0))
        case "nuinsseg_merged":  # no figure is reported on its val
            sheets = fields.joined_nuclei_sheets(folder) + fields.joined_nuclei_sheets(folder.with_name("val"))
            return fields.favouring_crowds(sheets)
        case "gala3d":
            return fields.section_sheets(folder)
        case "slide":
            return fields.slide_sheets(data / "samples" / "wsi" / "cmu_small_region.svs")
        case "dubai":
            return fields.labelled_sheets(folder, void=0)
    return fields.favouring_crowds(fields.labelled_sheets(folder, background=True))


def kept(file, make, *arguments):
    """Return what a function makes, which is kept in a file for a run that goes on."""
    if not file.exists():
        draft = file.with_suffix(".partial")
        draft.write_bytes(pickle.dumps(make(*arguments)))
        draft.replace(file)
    return pickle.loads(file.read_bytes())


def sets_for(stage, options, earlier):
    """Return every set with its sheets."""
    photographs = kept(options.work / "photographs", photograph_sheets, options.data / "BSDS500/data", options.packages)
    sheets = dict(zip(("bsds", "unlabelled_photographs"), photographs, strict=True))
    for name in SETS.keys() - sheets.keys():
        if name in SCENES:
            count = round(SCENES_PER_WEIGHT * SETS[name].weight)
            sheets[name] = kept(options.work / f"{name}-{stage}", generated_sheets, SCENES[name], count, stage)
        else:
            sheets[name] = kept(options.work / name, real_sheets, name, options.data, earlier)
    return [SETS[name]._replace(sheets=sheets[name]) for name in SETS]


def packaged(network, sets, start):
    """Return the model file. On photographs its chances mean what the earlier one's do, so the calibration is kept."""
    tunings = {
        mode: tuning._replace(threshold=round(float(start.tunings["none"].calibration(STRENGTH)), 2))
        for mode, tuning in start.tunings.items()
    }
    description = describe("net", "none", tunings, **onnx_files.SETTINGS, knows_foreground=True)
    return onnx_files.with_description(onnx_files.quantised(network, sets), description)


def parsed_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with BSDS500/, samples/wsi/ and labelled/")
    parser.add_argument("packages", type=Path, help="the folder into which Debian's packages were unpacked")
    parser.add_argument("start", help="the earlier model")
    parser.add_argument("work", type=Path, help="a folder for sheets, checkpoints, and the finished net.onnx")
    return parser.parse_args()


def main():
    options = parsed_options()
    options.work.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("dseg").setLevel(logging.INFO)
    torch.set_num_threads(1)  # a batch for each thread is faster than all threads on one batch

    start = load_model("net", options.start)
    torch.manual_seed(0)
    network = ContourNetwork()
    onnx_files.load_weights(network, start.detector.model)
    network.encoder.fix_finest_layers()
    for stage, (steps, rate, last_rate) in enumerate(STAGES, 1):
        sets = sets_for(stage, options, start.detector)
        recipe = Recipe(steps, start.identity, stage, BATCH, rate, last_rate, ENCODER_PACE, THREADS)
        fit(network, sets, recipe, options.work / f"stage-{stage}.checkpoint")
    (options.work / "net.onnx").write_bytes(packaged(network, sets, start))


if __name__ == "__main__":
    main()
