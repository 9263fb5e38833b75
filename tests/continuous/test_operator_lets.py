import numpy as np
import pytest
from scipy import signal, sparse

import gramc

HEAD = "param w = 2\ninput g[i, j]\nfield c[i, j] in {0, 1}\nfield n[i, j] in {a, b}\n"
IMAGE = np.random.default_rng(0).random((6, 7))


def test_chained_operators_of_data_steer_a_discrete_field():
    model = gramc.compile("""
        input g[i, j]
        field c[i, j] in {0, 1}
        let slope[i, j] = g[i, j+1] - g[i, j]
        let once[i, j] = convolve(slope, [[1, 2], [0, 3]])
        let twice[i, j] = convolve(once, [[1], [1], [-1]])
        energy twice[i, j] * c[i, j]
    """)
    slope = np.pad(np.diff(IMAGE), [(0, 0), (0, 1)])
    once = signal.convolve(slope, [[1, 2], [0, 3]], "same")
    twice = signal.convolve(once, [[1], [1], [-1]], "same")
    result = model.map({"g": IMAGE})
    assert np.allclose(result["twice"], twice)
    assert (result["c"] == (twice < 0))[np.abs(twice) > 1e-9].all()
    assert model.sample({"g": IMAGE}, draws=3)["twice"].shape == (3, 6, 7)


def test_edges_of_an_observation_skip_its_gaps():
    model = gramc.compile("""
        field c[i, j] in {0, 1}
        observe y[i, j] ~ Normal(c[i, j], 0.5)
        let e[i, j] = zero_crossing(y, along=j, threshold=0.01)
        energy (1 - e[i, j]) * (c[i, j] != c[i, j+1])
    """)
    step = np.tile(np.arange(12) > 5, (8, 1)).astype(float)
    step[3, 2] = np.nan
    assert (model.map({"y": step})["e"] == (np.arange(12) == 5)).all()
    with pytest.raises(gramc.DataError, match="needs `y`"):
        model.simulate({"i": 4, "j": 4})


def test_an_operator_of_a_discrete_field_is_simulated_and_scored_but_not_solved():
    model = gramc.compile("""
        input A
        field c[k] in {-1, 1}
        let mixed[m] = linear(A, c)
        observe y[m] ~ Normal(mixed[m], 0.001)
    """)
    given = {"A": sparse.csr_array(IMAGE)}
    drawn = model.simulate(given, draws=5, seed=0)
    assert np.allclose(drawn["y"], drawn["c"] @ IMAGE.T, atol=0.01)
    given["y"] = drawn["y"][0]
    assert model.score(given | {"c": drawn["c"][0]}).energy == pytest.approx(drawn.energy[0])
    with pytest.raises(gramc.SourceError, match="discrete field `c` through `linear`"):
        model.map(given)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("let s[i, j] = blur(g)", "needs `fwhm`"),
        ("let s[i, j] = blur(g, fwmh=2)", "Did you mean `fwhm`"),
        ("let s[i, j] = blur(g, 2, 3)", "too many"),
        ("let s[i, j] = blur(g, 2, fwhm=3)", "given twice"),
        ("let s[i, j] = blur(g[i, j], 2)", "without indices"),
        ("let s[i, j] = blur(w, 2)", "is a param"),
        ("let s[i, j] = blur(n, 2)", "named symbols"),
        ("let s[i, j] = blur(g, g[i, j])", "numbers and params alone"),
        ("let s[j, i] = blur(g, 2)", r"gives the axes \[i, j\]"),
        ("let s[i, j] = 2 * blur(g, 2)", "stand alone"),
        ("let s[v] = radon(g)", r"gives the axes \[view, bin\]"),
        ("let s[v, u] = radon(g, angles=c)", "whole param or input"),
        ("let s[i, j] = zero_crossing(g, along=1)", "the axis `i` or `j`"),
    ],
)
def test_wrong_arguments_are_named(line, message):
    with pytest.raises(gramc.SourceError, match=message):
        gramc.compile(HEAD + line)
