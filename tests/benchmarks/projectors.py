"""An ML-EM iteration with the projectors, beside one with a stored scipy.sparse matrix.

Run as `python tests/benchmarks/projectors.py`. Both sides use float32 and one thread.

The peer holds a CSR matrix for each direction, and the memory given for it is that of one. Its
entries are the pixels' exact shares of the same bins. It drops what lies past three sigmas of the
time-of-flight spread, where the projector goes to four, so it has the fewer entries to multiply.
Where the two matrices would pass `PEER_BYTES`, both sides are timed on an even subset of the views.
"""

import math
import time
import tracemalloc

import numpy as np
from scipy import sparse

from gramc.operators import make_operator
from gramc.operators.geometry import centred
from gramc.operators.profiles import SIGMA_PER_FWHM, Profile

FIELD_CM = 32
TIMING = {"tof_width": 2.0, "tof_fwhm": 7.5}
TOF_BINS = 25
PEER_BYTES = 2.8e9  # building them takes half as much again
ROUNDS = 9


def nearby_shares(profile, places, count, width, reach):
    """For each place, the bins within reach of it and its share in each."""
    first = np.ceil((places - reach) / width + count / 2 - 1)[:, None]
    bins = first + np.arange(math.ceil(2 * reach / width) + 1)
    distance = (bins - (count - 1) / 2) * width - places[:, None]
    kept = (bins >= 0) & (bins < count) & (np.abs(distance) < reach + width / 2)
    return bins.astype(np.int32), (profile.share(distance, width) * kept).astype(np.float32)


def view_matrix(angle, side, bins, tof_bins):
    pixel, cos, sin = FIELD_CM / side, math.cos(angle), math.sin(angle)
    x, y = (grid.ravel() for grid in np.meshgrid(centred(side), -centred(side)))
    shadow = Profile(max(abs(cos), abs(sin)), min(abs(cos), abs(sin)), 0)
    rows, weights = nearby_shares(shadow, x * cos + y * sin, bins, 1, shadow.reach)
    if tof_bins:
        sigma, width = TIMING["tof_fwhm"] * SIGMA_PER_FWHM / pixel, TIMING["tof_width"] / pixel
        spread = Profile(1, 0, sigma)
        along, shares = nearby_shares(spread, y * cos - x * sin, tof_bins, width, 3 * sigma)
        rows = (rows[:, :, None] * tof_bins + along[:, None]).reshape(side**2, -1)
        weights = (weights[:, :, None] * shares[:, None]).reshape(side**2, -1)
    kept = weights > 0
    entries = weights[kept] * pixel, (rows[kept], np.nonzero(kept)[0].astype(np.int32))
    return sparse.csr_array(entries, shape=(bins * (tof_bins or 1), side**2))


def bytes_of(matrix):
    return matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes


def em_step(forward, adjoint, image):
    counts = forward(image) * np.float32(1.1)
    scale = image / adjoint(np.ones_like(counts))
    return lambda: scale * adjoint(counts / (forward(image) + np.float32(1e-6)))


def peak_bytes(make, image):
    """The tables, and all that a forward and a back projection allocate, their results too."""
    make().adjoint(make().forward(image))  # compiles
    tracemalloc.start()
    operator = make()
    operator.forward(image)
    tracemalloc.reset_peak()
    operator.adjoint(operator.forward(image))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def seconds(job):
    started = time.process_time()
    job()
    return time.process_time() - started


def compare(side, views, tof_bins):
    bins = math.ceil(side * math.sqrt(2)) + 1
    every = math.ceil(2 * views * bytes_of(view_matrix(0.6, side, bins, tof_bins)) / PEER_BYTES)
    angles = (np.pi * np.arange(views) / views)[::every]
    matrix = sparse.vstack([view_matrix(angle, side, bins, tof_bins) for angle in angles], "csr")
    transposed = matrix.T.tocsr()
    assert (matrix.dtype, matrix.indices.dtype) == (np.float32, np.int32)

    def make():
        name, timing, along = ("tof_radon", TIMING, [tof_bins]) if tof_bins else ("radon", {}, [])
        arguments = {"pixel": FIELD_CM / side, "angles": angles, **timing}
        return make_operator(name, arguments, (side, side), (len(angles), bins, *along), 1)

    operator = make()
    image = np.random.default_rng(0).uniform(0.5, 1.5, (side, side)).astype(np.float32)
    stored = matrix @ image.ravel()
    apart = np.linalg.norm(operator.forward(image).ravel() - stored) / np.linalg.norm(stored)
    steps = (
        em_step(operator.forward, operator.adjoint, image),
        em_step(matrix.dot, transposed.dot, image.ravel()),
    )
    # They take turns, so that a change in the machine's load falls on both.
    ours, peers = np.min([[seconds(step) for step in steps] for _ in range(ROUNDS)], axis=0)
    memory = peak_bytes(make, image)
    print(
        f"{side}² {'TOF' if tof_bins else '   '} {len(angles):3} of {views:3} views: "
        f"{ours * 1e3:5.2f} ms against {peers * 1e3:5.1f}, {peers / ours:4.1f} times as fast; "
        f"{memory / 1e6:4.1f} MB against {bytes_of(matrix) / 1e6:3.0f}, "
        f"1/{bytes_of(matrix) / memory:.0f}; projections {apart:.2%} apart"
    )


if __name__ == "__main__":
    print("Targets: twice as fast, in 1/10 of the memory.")
    for tof_bins in (0, TOF_BINS):
        for side in (128, 256):
            for views in (96, 180):
                compare(side, views, tof_bins)
