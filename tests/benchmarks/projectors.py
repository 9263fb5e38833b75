"""ML-EM beside one with a stored scipy.sparse matrix. Both sides use float32 and one thread.

The peer holds a CSR matrix for each direction, and the memory given for it is that of one. Its
entries are the pixels' exact shares of the same bins. It drops what lies past three sigmas of the
time-of-flight spread, where the projector goes to four, so it has the fewer entries to multiply.
Where the two matrices would be too large, both sides are timed on an even subset of the views.
"""

import math
import tracemalloc

import numpy as np
from scipy import sparse

import gramc
from benchmarks.measure import Figure, Table, peak_bytes, race
from benchmarks.reconstruction import scanner_text, solved
from gramc.demos.tomography import heart_scan, nrmse
from gramc.operators import make_operator
from gramc.operators.geometry import centred
from gramc.operators.profiles import SIGMA_PER_FWHM, Profile

FIELD_CM = 32
TIMING = {"tof_width": 2.0, "tof_fwhm": 7.5}
CASES = [(side, views, tof) for tof in (0, 25) for side in (128, 256) for views in (96, 180)]
STEPS = 50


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


class Stored:
    """The peer's matrices, in at most `room` bytes. Building them takes half as much again."""

    def __init__(self, side, views, tof_bins, room):
        bins = math.ceil(side * math.sqrt(2)) + 1
        every = math.ceil(2 * views * bytes_of(view_matrix(0.6, side, bins, tof_bins)) / room)
        self.angles = (np.pi * np.arange(views) / views)[::every]
        self.matrix = sparse.vstack(
            [view_matrix(angle, side, bins, tof_bins) for angle in self.angles], "csr"
        )
        self.transposed = self.matrix.T.tocsr()
        assert (self.matrix.dtype, self.matrix.indices.dtype) == (np.float32, np.int32)
        self.shape = (len(self.angles), bins, *[tof_bins] * bool(tof_bins))
        self.case = f"{side}², {len(self.angles)} of {views} views" + ", TOF" * bool(tof_bins)

    def row(self, seconds, memory, apart):
        ours, theirs = seconds
        return {
            "Case": self.case,
            "gramc, ms": ours * 1e3,
            "Matrix, ms": theirs * 1e3,
            "Times as fast": Figure(theirs / ours, least=2),
            "gramc, MB": memory / 1e6,
            "One matrix over that": Figure(bytes_of(self.matrix) / memory, least=10),
            "Results apart": Figure(float(apart), ".2%"),
        }


def em_step(forward, adjoint, image):
    counts = forward(image) * np.float32(1.1)
    scale = image / adjoint(np.ones_like(counts))
    return lambda: scale * adjoint(counts / (forward(image) + np.float32(1e-6)))


def projection_bytes(make, image):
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


def compare_step(side, views, tof_bins):
    stored = Stored(side, views, tof_bins, 2.8e9)

    def make():
        name, timing = ("tof_radon", TIMING) if tof_bins else ("radon", {})
        arguments = {"pixel": FIELD_CM / side, "angles": stored.angles, **timing}
        return make_operator(name, arguments, (side, side), stored.shape, 1)

    operator = make()
    image = np.random.default_rng(0).uniform(0.5, 1.5, (side, side)).astype(np.float32)
    apart = nrmse(operator.forward(image).ravel(), stored.matrix @ image.ravel())
    steps = (
        em_step(operator.forward, operator.adjoint, image),
        em_step(stored.matrix.dot, stored.transposed.dot, image.ravel()),
    )
    return stored.row(race(steps, 9), projection_bytes(make, image), apart)


def compare_call(side, views, tof_bins):
    stored = Stored(side, views, tof_bins, 2e9)
    matrix, transposed = stored.matrix, stored.transposed
    means = matrix @ heart_scan(3e5, 0, 1, False, side).truth.ravel()
    counts = np.random.default_rng(0).poisson(means * 3e6 / means.sum()).astype(np.float32)
    text = scanner_text(tof_bins, FIELD_CM / side, ", angles=theta")
    model, images = gramc.compile(f"input theta[view]\n{text}"), {}
    data = {"M": counts.reshape(stored.shape), "theta": stored.angles, "y": side, "x": side}

    def ours():
        images["ours"] = solved(model, data, method="em", sweeps=STEPS)

    def peer():
        image, sensitivity = np.ones(side**2, np.float32), transposed @ np.ones_like(counts)
        for _ in range(STEPS):
            image *= transposed @ (counts / (matrix @ image + np.float32(1e-9))) / sensitivity
        images["peer"] = image.reshape(side, side)

    ours()
    memory = peak_bytes(ours)
    seconds = race((ours, peer), 1 if tof_bins else 3)
    return stored.row(seconds, memory, nrmse(*images.values()))


def projectors(_):
    yield Table("One step of ML-EM with the bare projectors.", (compare_step(*c) for c in CASES))


def em(_):
    yield Table(
        f"{STEPS} steps of ML-EM. gramc's whole call is timed, with its planning and scoring; "
        "the peer's matrices are free.",
        (compare_call(*case) for case in CASES),
    )
