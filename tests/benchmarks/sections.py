"""The list of sections. Each is a function of the options that yields tables and lines of text."""

import os
import sys
import traceback
from importlib import import_module
from typing import NamedTuple

from benchmarks.measure import Table, failure, missing, show


class Section(NamedTuple):
    module: str  # its function has the section's name
    data: str = ""  # the folder that it needs, within --data
    packages: tuple[str, ...] = ()  # without which it has nothing to show


SPEED = {
    "sites": Section("sites"),
    "clusters": Section("clusters"),
    "cold_glass": Section("calibration"),
    "lines": Section("lines"),
    "sequences": Section("sequences"),
    "automata": Section("automata"),
    "lowest": Section("lowest"),
    "seeded": Section("searches", packages=("maxflow",)),
    "glasses": Section("searches", packages=("dwave",)),
    "layers": Section("searches"),
    "evidence": Section("evidence"),
    "em": Section("projectors"),
    "rays": Section("list_mode"),
    "curves": Section("curves"),
    "particles": Section("particles", packages=("laptrack", "trackpy")),
    "capacity": Section("capacity"),
    "growth": Section("growth"),
    "fresh": Section("fresh"),
    "untuned": Section("untuned"),
    "startup": Section("startup"),
}
STUDIES = {
    "projectors": Section("projectors"),
    "convex": Section("convex"),
    "calibration": Section("calibration"),
    "subsets": Section("reconstruction"),
    "heart": Section("reconstruction"),
    "priors": Section("priors"),
    "other_priors": Section("priors"),
    "lesions": Section("priors"),
    "list_mode": Section("list_mode"),
    "thorax": Section("reconstruction", "pet"),
    "measured": Section("reconstruction", "pet"),
    "nuclei": Section("segmentation", "nuclei", ("skimage",)),
    "cameras": Section("cameras", "nuclei", ("skimage",)),
    "large_field": Section("cameras", "nuclei", ("skimage",)),
    "objects": Section("objects", "nuclei", ("skimage", "sklearn")),
    "axons": Section("segmentation", "axons", ("skimage", "sklearn")),
    "min_cuts": Section("searches", packages=("maxflow",)),
    "large_tagger": Section("training", packages=("pycrfsuite",)),
    "ten_layers": Section("training", packages=("sklearn",)),
    "baum_welch": Section("training", "sequences", ("hmmlearn",)),
    "treebank_tagger": Section("training", "sequences", ("pycrfsuite",)),
    "fitted_axons": Section("segmentation", "axons", ("skimage", "sklearn")),
    "grouping": Section("curves"),
    "thick": Section("thick"),
    "point_clouds": Section("thick", "curves"),
    "outlines": Section("shapes", packages=("sklearn",)),
    "tracks": Section("curves", "curves"),
    "batches": Section("batches", packages=("distributed",)),
    "tiles": Section("tiles", packages=("distributed", "zarr")),
    "whole_slide": Section("tiles", packages=("distributed", "zarr")),
    "gpu": Section("gpu"),
}
SECTIONS = SPEED | STUDIES
GROUPS = {"speed": list(SPEED), "studies": list(STUDIES)}
# These multiply matrices on both sides of a comparison that is meant for one thread.
ONE_BLAS_THREAD = (
    "training",
    "convex",
    "fresh",
    "capacity",
    "evidence",
    "lines",
    "list_mode",
    "priors",
    "objects",
    "projectors",
    "reconstruction",
)


def parts(name, asked):
    section = SECTIONS[name]
    if section.data and not (asked.data and (asked.data / section.data).is_dir()):
        return [f"Skipped: it needs `--data FOLDER`, with `{section.data}/` in it."]
    if section.module in ONE_BLAS_THREAD:
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    return missing(*section.packages) or getattr(
        import_module(f"benchmarks.{section.module}"), name
    )(asked)


def run(name, asked):
    """Prints a section, and gives its figures. It needs a process that has not imported numpy."""
    found = {"tables": [], "notes": [], "misses": []}
    try:
        for part in parts(name, asked):
            if isinstance(part, Table):
                rows, misses = show(part)
                found["tables"].append({"title": part.title, "rows": rows})
                found["misses"] += misses
            else:
                print(f"\n{part}")
                found["notes"].append(part)
    except Exception as error:  # the other sections can still run
        traceback.print_exc()
        print(f"\n{failure(error)}")
        found["misses"].append(failure(error))
    sys.stdout.flush()
    return found
