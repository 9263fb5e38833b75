"""One line of a million symbols, on one thread, beside hmmlearn. Run it as a script.

Both sides get the same hidden Markov model and the same signal. Each figure is the best of a few
calls; hmmlearn's is that of its faster implementation. Where it would take many seconds, it is
timed on a part of the line, and that time is scaled up; the figure then says so.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sys
import time
import tracemalloc

import numpy as np
from hmmlearn.hmm import GaussianHMM

import gramc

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


def peer(longest, implementation):
    states = 2 * longest
    bit, run = np.divmod(np.arange(states), longest)
    moves = np.zeros((states, states))
    moves[np.arange(states), (1 - bit) * longest] = 1
    moves[run < longest - 1, np.flatnonzero(run < longest - 1) + 1] = 1
    model = GaussianHMM(states, implementation=implementation)
    model.n_features = 1
    model.startprob_ = (run == 0) / 2
    model.transmat_ = moves / moves.sum(1, keepdims=True)
    model.means_, model.covars_ = bit[:, None].astype(float), np.full((states, 1), NOISE**2)
    return model


def timed(call, repeats):
    best = np.inf
    for _ in range(repeats):
        began = time.process_time()
        result = call()
        best = min(best, time.process_time() - began)
    return best, result


def compare(states):
    longest = states // 2
    prior, posterior = (gramc.compile(source(longest, observed)) for observed in (False, True))
    signal = posterior.simulate({"t": LENGTH}, seed=0)["y"]
    column = signal[:, None]
    peers = [peer(longest, implementation) for implementation in ("scaling", "log")]

    def race(task, ours, theirs, length):
        faster = min(peers, key=lambda hmm: timed(lambda: theirs(hmm, length // 20), 3)[0])
        their_time, expected = timed(lambda: theirs(faster, length), REPEATS)
        their_time *= LENGTH / length
        our_time = timed(lambda: ours(LENGTH), REPEATS)[0]
        print(
            f"{states:3} states  {task:10} gramc {our_time * 1e3:6.1f} ms"
            f"  hmmlearn {their_time * 1e3:7.0f} ms"
            f"  ratio {their_time / our_time:6.1f}  (target {TARGETS[states][task]})"
            + f"  hmmlearn's is scaled from {length:,} symbols"
            * (length < LENGTH),
            flush=True,
        )
        return ours(length), expected

    length = LENGTH if states < 10 else LENGTH // 20
    result, path = race(
        "Viterbi",
        lambda n: posterior.map({"y": signal[:n]}, threads=1),
        lambda hmm, n: hmm.decode(column[:n])[1],
        length,
    )
    assert np.array_equal(result["x"], path >= longest)
    result, marginals = race(
        "marginals",
        lambda n: posterior.mean({"y": signal[:n]}, threads=1),
        lambda hmm, n: hmm.predict_proba(column[:n]),
        length,
    )
    assert np.allclose(result.probabilities["x"][:, 1], marginals[:, longest:].sum(1))
    race("sampling", lambda n: prior.sample({"t": n}, threads=1), GaussianHMM.sample, LENGTH // 500)


def memory():
    model = gramc.load("decode")
    signal = model.simulate({"t": 10 * LENGTH}, seed=0)["y"]
    tracemalloc.start()
    model.map({"y": signal}, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    print(
        f"10^7 symbols decode in {peak / 1e6:.0f} MB, beside {signal.nbytes / 1e6:.0f} MB of signal"
    )


if __name__ == "__main__":
    for states in map(int, sys.argv[1:]) if sys.argv[1:] else TARGETS:
        compare(states)
    memory()
