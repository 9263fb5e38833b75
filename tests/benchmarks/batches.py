"""Many images on one local worker and on two, through the command line."""

import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.measure import Figure, Table, command_line

IMAGES, SIDE = 200, 256


def make_images(folder):
    random = np.random.default_rng(0)
    for number in range(IMAGES):
        blobs = ndimage.gaussian_filter(random.normal(size=(SIDE, SIDE)), 8) > 0.02
        counts = random.poisson(np.where(blobs, 9, 3)).astype(np.uint8)
        Image.fromarray(counts).save(folder / f"{number}.png")


def run(folder, pattern, workers, output, **environment):
    words = ["run", "nuclei", f"N={pattern}", "--seed", 0, "--workers", workers, "-o", output]
    return command_line(*words, folder=folder, GRAMC_CACHE=str(folder / "cache"), **environment)


def row(folder):
    make_images(folder)
    # The two workers begin with an empty cache, and numba logs each kernel that they compile.
    log = run(folder, "?.png", 2, "cold", NUMBA_DUMP_LLVM="1", PYTHONUNBUFFERED="1").stdout
    compiles = Counter(re.findall(r"LLVM DUMP .*?(\w+_[0-9a-f]{32})\b", log))
    one, two = (run(folder, "*.png", workers, f"on{workers}").seconds for workers in (1, 2))
    unequal = sum(
        path.read_bytes() != (folder / "on2" / path.parent.name / path.name).read_bytes()
        for path in folder.glob("on1/*/result.npz")
    )
    return {
        "Images": IMAGES,
        "One worker, s": one,
        "Two, s": two,
        "Ratio": Figure(two / one, most=0.6),
        "Unequal results": Figure(unequal, most=0),
        "Kernels": Figure(len(compiles), least=1),
        "Compiles by two cold workers": Figure(compiles.total(), most=len(compiles)),
        "A rerun, s": run(folder, "*.png", 2, "on2").seconds,
    }


def batches(_):
    with tempfile.TemporaryDirectory() as folder:
        yield Table(
            f"Images of {SIDE}². Each time is the whole command's, with the cluster's start and "
            "the written pictures.",
            [row(Path(folder))],
        )
