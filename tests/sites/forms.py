"""A tiny model, with its data, for each form that the emitter writes."""

import numpy as np

RANDOM = np.random.default_rng(0)
SPINS = "field s[i, j] in {-1, 1}\n"
BONDS = "energy -0.35 * (s[i, j] * s[i, j+1] + s[i, j] * s[i+1, j])\n"
PATCH = " + ".join(f"x[i+{a}, j+{b}]" for a in range(3) for b in range(4))


def form(*lines, **data):
    return "\n".join(lines), data


PACKED = {
    "free": form("axis i = 3, j = 4", SPINS, BONDS, "energy 0.2 * s[i, j]"),
    "odd torus": form("axis i = 3 periodic, j = 5 periodic", SPINS, BONDS),
    "tiny torus": form("axis i = 1 periodic, j = 2 periodic", SPINS, BONDS),
    "pinned": form(
        "axis i periodic", SPINS, BONDS, s=[[1, np.nan, np.nan], [np.nan] * 3, [np.nan, -1, np.nan]]
    ),
    "plaquettes": form(
        "axis i = 3, j = 4 periodic",
        SPINS,
        "energy 0.6 * s[i, j] * s[i+1, j] * s[i, j+1] * s[i+1, j+1]",
    ),
    "cube": form(
        "axis i = 2, j = 3 periodic, k = 2",
        "field x[i, j, k] in {a, b}",
        "energy 0.5 * ((x[i, j, k] != x[i+1, j, k]) + (x[i, j, k] != x[i, j+1, k]))",
        "energy 0.5 * (x[i, j, k] == x[i, j, k+1])",
    ),
    "two fields": form(
        "axis i = 2, j = 3",
        SPINS,
        "field u[j, i] in {0, 1}",
        BONDS,
        "energy 0.7 * u[j, i] * s[i, j+1]",
    ),
    "hard": form(
        "axis i = 4, j = 3",
        "field x[i, j] in {0, 1}",
        "forbid x[i, j] and x[i+1, j] or x[i, j] and x[i, j+1]",
        "energy -0.4 * x[i, j]",
    ),
}
STENCILS = {
    "couplings from data": form(
        "axis j periodic",
        "input g[i, j]",
        SPINS,
        "energy g[i, j] * s[i, j] * s[i, j+1] + g[i+1, j] * s[i, j] * s[i+1, j-1]",
        g=RANDOM.normal(0, 0.5, (3, 3)),
    ),
    "tables from data": form(
        "input w[t, a, b]",
        "field x[t] in {p, q, r}",
        "energy w[t, x[t], x[t+2]]",
        w=RANDOM.normal(size=(6, 3, 3)),
    ),
    "arithmetic": form(
        "input g[t]",
        "field x[t] in {1..3}",
        "energy log(g[t] + x[t] * x[t+1])^2 + sin(g[t] * x[t] - x[t+1]) + (x[t] + x[t+1])^g[t] / 9",
        g=RANDOM.random(5) + 0.5,
    ),
    "more functions": form(
        "input g[t]",
        "field x[t] in {0..2}",
        "let d[t] = g[t] * x[t] - x[t+1]",
        "energy tanh(d[t]) * cos(d[t]) + min(sqrt(abs(d[t])), max(exp(d[t]), 0.5)) / 3",
        g=RANDOM.random(4) + 0.5,
    ),
    "functions in steps": form(
        "input g[t]",
        "field x[t] in {0..2}",
        "energy lgamma(g[t] * x[t] + x[t+1] + 0.2) / 2 - tanh(erf(g[t] - x[t] * x[t+1]))",
        g=RANDOM.random(4) + 0.5,
    ),
    "steps in data": form(
        "input g[t]",
        "field x[t] in {0..2}",
        "energy (0.1 * x[t] + 0.2 * x[t+1] > g[t]) + (g[t] * x[t] + x[t+1]) % 0.7",
        g=[0.3, 0.1 + 0.2, 0.2, 0.5, 0],
    ),
    "long alphabet": form(
        "axis t = 2", "field x[t] in {0..299}", "energy abs(x[t] - x[t+1]) / 60 + x[t] / 90"
    ),
    "labels": form(
        "axis t = 3 periodic",
        "field x[t] in {0..11}",
        "energy 0.9 * (x[t] != x[t+1]) + x[t] / 9",
    ),
    "labels with data": form(
        "input g[t]",
        "field x[t] in {0..11}",
        "energy g[t] * (x[t] == x[t+1]) + g[t] * x[t] / 9",
        g=[-1.1, 0.8, 0.4],
    ),
    "scaled bonds": form(
        "axis j periodic",
        "input g[i, j]",
        SPINS,
        "energy g[i, j] * s[i, j] * s[i+1, j] + g[i+1, j] * s[i, j] * s[i, j+1] + 0.2 * s[i, j]",
        "energy exp(g[i, j]) * (s[i, j] + s[i+1, j] + s[i, j+1] > 0) / 3",
        g=np.random.default_rng(1).normal(0, 0.5, (3, 3)),
    ),
    "infinite scale": form(
        "input g[t]",
        "field x[t] in {0..2}",
        "energy abs(g[t] - g[t+1])^(-1) * (x[t] * x[t+1] == 2) + 0.3 * x[t]",
        g=[1, 1, 2, 2, 4],
    ),
    "strong couplings": form(
        "axis t = 5",
        "field x[t] in {0..2}",
        "energy 40 * (x[t] * x[t+1] == 4) + 0.3 * x[t] * x[t+1]",
    ),
    "wide footprint": form(
        "axis i = 3, j = 5", "field x[i, j] in {0, 1}", f"energy 0.3 * ({PATCH} - 4)^2"
    ),
    "far neighbour": form(
        "axis t = 9", "field x[t] in {0..2}", "energy 0.4 * x[t] * x[t+7] + x[t] * x[t+1000]"
    ),
    "huge ties": form(
        "input g[t]",
        "field x[t] in {0..2}",
        "field y[t] in {0, 1}",
        "energy 1e7 * ((x[t] == 2) + y[t] * (x[t] + 1) + (1 - y[t]) * (x[t] + 1) - x[t])",
        "energy g[t] * x[t] * y[t]",
        g=[0.3, -0.6, 0.9],
    ),
    "infinite data": form(
        "input g[t]",
        "field x[t] in {0..2}",
        "energy g[t] * (x[t] * x[t+1]) - 0.3 * x[t]",
        g=[np.inf, 0.5, np.inf, 0, 1],
    ),
}
LOOSE = {
    "two layers": form(
        "input w[a, b]",
        "field u[a] in {0, 1}",
        "field v[b] in {0..2}",
        "energy w[a, b] * u[a] * v[b]",
        w=RANDOM.normal(0, 0.5, (4, 3)),
    ),
    "fixed sites": form(
        "axis t = 5",
        "field x[t] in {0..2}",
        "energy 0.3 * x[0] * x[t] - 0.4 * x[-1] * x[1] - 0.2 * x[t] * x[t+1]",
    ),
    "fixed rows": form(
        "axis i = 3, j = 3 periodic",
        "field x[i, j] in {0, 1}",
        "energy 0.7 * x[0, j] * x[i, j+1] - 0.5 * x[i, j]",
        "forbid x[0, j] and x[-1, j]",
    ),
    "three layers": form(
        "input w[a, b]",
        "field u[a] in {0, 1}",
        "field v[b] in {-1, 1}",
        "energy w[a, b] * u[a] * v[b] * v[b+1]",
        w=RANDOM.normal(0, 0.5, (3, 4)),
    ),
}
FORMS = PACKED | STENCILS | LOOSE
