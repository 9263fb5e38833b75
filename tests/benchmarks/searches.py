"""Default `map` where message passing alone is not enough: seeds, spin glasses and layers."""

from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter

import gramc
from benchmarks.measure import Figure, Table, least, timed
from messages import cuts

SIDE, SEED_COST = 512, 1e3


def seeds_of(layout, random):
    """1 and −1 at the seeds of the two labels."""
    y, x = np.indices((SIDE, SIDE))

    def disc(row, column, radius):
        return 1 * ((y - row) ** 2 + (x - column) ** 2 < radius**2)

    blobs = np.sign(gaussian_filter(random.normal(size=y.shape), 20))
    return {
        "two small discs": disc(128, 128, 8) - disc(380, 380, 8),
        "two large discs": disc(128, 128, 50) - disc(380, 380, 50),
        "a disc in a frame": disc(256, 256, 60) - (np.minimum(x % (SIDE - 1), y % (SIDE - 1)) == 0),
        "1% of the pixels, in blobs": blobs * (random.random(y.shape) < 0.01),
    }[layout]


def grid_cut(own, weights):
    import maxflow

    graph = maxflow.Graph[float](SIDE**2, 2 * SIDE**2)
    nodes = graph.add_grid_nodes((SIDE, SIDE))
    for (down, right), each in zip(cuts.STEPS["square"], weights, strict=True):
        onward = np.zeros((3, 3))
        onward[1 + down, 1 + right] = 1
        graph.add_grid_edges(nodes, each, onward, symmetric=True)
    graph.add_grid_tedges(nodes, own[..., 1], own[..., 0])
    return graph.maxflow(), graph.get_grid_segments(nodes)


def seeded_row(layout):
    random = np.random.default_rng(0)
    seeds, weights = seeds_of(layout, random), random.random((2, SIDE, SIDE))
    own = SEED_COST * np.stack([seeds > 0, seeds < 0], axis=-1)
    data = {"own": own, "w0": weights[0], "w1": weights[1]}
    solve = partial(cuts.model(cuts.STEPS["square"]).map, data, threads=1)
    energy, ours = solve().energy, least(solve, 2)
    theirs, (flow, _) = timed(partial(grid_cut, own, weights))
    return {
        "Seeds": layout,
        "Seconds": ours,
        "PyMaxflow": theirs,
        "Times as fast": Figure(theirs / ours, least=2),
        "Energy above theirs": Figure(energy / flow - 1, "+.1e", most=1e-9),
    }


def seeded(_):
    layouts = (
        "two small discs",
        "two large discs",
        "a disc in a frame",
        "1% of the pixels, in blobs",
    )
    title = "Cuts from seeds alone at 512², with uniform random weights. One thread."
    yield Table(title, map(seeded_row, layouts))


def peer_flow(cut):
    import maxflow

    (one, other, weights), own = cut.edges(), cut.own.reshape(-1, 2).astype(float)
    graph = maxflow.Graph[float]()
    nodes = graph.add_nodes(len(own))
    graph.add_edges(one, other, weights.astype(float), weights.astype(float))
    graph.add_grid_tedges(nodes, own[:, 1], own[:, 0])
    return graph.maxflow()


def study_row(kind, count=26):
    above, closed, by_cut = [], 0, 0
    for seed in range(count):
        cut = cuts.generated(100 + seed, (32, 64, 128, 200)[seed % 4] ** 2, kind)
        result, flow = cut.solved(threads=1), peer_flow(cut)
        above.append((cut.energy(result["x"]) - flow) / max(flow, 1))
        closed += result.diagnostics.get("stopped", "gap") == "gap"
        by_cut += result.method == "min_cut"
    return {
        "Kind": kind,
        "Problems": count,
        "Gap closed": Figure(closed, least=count),
        "By a minimum cut": by_cut,
        "Most above PyMaxflow": Figure(max(above), ".3%", most=0.001),
    }


def min_cuts(_):
    yield Table(
        "Generated cuts of 1,000 to 40,000 sites: square, diagonal and cubic neighbours, free and "
        "periodic borders, in units from 10⁻¹² to 10¹². Each pixel's least cost counts as 0.",
        map(study_row, cuts.KINDS),
    )


def glass(shape):
    axes = "ijk"[: len(shape)]
    here = ", ".join(axes)
    lines = [f"axis {axis} = {size} periodic" for axis, size in zip(axes, shape, strict=True)]
    lines += [f"field s[{here}] in {{-1, 1}}", *(f"input J{axis}[{here}]" for axis in axes)]
    lines += [f"energy -J{a}[{here}] * s[{here}] * s[{here.replace(a, a + '+1')}]" for a in axes]
    return gramc.compile("\n".join(lines))


def annealed_by_peer(bonds, seconds):
    """The better of one long run and ten short ones, each way given all the time."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    at = np.arange(bonds[0].size).reshape(bonds[0].shape)
    others = np.concatenate([np.roll(at, -1, axis).ravel() for axis in range(at.ndim)])
    pairs = np.tile(at.ravel(), at.ndim), others, -bonds.ravel()
    model = dimod.BQM.from_numpy_vectors(np.zeros(at.size), pairs, 0, "SPIN")
    sample = partial(SimulatedAnnealingSampler().sample, model, seed=1)
    sweeps = int(4000 * seconds / timed(partial(sample, num_sweeps=4000))[0])
    return min(sample(num_reads=n, num_sweeps=sweeps // n).first.energy for n in (1, 10))


def glass_row(shape, seed):
    bonds = np.random.default_rng(seed).choice([-1.0, 1.0], (len(shape), *shape))
    data = {f"J{axis}": each for axis, each in zip("ijk", bonds, strict=False)}
    solve = partial(glass(shape).map, data, threads=1, seed=0)
    solve()
    seconds, result = timed(solve)
    theirs = annealed_by_peer(bonds, 5 * seconds)
    proved = result.bound - 1e-6 <= result.energy <= result.bound + 1e-6
    return {
        "Torus": f"{'×'.join(map(str, shape))}, seed {seed}",
        "Seconds": seconds,
        "Proved": Figure(int(proved), least=int(shape == (100, 8))),
        "Energy": Figure(result.energy, most=float(theirs)),
    }


def glasses(_):
    yield Table(
        "±J tori on one thread. The target is dwave-samplers' annealer, given 5 times as long.",
        (glass_row(shape, seed) for shape in ((100, 8), (100, 20), (10,) * 3) for seed in range(4)),
    )


def layers_row(noise, smooth):
    random, lengths = np.random.default_rng(0), np.arange(41)
    means, levels = random.uniform(10, 24, 8), np.array([0, 3, 1.5, 2.5, 1, 2, 0.5, 3, 2, 0])
    waves = gaussian_filter(random.normal(size=(9, 750)), (0, 30))
    thickness = np.clip(np.append(35, means)[:, None] + 3 * waves / waves.std(), 2, 39)
    truth = (np.arange(230)[:, None, None] >= thickness.cumsum(axis=0)).sum(axis=1)
    data = {f"w{n}": np.exp(-(((lengths - m) / 5) ** 2) / 2) for n, m in enumerate(means)}
    text = "".join(f"param {name} = ones(41)\n" for name in data)
    runs = " ".join(f"{n}{{~{name}}}" for n, name in enumerate(data, 1))
    data["y"] = levels[truth] + noise * random.normal(size=truth.shape)
    text += f"""
        param mu = {levels.tolist()}
        param smooth = {smooth}
        grammar Stack over {{0..9}} {{ Column -> 0+ {runs} 9+ }}
        field C[i, j] in {{0..9}}
        C follows Stack along i
        observe y[i, j] ~ Normal(mu[C[i, j]], {noise})
    """
    alone = least(partial(gramc.compile(text).map, data, threads=1), 3)
    model = gramc.compile(text + "energy smooth * (C[i, j] != C[i, j+1])")
    model.map(data, threads=1, sweeps=1)
    seconds, result = timed(partial(model.map, data, threads=1, seed=0))
    unweighted = least(partial(model.map, data | {"smooth": 0}, threads=1), 3)
    return {
        "Noise and weight": f"{noise}, {smooth}",
        "Seconds": seconds,
        "Times the columns alone": Figure(seconds / alone, most=20),
        "With a weight of 0": Figure(unweighted / alone, most=1.5),
        "Gap": result.energy - result.bound,
        "Stopped": result.diagnostics["stopped"],
    }


def layers(_):
    yield Table(
        "Ten layers with runs of up to 40 on 230×750, and a sideways term. One thread.",
        (layers_row(*case) for case in ((0.5, 1), (1, 1), (2, 0.5))),
    )
