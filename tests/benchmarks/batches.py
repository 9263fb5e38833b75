"""200 images on one local worker and on two, through the command line. Run it as a script.

Each time is that of the whole command, with the cluster's start and the written pictures. First
the two workers begin with an empty cache, and numba's own log shows what they compile.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

IMAGES = int(sys.argv[1]) if len(sys.argv) > 1 else 200
SIDE, TARGET = 256, 0.6


def make_images(folder):
    random = np.random.default_rng(0)
    for number in range(IMAGES):
        blobs = ndimage.gaussian_filter(random.normal(size=(SIDE, SIDE)), 8) > 0.02
        counts = random.poisson(np.where(blobs, 9, 3)).astype(np.uint8)
        Image.fromarray(counts).save(folder / f"{number}.png")


def run(folder, pattern, workers, output, **environment):
    """The command's seconds, and what it printed."""
    command = [sys.executable, "-m", "gramc.cli", "run", "nuclei", f"N={pattern}", "--seed", "0"]
    command += ["--workers", str(workers), "-o", output]
    environment = {**os.environ, "GRAMC_CACHE": str(folder / "cache"), **environment}
    began = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True
    )
    return time.perf_counter() - began, done.stdout


def main(folder):
    make_images(folder)
    _, log = run(folder, "?.png", 2, "cold", NUMBA_DEBUG_CACHE="1", PYTHONUNBUFFERED="1")
    compiles = Counter(re.findall(r"data saved to '([^']*?)\.\d+\.nbc'", log))
    print(f"cold, two workers: {len(compiles)} kernels, compiled {compiles.total()} times in all")
    one, two = (run(folder, "*.png", workers, f"on{workers}")[0] for workers in (1, 2))
    same = all(
        path.read_bytes() == (folder / "on2" / path.parent.name / path.name).read_bytes()
        for path in folder.glob("on1/*/result.npz")
    )
    print(f"{IMAGES} images of {SIDE}²: one worker {one:.1f} s, two {two:.1f} s")
    print(f"ratio {two / one:.2f} (target {TARGET}); the results are {'' if same else 'NOT '}equal")
    again, printed = run(folder, "*.png", 2, "on2")
    print(f"a rerun takes {again:.1f} s: {printed.splitlines()[-1]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        main(Path(made))
