"""Gibbs sweeps on a GPU through `model.sample`."""

import math
from functools import partial

import numpy as np
from scipy.special import ellipk

import gramc
from benchmarks.measure import WALL, Figure, Table, timed
from benchmarks.sites import WITH_INPUT

BETA, SHORT, DEVICE = 0.35, 10, "cuda"
# The model, its side, the sweeps of a long call, and the target in updates/ns on an H100.
CASES = [
    ("Ising", 1024, 1_000_000, 130),
    ("Ising", 32768, 200_000, 2600),
    ("Potts, 5 states", 8192, 20_000, None),
    ("Ising with an input", 8192, 20_000, None),
]


def onsager(beta):
    """The mean energy a site of the infinite lattice, in units of the coupling."""
    modulus = 2 * math.sinh(2 * beta) / math.cosh(2 * beta) ** 2
    elliptic = 2 / math.pi * (2 * math.tanh(2 * beta) ** 2 - 1) * ellipk(modulus**2)
    return -(1 + elliptic) / math.tanh(2 * beta)


def model_and_data(name, side):
    if name == "Ising":
        return gramc.load("ising"), {"beta": BETA, "i": side, "j": side}
    if name.startswith("Potts"):
        return gramc.load("potts"), {"q": 5, "i": side, "j": side}
    field = 0.3 * np.random.default_rng(0).standard_normal((side, side), np.float32)
    return gramc.compile(WITH_INPUT), {"beta": BETA, "h": field}


def draw(model, data, sweeps):
    return model.sample(data, sweeps=sweeps, seed=1, device=DEVICE).energy[0]


def row(name, side, sweeps, target):
    draw(*model_and_data(name, 64), SHORT)  # compiles the kernel
    run = partial(draw, *model_and_data(name, side))
    (short, _), (long, energy) = (timed(partial(run, n), WALL) for n in (SHORT, SHORT + sweeps))
    updates = side**2 * sweeps / 1e9
    found = {
        "Case": f"{name} at {side}², {sweeps:,} sweeps",
        "Seconds": long,
        "Updates a ns": Figure(updates / long, least=target),
        "In the sweeps alone": updates / (long - short),
    }
    if name == "Ising":
        found["Energy a site"] = Figure(energy / BETA / side**2, ".5f")
        found["Onsager's"] = Figure(onsager(BETA), ".5f")
    return found


def gpu(_):
    try:
        draw(*model_and_data("Ising", 64), SHORT)
    except gramc.DataError as error:
        yield f"Skipped: {error}"
        return
    yield Table(
        "Targets are for an H100. A call also makes its start, lays it out and scores the result, "
        "on the host; the sweeps alone are the difference to a short call.",
        (row(*case) for case in CASES),
    )
