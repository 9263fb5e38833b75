"""The printed equations are read back as Python, and must give the numbers that the model does."""

import contextlib
import itertools
import json
import math
import re

import numpy as np
import pytest

import gramc

SIZES = {"i": 3, "j": 4}
PARAMS = {"w": 0.7, "lambda_": 1.3, "mu": [2.0, 5.0, 9.0]}
HEAD = """
param w = 0.7
param lambda_ = 1.3
param mu = [2, 5, 9]
axis i = 3, j = 4
input g[i, j]
"""
DISCRETE = (
    HEAD
    + """
field C[i, j] in {0..2}
field e[i, j] in {0, 1}
grammar Thin over {0, 1} { forbid "11", "000" }
observe N[i, j] ~ Poisson(mu[C[i, j]])
energy border = w * ((C[i, j] != C[i, j+1]) * (1 - e[i, j]) - (C[i-1, j] - C[i, j])^2 / 3)
energy mixed = -g[i, j] * e[i, j] * e[i+1, j] / (2 * lambda_) + exp(-e[i, j] - j)
energy branch = (C[i, j] - 1 if g[i, j] > 0.5 and not e[i, j] == 1 else -w) * lambda_
e follows Thin along j penalty 2 * w
"""
)
REAL = (
    HEAD
    + """
field u[i, j] in nonnegative
observe N[i, j] ~ Poisson(g[i, j] * u[i, j] + w)
energy good = w * (sqrt(u[i, j+1]) - sqrt(u[i, j]))^2 - tanh(u[i, j] - 2 * u[i-1, j]) / lambda_
energy rim = (u[-1, j] - g[0, j])^2 * u[-1, j]^-1.5
"""
)
RANDOM = np.random.default_rng(0)
DATA = {"g": RANDOM.random((3, 4)), "N": RANDOM.poisson(4, (3, 4))}
FIELDS = {"C": RANDOM.integers(3, size=(3, 4)), "e": RANDOM.integers(2, size=(3, 4))}


class Grid:
    """Reads as the equations do: -1 written out is the last site, and any other miss is a fault."""

    def __init__(self, array):
        self.array = array

    def __getitem__(self, at):
        if any(isinstance(n, np.integer) and n < 0 for n in at):
            raise IndexError(at)
        return self.array[at].item()


def value(text, arrays, **names):
    for pattern, replacement in [
        (r"(?<![\w\]])\[((?:[^][]|\[[^][]*\])*)\]", r"(\1)"),
        (r"log\((\w+\[[^]]*\])!\)", r"lgamma(\1 + 1)"),
        (r"\) (?=[\w(])(?!if|else|and|or)", ")*"),
        *[(" = ", " == "), ("≠", "!="), ("≤", "<="), ("·", "*"), (r"\^", "**"), ("√", "sqrt")],
    ]:
        text = re.sub(pattern, replacement, text)
    known = {name: Grid(array) for name, array in arrays.items()} | PARAMS
    places = {name: np.int64(place) for name, place in names.items()}
    return eval(text, vars(math) | known | places | {f"n_{a}": n for a, n in SIZES.items()})


def equations(model, view, left):
    [section] = json.loads(model.explain(DATA, view, "json"))["sections"]
    found = (block for block in section["blocks"] if block["type"] == "equation")
    return [block for block in found if re.fullmatch(left, block["left"]["text"])]


def signed(equation):
    return [("-" if line["sign"] == "-" else "", line["text"]) for line in equation["lines"]]


def total(equation, arrays):
    """Of sums such as `Σ(1 ≤ i, j < n_j - 1) …`."""
    found = 0.0
    for sign, text in signed(equation):
        minus, ranges, body = re.fullmatch(r"(-?)Σ\(([^)]*)\) (.*)", text).groups()
        axes = [re.search(r"[ij]", each)[0] for each in ranges.split(", ")]
        for at in itertools.product(*(range(SIZES[axis]) for axis in axes)):
            site = dict(zip(axes, at, strict=True))
            if all(each in axes or value(each, {}, **site) for each in ranges.split(", ")):
                found += value(f"{sign}{minus}({body})", arrays, **site)
    return found


def at_site(equation, arrays, **names):
    found = 0.0
    for sign, text in signed(equation):
        summed = "".join(re.findall(r"Σ\((.*?)\) ", text)).replace("′", "2")
        axes, body = re.findall(r"\w+", summed), re.sub(r"Σ\(.*?\) ", "", text).replace("′", "2")
        for at in itertools.product(*(range(SIZES[axis[0]]) for axis in axes)):
            with contextlib.suppress(IndexError):
                found += value(sign + body, arrays, **names, **dict(zip(axes, at, strict=True)))
    return found


def energy_with(model, fields, name, site, symbol):
    changed = fields[name].astype(float if name == "u" else int)
    changed[site] = symbol
    return model.score(DATA | fields | {name: changed}).energy


@pytest.fixture(scope="module")
def discrete():
    return gramc.compile(DISCRETE)


def test_each_sum_and_its_range(discrete):
    terms = discrete.score(DATA | FIELDS).terms
    for name, label in [*((n, n) for n in terms if " " not in n), (list(terms)[-1], "Thin")]:
        printed = equations(discrete, "energy", f"E_{label}")[0]
        assert total(printed, DATA | FIELDS) == pytest.approx(terms[name])


@pytest.mark.parametrize("site", [(0, 0), (1, 2), (2, 3)])
def test_conditionals_and_the_slope_of_a_bit(discrete, site):
    place, gaps = dict(zip("ij", site, strict=True)), {}
    for name, printed in zip(FIELDS, equations(discrete, "energy", r"e\(k\)"), strict=True):
        one, zero = (at_site(printed, DATA | FIELDS, k=k, **place) for k in (1, 0))
        high, low = (energy_with(discrete, FIELDS, name, site, k) for k in (1, 0))
        assert one - zero == pytest.approx(high - low)
        gaps[name] = high - low
    [slope] = equations(discrete, "gradient", "ΔE")
    assert at_site(slope, DATA | FIELDS, **place) == pytest.approx(gaps["e"])


@pytest.mark.parametrize(
    "term",
    [
        "C[i, 0] * C[i, j]",
        "(j + 1) * C[i, j] * C[i, j+1] * C[i, -1]",
        "C[1, 2] * C[i, j] * (C[i-1, j] + 1)^2",
        "(C[0, j] + 1)^2 * C[i, 1] * g[i, j]",
    ],
)
def test_a_term_that_reads_a_site_twice_is_counted_once(term):
    model = gramc.compile(f"{HEAD}input N[i, j]\nfield C[i, j] in {{0..2}}\nenergy {term}")
    [printed], fields = equations(model, "energy", r"e\(k\)"), {"C": FIELDS["C"] % 2 + 1}
    for i, j in np.ndindex(3, 4):
        two, zero = (at_site(printed, DATA | fields, i=i, j=j, k=k) for k in (2, 0))
        high, low = (energy_with(model, fields, "C", (i, j), k) for k in (2, 0))
        assert two - zero == pytest.approx(high - low), (i, j)


def test_a_fixed_read_meets_a_moving_one_around_a_ring():
    model = gramc.compile("axis j = 6 periodic\nfield s[j] in {0..2}\nenergy s[0] * s[j+1]")
    text = model.explain(show="energy")
    assert "[j-1 ≠ n_j - 1] s[0]·k" in text
    assert "[j = 0] k^2" in text


def test_mean_field_averages_the_conditional():
    model = gramc.compile(
        HEAD + "field e[i, j] in {0, 1}\nobserve N[i, j] ~ Poisson(w + e[i, j])\n"
        "energy w * (e[i, j] != e[i, j+1]) + exp(e[i, j] * e[i+1, j]) - e[i, j] * e[i, j+1]"
    )
    chance, near = np.random.default_rng(1).random((3, 4)), ([0, 2, 1, 1], [1, 1, 0, 2])
    [printed] = equations(model, "meanfield", r"⟨e\(k\)⟩")
    for line in printed["lines"]:
        text = re.sub(r"q\((e\[[^]]*\]) = (\w)\)", r"(\1 if \2 else 1 - \1)", line["text"])
        line["text"] = text.replace("⟨", "(").replace("⟩", ")")
    expected = 0.0
    for bits in itertools.product((0, 1), repeat=4):
        fields = {"e": FIELDS["e"].copy()}
        fields["e"][near] = bits
        high, low = (energy_with(model, fields, "e", (1, 1), k) for k in (1, 0))
        expected += np.where(bits, chance[near], 1 - chance[near]).prod() * (high - low)
    one, zero = (at_site(printed, DATA | {"e": chance}, i=1, j=1, k=k) for k in (1, 0))
    assert one - zero == pytest.approx(expected)


def test_the_gradient_of_a_real_field():
    model, fields = gramc.compile(REAL), {"u": 1 + np.random.default_rng(2).random((3, 4))}
    [printed] = equations(model, "gradient", r"∂E/∂u\[i, j\]")
    for (i, j), u in np.ndenumerate(fields["u"]):
        high, low = (energy_with(model, fields, "u", (i, j), u + h) for h in (1e-5, -1e-5))
        slope = at_site(printed, DATA | fields, i=i, j=j)
        assert slope == pytest.approx((high - low) / 2e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "view", "line"),
    [
        ("hdlc", "energy", "x[t-3]·x[t-2]·x[t-1]·x[t] + (1 - x[t-3])·(1 - x[t-2])·(1 - x[t-1])·"),
        ("edges", "energy", "(mu[C[i, j]] - N[i, j]·log(mu[C[i, j]]) + log(N[i, j]!))"),
        ("nuclei", "energy", "Σ(i, j < n_j - 1) smooth·(1 - 2·stray)·[C[i, j] ≠ C[i, j+1]]"),
        ("nuclei", "meanfield", "smooth·(1 - 2·stray)·(1 - q(C[i, j-1] = k))"),
        ("axons", "energy", "[C[i-1, j] = background]·[k = axon]"),
        ("dominoes", "energy", "Σ(i) ∞·[x[i, :] ∉ Row]"),
        ("pet", "gradient", "radon^⊤(∂E/∂"),
        ("curves", "energy", "(norm(q - p)^2 - step^2)^2/(2·stretch^2)"),
        ("curves", "energy", "= 0.00644"),
        ("curves", "meanfield", "= -A·(Σ_k χ_ik + ζ_i - 1)"),
    ],
)
def test_the_papers_equations(name, view, line):
    assert line in gramc.load(name).explain(show=view)


def test_a_letter_that_the_file_uses_is_not_reused():
    model = gramc.compile("param q = 1\nfield x[k] in {0..2}\nenergy q * (x[k] == x[k+1])")
    assert "q·r(x[k+1] = c)" in model.explain(show="meanfield")


def test_a_long_energy_is_cut_short():
    summands = " + ".join(f"x[t+{n}] * x[t]" for n in range(1, 100))
    text = gramc.compile(f"axis t = 200\nfield x[t] in {{0, 1}}\nenergy {summands}").explain(
        show="energy"
    )
    assert "the first 40 terms are shown" in text
    assert max(map(len, text.splitlines())) < 250
