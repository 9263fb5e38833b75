"""The fresh jobs that another library can do too.

A rival takes the job, and its data with the model's params. It gives its seconds, and any fields.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

from benchmarks import peers
from benchmarks.measure import least, timed
from benchmarks.peers import ASLANT, BELOW, BONDS, HERE, OWN, RIGHT, Torus, striped

MOST_UPDATES = 2e7  # THRML runs fewer sweeps than gramc, and its time is scaled up
PART = 200  # of a line, where hmmlearn's time is scaled up


def best_of_three(solve):
    seconds, found = timed(solve)
    return min(seconds, least(solve, 2, enough=1)) if seconds < 1 else seconds, found


def by_thrml(torus_of):
    def rival(job, data):
        sweeps = job.options["sweeps"]
        fewer = min(sweeps, int(MOST_UPDATES / job.sites))
        seconds = peers.thrml_seconds(torus_of(job.shape, data), fewer, job.draws)
        return seconds * sweeps / fewer, None

    return rival


@by_thrml
def three_state(shape, data):
    spins = np.array([-1, 0, 1])
    own = data["h"].reshape(-1, 1) * spins - data["vacancy"] * spins**2
    bonds = data["coupling"] * np.outer(spins, spins)
    return Torus(striped(shape, 2), [(BONDS, bonds), (OWN, own)], 3)


@by_thrml
def plaquette(shape, data):
    rows, columns = np.indices(shape) % 2
    squares = [(HERE, RIGHT, BELOW, ASLANT)], data["square"]
    return Torus(2 * rows + columns, [squares, (BONDS, data["coupling"]), (OWN, data["h"].ravel())])


@by_thrml
def triangular(shape, data):
    return Torus(striped(shape, 3), [([*BONDS, (HERE, ASLANT)], -data["coupling"])])


@by_thrml
def baxter_wu(shape, data):
    triangles = [(HERE, RIGHT, ASLANT), (HERE, BELOW, ASLANT)]
    return Torus(striped(shape, 3), [(triangles, data["coupling"])])


@by_thrml
def tiny(shape, data):
    return Torus(striped(shape, 3), [(BONDS, data["coupling"]), (OWN, data["pull"])])


def misfit(y, level, noise):
    return (y - level) ** 2 / (2 * noise**2)


def land_cover(_, data):
    def solve():
        costs = misfit(data["y"][..., None], data["level"], data["noise"])
        return {"C": peers.expansion(costs, data["smooth"])}

    return best_of_three(solve)


def by_cut(onward=None):
    def rival(job, data):
        cost_of = partial(misfit, data["y"], noise=data["noise"])
        return best_of_three(
            lambda: {"x": peers.graph_cut(job.shape, cost_of, data["smooth"], onward)}
        )

    return rival


def pulses(job, data):
    """A state is the last 13 slots. The chain is the grammar's own, but for the ends of a line."""
    states = np.array([n for n in range(2**13) if n.bit_count() <= 4])
    moves = np.zeros((len(states),) * 2)
    for (place, state), bit in product(enumerate(states.tolist()), (0, 1)):
        if state.bit_count() + bit <= 4:
            moves[place, np.searchsorted(states, (2 * state + bit) % 2**13)] = 1
    ahead = np.ones(len(states))
    for _ in range(200):
        ahead = moves @ ahead / ahead.max()
    moves *= ahead
    start = np.full(len(states), 1 / len(states))
    moves /= moves.sum(1, keepdims=True)
    hmms = peers.gaussian_hmms(start, moves, states % 2, data["noise"])

    def run(hmm, length):
        return (hmm.decode if job.task == "map" else hmm.predict_proba)(data["y"][:length, None])

    hmm = peers.faster(hmms, lambda hmm: run(hmm, PART // 20))
    return best_of_three(lambda: run(hmm, PART))[0] * job.sites / PART, None


def blinking(_, data):
    from hmmlearn.hmm import PoissonHMM

    moves = np.exp(-data["jump"] * (1 - np.eye(3)))

    def fit(implementation, counts):
        hmm = PoissonHMM(3, n_iter=200, params="l", init_params="", implementation=implementation)
        hmm.startprob_, hmm.transmat_ = np.full(3, 1 / 3), moves / moves.sum(1, keepdims=True)
        hmm.lambdas_ = np.array([[1.0], [5], [12]])  # where the file starts
        hmm.fit(counts[:, None])

    chosen = peers.faster(("scaling", "log"), lambda each: fit(each, data["N"][:2000]))
    return best_of_three(lambda: fit(chosen, data["N"]))


def smear(_, data):
    """Conjugate gradients on the normal equations."""
    y, spread = data["y"], data["spread"]

    def back(image):
        return ndimage.correlate(image, spread, mode="constant").ravel() / data["noise"] ** 2

    def curvature(flat):
        f = flat.reshape(y.shape)
        bending = -2 * data["smooth"] * ndimage.laplace(f, mode="nearest")
        return back(ndimage.convolve(f, spread, mode="constant")) + bending.ravel()

    system = LinearOperator((y.size, y.size), curvature, dtype=float)
    return best_of_three(lambda: {"f": cg(system, back(y), rtol=1e-5)[0].reshape(y.shape)})


def glow(job, data):
    """Richardson and Lucy's iteration, in float32."""
    counts = data["N"].astype(np.float32)

    def blur(image):
        return ndimage.gaussian_filter(image, 3 / np.sqrt(8 * np.log(2)), mode="constant")

    def solve():
        light, sensitivity = np.full_like(counts, counts.mean()), blur(np.ones_like(counts))
        for _ in range(job.options["sweeps"]):
            light *= blur(counts / (blur(light) + np.float32(data["dark"]))) / sensitivity
        return {"light": light}

    return best_of_three(solve)


# By job: the module that the rival needs, and the rival.
RIVALS = {
    "three_state sample method=gibbs sweeps=200": ("thrml", three_state),
    "plaquette sample method=gibbs sweeps=200": ("thrml", plaquette),
    "triangular sample method=gibbs sweeps=200": ("thrml", triangular),
    "baxter_wu sample method=gibbs sweeps=200": ("thrml", baxter_wu),
    "tiny sample method=gibbs sweeps=50": ("thrml", tiny),
    "land_cover map method=trw": ("maxflow", land_cover),
    "ink map method=trw": ("maxflow", by_cut(np.array([[0, 0, 0], [0, 0, 1], [0.7, 1, 0.7]]))),
    "slab map method=trw": ("maxflow", by_cut()),
    "pulses map method=exact": ("hmmlearn", pulses),
    "pulses mean method=exact": ("hmmlearn", pulses),
    "blinking fit": ("hmmlearn", blinking),
    "smear map method=lbfgs": ("scipy", smear),
    "glow map method=em sweeps=30": ("scipy", glow),
}
