"""Gibbs sweeps on a GPU through `model.sample`. Run it as a script; it takes a few minutes.

A call also makes its start, lays it out and scores the result, all on the host. So each case gives
two rates: of a whole long call, and of the sweeps alone, from the difference to a short call.
"""

import argparse
import math
import time

import numpy as np
from scipy.special import ellipk

import gramc

BETA, SHORT = 0.35, 10
WITH_INPUT = f"""
axis i periodic, j periodic
input h[i, j]
field s[i, j] in {{-1, 1}}
energy -{BETA} * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j]) - h[i, j] * s[i, j]
"""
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
    return gramc.compile(WITH_INPUT), {"h": field}


def timed(model, data, sweeps, device):
    began = time.perf_counter()
    energy = model.sample(data, sweeps=sweeps, seed=1, device=device).energy[0]
    return time.perf_counter() - began, energy


def measure(name, side, sweeps, device):
    timed(*model_and_data(name, 64), SHORT, device)  # compiles the kernel
    model, data = model_and_data(name, side)
    (short, _), (long, energy) = (timed(model, data, n, device) for n in (SHORT, SHORT + sweeps))
    updates = side**2 * sweeps / 1e9
    line = (
        f"{name} at {side}², {sweeps:,} sweeps in {long:.1f} s: {updates / long:,.1f} updates/ns "
        f"for the whole call, {updates / (long - short):,.1f} for its sweeps"
    )
    if name == "Ising":
        line += f"; energy a site {energy / BETA / side**2:.5f}, Onsager's {onsager(BETA):.5f}"
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divides each side and sweep count")
    asked = parser.parse_args()
    for name, side, sweeps, target in CASES:
        line = measure(name, side // asked.shrink, sweeps // asked.shrink, asked.device)
        applies = target and asked.device == "cuda" and asked.shrink == 1
        print(f"{line} (target {target:,})" if applies else line, flush=True)


if __name__ == "__main__":
    main()
