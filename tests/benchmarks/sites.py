"""Gibbs sweeps of a 512² torus through `model.sample`, beside THRML. Run it as a script.

Both run on one core. gramc's time is the whole call, with its binding, start and score; THRML's
leaves out building and compiling its program. Each is the best of three, after a first call.
"""

import os
import sys
import time
import tracemalloc

import numpy as np

import gramc

SIDE, BETA, LABELS = 512, 0.4, 5
SITES = SIDE * SIDE
FIELD = np.random.default_rng(0).normal(0, 0.3, (SIDE, SIDE))
WITH_INPUT = """
param beta = 0.4
axis i periodic, j periodic
input h[i, j]
field s[i, j] in {-1, 1}
energy -beta * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j]) - h[i, j] * s[i, j]
"""
CASES = {
    "Ising": (gramc.load("ising"), {"beta": BETA}, 50),
    "Ising with an input": (gramc.compile(WITH_INPUT), {"h": FIELD}, 15),
    "Potts, 5 states": (gramc.load("potts"), {"q": LABELS, "i": SIDE, "j": SIDE}, 30),
}


def rate(run, sweeps, repeats=3):
    """Site updates a nanosecond."""
    run()
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - began)
    return SITES * sweeps / min(seconds) / 1e9


def ours(name, sweeps, threads=1, repeats=3):
    model, data, _ = CASES[name]
    return rate(lambda: model.sample(data, sweeps=sweeps, threads=threads), sweeps, repeats)


def theirs(name, sweeps=30):
    import jax
    import jax.numpy as jnp
    import thrml
    from thrml import models

    potts = "Potts" in name
    grid = np.array(
        [(thrml.CategoricalNode if potts else thrml.SpinNode)() for _ in range(SITES)]
    ).reshape(SIDE, SIDE)
    colour = np.add.outer(range(SIDE), range(SIDE)) % 2
    blocks = [thrml.Block(list(grid[colour == n])) for n in (0, 1)]
    here = thrml.Block([*grid.flat, *grid.flat])
    there = thrml.Block([*np.roll(grid, 1, 0).flat, *np.roll(grid, 1, 1).flat])
    if potts:
        factors = [
            models.SquareCategoricalEBMFactor(
                [here, there], jnp.tile(jnp.eye(LABELS), (2 * SITES, 1, 1))
            )
        ]
        sampler, dtype = models.CategoricalGibbsConditional(LABELS), jnp.uint8
    else:
        factors = [models.SpinEBMFactor([here, there], jnp.full(2 * SITES, BETA))]
        if "input" in name:
            factors.append(
                models.SpinEBMFactor([thrml.Block(list(grid.flat))], jnp.asarray(FIELD.ravel()))
            )
        sampler, dtype = models.SpinGibbsConditional(), jnp.bool_
    program = thrml.FactorSamplingProgram(
        thrml.BlockGibbsSpec(blocks, []), [sampler] * 2, factors, []
    )
    schedule, start = thrml.SamplingSchedule(sweeps, 1, 1), [jnp.zeros(SITES // 2, dtype)] * 2
    run = jax.jit(lambda key: thrml.sample_states(key, program, schedule, start, [], blocks))
    return rate(lambda: jax.block_until_ready(run(jax.random.key(0))), sweeps)


def memory(name, side=2048):
    """The peak of a call, over the bytes of its fields and inputs."""
    model, data, _ = CASES[name]
    data = (
        {"h": np.tile(FIELD, (side // SIDE,) * 2)} if "h" in data else data | {"i": side, "j": side}
    )
    tracemalloc.start()
    field = model.sample(data, sweeps=2, threads=1)["s"]
    peak, inputs = tracemalloc.get_traced_memory()[1], np.asarray(data.get("h", ())).nbytes
    tracemalloc.stop()
    return (peak + inputs) / (field.nbytes + inputs)


def main():
    for name in CASES:
        one, two = (ours(name, 2000, threads, repeats=5) for threads in (1, 2))
        print(
            f"{name}: two threads give {two / one:.2f} times one; "
            f"memory {memory(name):.2f} times fields and inputs"
        )
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for name, (_, _, target) in CASES.items():
        peer = np.nan if "--alone" in sys.argv else theirs(name)
        long, short = ours(name, 1000), ours(name, 100)
        print(
            f"{name}: {long:.2f} updates/ns at 1,000 sweeps and {short:.2f} at 100; "
            f"THRML {peer:.4f}; {long / peer:.0f} and {short / peer:.0f} times (target {target})"
        )


if __name__ == "__main__":
    main()
