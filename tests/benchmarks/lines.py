"""One line of a million symbols beside hmmlearn, with the same model and the same signal."""

import numpy as np

import gramc
from benchmarks import peers
from benchmarks.measure import Figure, Table, installed, least, missing, peak_bytes

LENGTH = 10**6
NOISE = 0.5
REPEATS = 10
TARGETS = {
    6: {"Viterbi": 10, "marginals": 5, "sampling": 100},
    64: {"Viterbi": 30, "marginals": 30, "sampling": 100},
}


def source(longest, observed):
    """Runs of at most `longest` equal bits, of which each goes on with probability 1/2."""
    rules = ["Start -> 0 Z1 | 1 O1"]
    for name, bit, other in (("Z", 0, "1 O1"), ("O", 1, "0 Z1")):
        rules += [
            f"{name}{n} -> {bit} {name}{n + 1} @ 0.5 | {other} @ 0.5" for n in range(1, longest)
        ]
        rules += [f"{name}{longest} -> {other}"]
    signal = f"observe y[t] ~ Normal(x[t], {NOISE})" if observed else ""
    return "\n".join(
        [
            "grammar G over {0, 1} {",
            *rules,
            "}",
            "field x[t] in {0, 1}",
            "x follows G along t",
            signal,
        ]
    )


def hmms(longest):
    states = 2 * longest
    bit, run = np.divmod(np.arange(states), longest)
    moves = np.zeros((states, states))
    moves[np.arange(states), (1 - bit) * longest] = 1
    moves[run < longest - 1, np.flatnonzero(run < longest - 1) + 1] = 1
    return peers.gaussian_hmms((run == 0) / 2, moves / moves.sum(1, keepdims=True), bit, NOISE)


def compare(states):
    longest = states // 2
    prior, posterior = (gramc.compile(source(longest, observed)) for observed in (False, True))
    signal = posterior.simulate({"t": LENGTH}, seed=0)["y"]
    column = signal[:, None]

    def row(task, ours, theirs, length, agree=None):
        own = least(lambda: ours(LENGTH), REPEATS)
        found = {"Case": f"{task}, {states} states", "gramc, ms": own * 1e3}
        if not installed("hmmlearn"):
            return found
        hmm = peers.faster(hmms(longest), lambda hmm: theirs(hmm, length // 20))
        scaled = least(lambda: theirs(hmm, length), REPEATS) * LENGTH / length
        assert agree is None or agree(ours(length), theirs(hmm, length))
        return found | {
            "hmmlearn, ms": scaled * 1e3,
            "Scaled from symbols": length if length < LENGTH else None,
            "Times as fast": Figure(scaled / own, least=TARGETS[states][task]),
        }

    length = LENGTH if states < 10 else LENGTH // 20
    yield row(
        "Viterbi",
        lambda n: posterior.map({"y": signal[:n]}, threads=1),
        lambda hmm, n: hmm.decode(column[:n])[1],
        length,
        lambda result, path: np.array_equal(result["x"], path >= longest),
    )
    yield row(
        "marginals",
        lambda n: posterior.mean({"y": signal[:n]}, threads=1),
        lambda hmm, n: hmm.predict_proba(column[:n]),
        length,
        lambda result, p: np.allclose(result.probabilities["x"][:, 1], p[:, longest:].sum(1)),
    )
    yield row(
        "sampling",
        lambda n: prior.sample({"t": n}, threads=1),
        lambda hmm, n: hmm.sample(n),
        LENGTH // 500,
    )


def memory():
    model = gramc.load("decode")
    signal = model.simulate({"t": 10 * LENGTH}, seed=0)["y"]
    peak = peak_bytes(lambda: model.map({"y": signal}, threads=1))
    return {"Signal, MB": signal.nbytes / 1e6, "Beside it, MB": Figure(peak / 1e6, most=500)}


def lines(_):
    yield from missing("hmmlearn")
    yield Table(
        "10⁶ symbols on one thread, the best of ten. hmmlearn's is its faster implementation; "
        "where that would take many seconds, it is timed on a part of the line.",
        (row for states in TARGETS for row in compare(states)),
    )
    yield Table("Memory to decode 10⁷ symbols.", [memory()])
