"""The oracle against published counts and sums worked out by hand."""

import math

import numpy as np
import pytest
from scipy import stats

from oracle import Oracle

BITS = "field x[t] in {0, 1}\n"
APART = 'grammar Apart over {0, 1} { forbid "11" }\n'
HARD_SQUARES = APART + "field x[i, j] in {0, 1}\nx follows Apart along i\nx follows Apart along j\n"
DOMINOES = """
alphabet Half = {left, right, top, bottom}
grammar Row over Half { Cells -> (left right | top | bottom)* }
grammar Column over Half { Cells -> (top bottom | left | right)* }
field x[i, j] in Half
x follows Row along j
x follows Column along i
"""
COLOURS = "field x[i, j] in {R, G, B}\nforbid x[i, j] == x[i+1, j] or x[i, j] == x[i, j+1]"


def legal_count(text, **data):
    return int(np.isfinite(Oracle(text, data).energies).sum())


def line_energy(statements, word, **data):
    return Oracle(BITS + statements, data).energy({"x": [int(bit) for bit in word]})


@pytest.mark.parametrize(
    ("text", "shape", "count"),
    [
        (HARD_SQUARES, (4, 4), 1234),
        (HARD_SQUARES + "axis i periodic, j periodic", (3, 3), 34),
        (HARD_SQUARES + "axis i periodic, j periodic", (2, 2), 7),
        (HARD_SQUARES + "axis i periodic, j periodic", (1, 1), 1),
        (DOMINOES, (2, 4), 5),
        (COLOURS, (3, 3), 246),
    ],
    ids=["squares", "torus 3", "torus 2", "torus 1", "dominoes", "colours"],
)
def test_published_counts(text, shape, count):
    assert legal_count(text, i=shape[0], j=shape[1]) == count


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ('forbid "0000", "1111"', [2, 4, 8, 14, 26, 48, 88, 162]),
        ("forbid count(1, 4) > 3, count(1, 4) == 0", [2, 4, 8, 14, 26, 48, 88, 162]),
        ("Out -> 1 Out | 0 In\n In -> 0 Out", [2, 3, 5, 8, 13]),
        ("S -> (0 | 0 0 | 0?)* 1", [1, 1, 1, 1]),
        ('S -> "01" | "01" . 1 | nothing', [0, 1, 0, 2, 0]),
    ],
)
def test_counts_of_words(body, counts):
    text = f"{BITS}grammar G over {{0, 1}} {{ {body} }}\nx follows G along t"
    assert [legal_count(text, t=n + 1) for n in range(len(counts))] == counts


def test_ising_energy_on_a_torus():
    oracle = Oracle(
        "axis i = 4 periodic, j = 4 periodic\nfield s[i, j] in {-1, 1}\n"
        "energy -0.44 * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j])"
    )
    assert oracle.probabilities @ oracle.energies / 16 / 0.44 == pytest.approx(-1.562847, abs=1e-6)
    assert oracle.marginals("s") == pytest.approx(np.full((4, 4, 2), 0.5))


@pytest.mark.parametrize(
    ("statements", "energy"),
    [
        ("energy 2 * (x[t] + x[t+1]) / 4", 2.5),
        ("energy -(x[t] - x[t+2])", -1),
        ("let d[t] = x[t] + x[t+1]\nenergy d[t]", 4),
        ("let d[t] = x[t-1]\nenergy d[t+1]", 2),
        ("energy x[t] + 10", 43),
        ("energy x[t] + 10 * x[-1] + 100 * x[4]", 13),
        ("axis t periodic\nenergy x[t] * x[t+5]", 2),
        ("axis t periodic\nenergy x[6]", 1),
        ("param w = [1, 2, 4, 8]\nenergy w[t] * x[t] + t", 19),
        ("energy x[t] * log(x[t]) + (1 / x[t] if x[t] > 0 else 5)", 8),
        ("axis t mirrored\nenergy x[t] != x[t+1]", 2),
        ("axis t mirrored\nenergy 2^t * x[t-2]", 6),
        ("axis t mirrored\nenergy 2^t * x[t+13]", 13),
        ("axis t mirrored\nenergy x[6] + 10 * x[5] + 100 * x[-3]", 10),
        ("axis t mirrored\nlet d[t] = t * x[t+1]\nenergy d[t+2]", 10),
        ("energy sum(x[t])^2", 9),
        ("energy sum(x[t+1] + 10)", 42),
        ("energy mean(x[t+1] + x[t+9] + 10)", 10 + 2 / 3),
        ("energy x[t] + sum(x[t])", 6),
        ("energy x[t+1] * sum(t: x[t-1])", 4),
        ("axis k = 3\nenergy sum(k: x[t] + x[t+1])", 12),
        ("axis k = 3\nenergy mean(k: k * sum(t: t * x[t]))", 5),
        ("param w = [1, 2, 4]\nparam n = [2, 2, 0, 1]\nenergy w[n[t]] * x[t]", 7),
        ("param w = [1, 2]\nparam n = [1, 7, 0, -1]\nenergy w[n[t]] if n[t] in {0, 1} else 0", 3),
        ("alphabet B = {a, b}\nparam w = ones(t, B, 3)\nenergy w[t, x[t], 2]", 4),
        ("forbid x[t+9] == 1 or x[t] == 0", math.inf),
        ("forbid x[t+9] == 1 and x[t] == 0", 0),
    ],
)
def test_borders_and_corners_of_arithmetic(statements, energy):
    assert line_energy(statements, "1011") == pytest.approx(energy)


def test_likelihoods_are_whole():
    oracle = Oracle(
        "field c[t] in {lo, hi}\nparam m = [0.2, 0.7]\nparam table = [[0.1, 0.9], [0.6, 0.4]]\n"
        "observe p[t] ~ Poisson(m[c[t]])\nobserve n[t] ~ Normal(m[c[t]], m[hi])\n"
        "observe b[t] ~ Bernoulli(m[c[t]])\nobserve k[t] ~ Categorical(table[c[t]])",
        {"p": [3, np.nan], "n": [0.5, -1], "b": [0, 1], "k": [1, 0]},
    )
    assert oracle.terms({"c": [0, 1]}) == pytest.approx(
        {
            "p": -stats.poisson.logpmf(3, 0.2),
            "n": -stats.norm.logpdf([0.5, -1], [0.2, 0.7], 0.7).sum(),
            "b": -math.log(0.8 * 0.7),
            "k": -math.log(0.9 * 0.6),
        }
    )


@pytest.mark.parametrize(
    ("body", "ending", "word", "energy"),
    [
        ("S -> 0 S @ 2 | 1 S @ 3", "", "011", -math.log(18)),
        ("S -> 0{~[1, 5, 7]} 1*", "", "001", -math.log(7)),
        ("S -> 0{~[1, 5, 7]} 1*", "", "000", math.inf),
        ('forbid "11"', "unless t == 1", "0110", 0),
        ('forbid "11"', "unless t == 0", "0110", math.inf),
        ('forbid "11"', "unless x[t+3] == 0", "0110", math.inf),
        ('forbid "11", "111", "000"', "penalty 2", "1110000", 8),
        ('forbid "11"', "\naxis t periodic", "101", math.inf),
        ('forbid "11"', "unless t == 2\naxis t periodic", "101", 0),
        ('forbid "111"', "penalty 1\naxis t periodic", "1", 1),
        ("S -> 0 (0 | 1 0)*", "\naxis t periodic", "10", 0),
    ],
)
def test_weights_cuts_penalties_and_rings(body, ending, word, energy):
    statements = f"grammar G over {{0, 1}} {{ {body} }}\nx follows G along t {ending}"
    assert line_energy(statements, word) == pytest.approx(energy)


def test_known_sites_are_not_enumerated():
    oracle = Oracle("field x[t] in {-1, 2, 5}\nenergy x[t]", {"x": [np.nan, 5, np.nan]})
    assert oracle.states["x"].shape == (9, 3)
    assert oracle.minimum == 3
    assert oracle.index(oracle.states).tolist() == list(range(9))
    with pytest.raises(AssertionError, match="known site"):
        oracle.index({"x": [[2, 2, 2]]})
