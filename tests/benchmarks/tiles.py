"""`--tile` against the whole image, and its time and memory as the image grows."""

import json
import sys
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
import tifffile
import zarr
from scipy import ndimage

import gramc
from benchmarks.measure import Figure, Table, command_line, python

BLOCK, PAGE_TILE = 2048, 512
VOLUME = """
field C[z, y, x] in {0, 1}
observe N[z, y, x] ~ Poisson(3 + 3 * C[z, y, x])
energy 0.4 * (C[z, y, x] != C[z+1, y, x])
energy 0.8 * ((C[z, y, x] != C[z, y+1, x]) + (C[z, y, x] != C[z, y, x+1]))
run map
"""
COUNTED = """
let inside[i, j] = C[i, j] == object
let objects[i, j] = components(inside)
"""
# A process of its own asks, since a child's peak begins at its parent's size.
PEAK = """import resource, subprocess, sys
status = subprocess.run([sys.executable, "-m", "gramc.cli", *sys.argv[1:]]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


def discs():
    """A periodic block with discs of radius 10, of which some touch."""
    centres = np.random.default_rng(0).random((BLOCK, BLOCK)) < 1 / 2000
    distance = ndimage.distance_transform_edt(~np.pad(centres, 16, "wrap"))[16:-16, 16:-16]
    return 1 / (1 + np.exp(np.minimum(distance - 10, 30)))


def write_slide(path, side, rates):
    """A compressed TIFF in tiles, each with noise of its own, which is never held whole."""
    random, corners = np.random.default_rng(side), range(0, side, PAGE_TILE)
    parts = (
        random.poisson(rates[i % BLOCK :, j % BLOCK :][:PAGE_TILE, :PAGE_TILE]).astype(np.uint8)
        for i in corners
        for j in corners
    )
    layout = {"tile": (PAGE_TILE,) * 2, "compression": "zlib", "compressionargs": {"level": 1}}
    tifffile.imwrite(path, parts, shape=(side, side), dtype=np.uint8, **layout)


def against_whole(folder, title, model, image, tile, *more):
    words = ["run", model, f"N={image}", "--seed", 0, "--threads", 1, "--json", *more]
    whole, tiled = (
        json.loads(command_line(*words, *own, folder=folder).stdout)
        for own in (["-o", "whole"], ["-o", "tiled", "--tile", tile])
    )
    labels = np.load(folder / "whole/result.npz")["C"]
    gap = (tiled["energy"] - whole["energy"]) / abs(whole["energy"])
    counts = [
        len(table.read_text().splitlines()) - 1 if table.exists() else None
        for table in (folder / "whole/objects.csv", folder / "tiled/objects.csv")
    ]
    return {
        "Model": title,
        "Tiles": tiled["diagnostics"]["tiles"],
        "Energy off by": Figure(abs(gap), ".4%", most=0.001),
        "Labels that differ": Figure(
            np.mean(zarr.open(folder / "tiled/C.zarr")[...] != labels), ".4%"
        ),
        "Objects, whole": counts[0],
        "Tiled": counts[1],
    }


def agreement(folder, shapes):
    write_slide(folder / "dim.tif", 1536, 3 + 6 * shapes)
    write_slide(folder / "bright.tif", 1024, 20 + 80 * shapes)
    random = np.random.default_rng(1)
    blobs = ndimage.gaussian_filter(random.normal(size=(96, 128, 128)), 4) > 0.005
    np.save(folder / "volume.npy", random.poisson(3 + 3 * blobs).astype(np.uint8))
    (folder / "volume.gram").write_text(VOLUME)
    yield against_whole(folder, "`nuclei`, 1,536²", "nuclei", "dim.tif", 256)
    yield against_whole(folder, "`nuclei_objects`, 1,024²", "nuclei_objects", "bright.tif", 256)
    yield against_whole(folder, "Potts, 96 × 128²", "volume.gram", "volume.npy", 48)


def growth(folder, model, rates, sides, *more):
    (folder / "counted.gram").write_text(gramc.bundled()["nuclei"].read_text() + COUNTED)
    first = None
    for side in sides:
        write_slide(folder / "slide.tif", side, rates)
        words = ["run", model, "N=slide.tif", "--tile", 1024, "--threads", 1, "-o", side, *more]
        ran = python("-c", PEAK, *words, folder=folder)
        peak = int(ran.stdout.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
        cost = ran.cpu_seconds / side**2 * 1e6
        first = first or cost
        yield {
            "Model": f"`{model}`",
            "Side": side,
            "Seconds": ran.seconds,
            "CPU seconds a megapixel": cost,
            "Against the smallest": Figure(cost / first, most=1.2),
            "Largest process, GB": Figure(peak / 1e9, most=2),
        }


GROWTH = "Whole commands with `--tile 1024`, on a compressed TIFF"
COUNTING = "`counted.gram` is `nuclei` with `components`."


def tiles(_):
    with tempfile.TemporaryDirectory() as name:
        folder, shapes = Path(name), discs()
        yield Table("Tiles against the whole image, under `map`.", agreement(folder, shapes))
        rows = growth(folder, "counted.gram", 3 + 6 * shapes, (4096, 8192))
        yield Table(f"{GROWTH}, in one process. {COUNTING}", rows)


def whole_slide(_):
    with tempfile.TemporaryDirectory() as name:
        folder, shapes = Path(name), discs()
        rows = chain(
            growth(folder, "counted.gram", 3 + 6 * shapes, (5000, 20_000), "--workers", 1),
            growth(folder, "nuclei_objects", 20 + 80 * shapes, (3072,), "--workers", 1),
        )
        yield Table(f"{GROWTH}, on one worker. {COUNTING}", rows)
