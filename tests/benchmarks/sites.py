"""Gibbs sweeps of a torus through `model.sample`, beside THRML."""

import numpy as np

import gramc
from benchmarks import peers
from benchmarks.measure import WALL, Figure, Table, installed, least, missing, one_core, peak_bytes

SIDE, BETA, LABELS, THEIR_SWEEPS = 512, 0.4, 5, 30
SITES, SIZES = SIDE * SIDE, {"i": SIDE, "j": SIDE}
FIELD = np.random.default_rng(0).normal(0, 0.3, (SIDE, SIDE))
WITH_INPUT = """
param beta = 0.4
axis i periodic, j periodic
input h[i, j]
field s[i, j] in {-1, 1}
energy -beta * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j]) - h[i, j] * s[i, j]
"""
BOARD = peers.striped((SIDE, SIDE), 2)
# The model, its data, the same for THRML, and how many times as fast gramc is meant to be.
CASES = {
    "Ising": (
        gramc.load("ising"),
        {"beta": BETA, **SIZES},
        peers.Torus(BOARD, [(peers.BONDS, BETA)]),
        50,
    ),
    "Ising with an input": (
        gramc.compile(WITH_INPUT),
        {"h": FIELD},
        peers.Torus(BOARD, [(peers.BONDS, BETA), (peers.OWN, FIELD.ravel())]),
        15,
    ),
    "Potts, 5 states": (
        gramc.load("potts"),
        {"q": LABELS, **SIZES},
        peers.Torus(BOARD, [(peers.BONDS, np.eye(LABELS))], LABELS),
        30,
    ),
}


def rate(model, data, sweeps, threads=1, rounds=3):
    """Site updates a nanosecond."""

    def run():
        model.sample(data, sweeps=sweeps, threads=threads)

    run()
    return SITES * sweeps / least(run, rounds, WALL) / 1e9


def memory(model, data, side=2048):
    """The peak of a call, over the bytes of its fields and inputs."""
    larger = {"h": np.tile(FIELD, (side // SIDE,) * 2)} if "h" in data else {"i": side, "j": side}

    def draw():
        return model.sample(data | larger, sweeps=2, threads=1)["s"]

    peak, inputs = peak_bytes(draw), np.asarray(larger.get("h", ())).nbytes
    return (peak + inputs) / (draw().nbytes + inputs)


def scaling(name):
    model, data, _, _ = CASES[name]
    one, two = (rate(model, data, 2000, threads, rounds=5) for threads in (1, 2))
    return {
        "Model": name,
        "Two threads against one": Figure(two / one, least=1.7),
        "Peak memory over fields and inputs": Figure(memory(model, data), most=4),
    }


def beside_thrml(name):
    model, data, torus, target = CASES[name]
    with one_core():
        long, short = rate(model, data, 1000), rate(model, data, 100)
    row = {"Model": name, "Updates a ns, 1,000 sweeps": long, "100 sweeps": short}
    if installed("thrml"):
        theirs = SITES * THEIR_SWEEPS / peers.thrml_seconds(torus, THEIR_SWEEPS) / 1e9
        row["THRML"] = theirs
        row["Times as fast"] = Figure(long / theirs, least=target)
        row["At 100 sweeps"] = short / theirs
    return row


def sites(_):
    yield Table("Threads for 2,000 sweeps of 512², and memory at 2048².", map(scaling, CASES))
    yield from missing("thrml")
    yield Table(
        "A 512² torus on one core, the best of three. gramc's time is the whole call; THRML's "
        "leaves out building and compiling its program.",
        map(beside_thrml, CASES),
    )
