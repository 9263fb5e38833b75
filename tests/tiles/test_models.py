"""Tiles against the whole image: the same answer, the energy of what was stored, and every rule."""

import numpy as np
import pytest
from scipy import ndimage

import gramc

pytest.importorskip("zarr")
pytest.importorskip("dask")

from gramc.tiles.run import TiledRun
from gramc.tiles.workspace import Workspace

HEAD = "param mu = [3, 9]\nfield C[i, j] in {0, 1}\n"
COUNTS = "observe N[i, j] ~ Poisson(mu[C[i, j]])\n"
BORDER = "energy border = 0.9 * ((C[i, j] != C[i, j+1]) + (C[i, j] != C[i+1, j]))\n"
PLAIN = HEAD + COUNTS + BORDER
ROWS = HEAD + COUNTS + "energy 0.9 * (C[i, j] != C[i, j+1])"


def counts(shape=(100, 90), seed=0):
    random = np.random.default_rng(seed)
    return random.poisson(3 + 6 * (ndimage.gaussian_filter(random.normal(size=shape), 3) > 0.02))


@pytest.fixture
def tiled(tmp_path_factory):
    def run(model, data, side=32, task="map", overlap=None, **options):
        model = gramc.compile(model) if isinstance(model, str) else model
        space = Workspace(tmp_path_factory.mktemp("tiles"), lambda c: [f() for f in c.values()])
        options = {"seed": 1, "threads": 1, **options}
        found = TiledRun.of(model.source, task, data, options, side, overlap).carry_out(space)
        arrays = {name: each[...] for name, each in found.stored.items()}
        # What it reports is what the whole image makes of the stored fields.
        fields = {name: arrays[name] for name in found.result.fields}
        scored = model.score(data | found.result.params | fields)
        assert scored.broken is None
        assert found.result.terms == pytest.approx(scored.terms, rel=1e-7, abs=1e-7)
        for name, value in found.result.items():
            assert value == pytest.approx(scored[name])
        for name in set(arrays) & set(scored):
            assert np.array_equal(arrays[name], scored[name])
        return found, arrays

    return run


LOCAL = {
    "plain": PLAIN,
    "periodic": "axis i periodic, j periodic\n" + PLAIN + "energy 2 * (j < 4) * C[i, j]",
    "mirrored": "axis i mirrored, j mirrored\n" + PLAIN + "energy 3 * (C[i, j] != C[i, j+2])",
    "indices": PLAIN + "energy 0.05 * (i - j) * C[i, j]",
    "ends": PLAIN + "forbid C[0, j] == 1\nenergy -9 * C[i, -1]\nenergy -50 * C[60, 40]",
    "whole means": HEAD + BORDER + "input N[i, j]\nlet level = mean(N[i, j])\n"
    "let spread = sqrt(mean((N[i, j] - level)^2))\nlet column[j] = mean(i: N[i, j])\n"
    "energy 3 * (column[j] - N[i, j]) / spread * C[i, j]\nlet area = sum(C[i, j])",
    "blur": HEAD + BORDER + "input N[i, j]\nlet soft[i, j] = blur(N, 5)\n"
    "let softer[i, j] = blur(soft, 9)\nenergy (softer[i, j] - soft[i+1, j]) * C[i, j]",
}


@pytest.mark.parametrize("name", LOCAL)
def test_tiles_find_the_minimum_of_the_whole_image(tiled, name):
    data = {"N": counts()}
    found, _ = tiled(LOCAL[name], data, overlap=12)
    whole = gramc.compile(LOCAL[name]).map(data)
    assert len(found.grid.tiles) >= 9
    assert found.result.energy == pytest.approx(whole.energy, abs=3)


@pytest.mark.parametrize(
    ("operator", "shape"), [("features", (100, 90)), ("blob_features", (170, 190))]
)
def test_features_are_those_of_the_whole_image(tiled, monkeypatch, operator, shape):
    monkeypatch.setattr("gramc.operators.survey.MOST_SURVEYED", 8000)
    model = f"""input N[i, j]
    let root[i, j] = sqrt(N[i, j])
    let F[i, j, k] = {operator}(root)
    field C[i, j] in {{0, 1}}
    energy (0.4 - F[i, j, 4] + 0.1 * F[i, j, 9]) * C[i, j]"""
    data = {"N": counts(shape) + np.linspace(0, 9, shape[1])}
    found, arrays = tiled(model, data, side=shape[0] // 3 + 1, overlap=0)
    assert len(found.grid.tiles) >= 9
    assert 0.05 < arrays["C"].mean() < 0.95
    assert np.array_equal(arrays["C"], gramc.compile(model).map(data)["C"])


def test_a_volume_is_cut_along_every_axis(tiled):
    model = """field C[z, y, x] in {0, 1}
    observe N[z, y, x] ~ Poisson(3 + 6 * C[z, y, x])
    energy 0.3 * (C[z, y, x] != C[z+1, y, x]) + 0.6 * (C[z, y, x] != C[z, y+1, x])
    energy 0.6 * (C[z, y, x] != C[z, y, x+1])
    let body[z, y, x] = C[z, y, x] == 1
    let objects[z, y, x] = components(body, smallest=3)"""
    data = {"N": counts((21, 26, 24))}
    found, arrays = tiled(model, data, side=13, overlap=4)
    assert found.grid.counts == (2, 2, 2)
    assert found.result.energy == pytest.approx(gramc.compile(model).map(data).energy, abs=2)
    assert arrays["objects"].max() > 1


def test_params_are_those_of_the_whole_image(tiled, monkeypatch):
    monkeypatch.setattr("gramc.learn.tiles.MOST_SITES", 2000)
    monkeypatch.setattr("gramc.learn.tiles.SITES_A_TILE", 200)
    model, data = ROWS.replace("[3, 9]", "[1, 20] fit"), {"N": counts()}
    found, _ = tiled(model, data)
    assert found.result.params["mu"] == pytest.approx(gramc.compile(model).map(data).params["mu"])
    assert "were fitted to" in found.result.notes[0]


def probabilities(symbols, shape=(70, 66)):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(2).normal(size=(*shape, symbols)), (1, 1, 0)
    )
    return np.exp(6 * noise) / np.exp(6 * noise).sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("task", ["map", "mean"])
def test_hard_rules_hold_across_seams_with_no_overlap_to_speak_of(tiled, task):
    options = {"method": "bp"} if task == "mean" else {}
    _, arrays = tiled(gramc.load("axons"), {"p": probabilities(3)}, 24, task, 0, **options)
    assert max(np.abs(np.diff(arrays["C"], axis=axis)).max() for axis in (0, 1)) == 1


def test_a_rule_on_whole_lines_gets_strips(tiled):
    model, data = gramc.load("layers"), {"p": probabilities(4, (50, 90))}
    found, _ = tiled(model, data, side=30)
    assert list(found.grid.sides) == ["j"]
    assert "Tiles hold all of `i`" in found.result.notes[0]
    assert found.result.energy == pytest.approx(model.map(data).energy, rel=5e-3)


@pytest.mark.parametrize(
    ("rule", "cut"),
    [
        ("forbid C[i, j] > C[i, j+1]", ("i",)),
        ("forbid C[i+1, j] == C[i, j]", ("j",)),
        ("forbid C[i, j] + C[i, j+1] == 0\nforbid C[i, j-1] + C[i, j] == 2", ("i",)),
        ('grammar G over {0, 1} { forbid "10" }\nC follows G along j', ("i",)),
        ("forbid C[i, j] + C[i, j+1] == 2", ("i", "j")),
    ],
)
def test_an_order_or_a_period_keeps_its_axis_whole(rule, cut):
    run = TiledRun.of(gramc.compile(PLAIN + rule).source, "map", {"N": counts()}, {}, 32)
    assert tuple(run.grid_for(run.image).sides) == cut


@pytest.mark.parametrize("tail", ["unless N[i, j] > 11", "unless N[i, j] > 11 penalty 0.7"])
def test_a_rule_with_cuts_is_local_if_forbidden_words_define_it(tiled, tail):
    model = (
        HEAD + COUNTS + f'grammar G over {{0, 1}} {{ forbid "111" }}\nC follows G along j {tail}'
    )
    found, _ = tiled(model, data := {"N": counts()})
    assert list(found.grid.sides) == ["i", "j"]
    assert found.result.energy == pytest.approx(gramc.compile(model).map(data).energy, rel=1e-4)


def test_draws_on_a_torus_keep_their_rules_and_their_density(tiled):
    model = gramc.bundled()["hard_squares"].read_text().replace("256", "90 periodic")
    _, arrays = tiled(model, {}, 30, "sample", 6, sweeps=40)
    assert arrays["x"].mean() == pytest.approx(0.22657, abs=0.01)  # Baxter's


def test_probabilities_are_not_swayed_by_a_neighbours_labels(tiled):
    _, arrays = tiled(ROWS, data := {"N": counts()}, task="mean")
    exact = gramc.compile(ROWS).mean(data).probabilities["C"]
    assert arrays["C.probabilities"] == pytest.approx(exact, abs=1e-4)


def test_a_real_field_is_solved_through_a_blur(tiled):
    model = """field f[i, j] in real
    let seen[i, j] = blur(f, 2)
    observe N[i, j] ~ Normal(seen[i, j], 2)
    energy 0.2 * ((f[i, j] - f[i+1, j])^2 + (f[i, j] - f[i, j+1])^2)"""
    found, arrays = tiled(model, data := {"N": counts((70, 60))}, side=35)
    assert arrays["f"] == pytest.approx(gramc.compile(model).map(data)["f"], abs=0.02)
    assert found.result.notes == []


def test_scribbles_hold_and_far_influence_is_noted(tiled):
    seeds = np.full((64, 96), np.nan)
    seeds[:, -1] = 1
    found, arrays = tiled(HEAD + BORDER + "energy 1e-4 * C[i, j]", {"C": seeds})
    assert (arrays["C"][:, -1] == 1).all()
    assert "larger `--overlap`" in found.result.notes[-1]


@pytest.mark.parametrize("seed", range(4))
def test_objects_on_seams_get_the_numbers_of_the_whole_image(tiled, seed):
    model = (
        "axis j periodic\n" * (seed % 2)
        + """input v[i, j]
    field C[i, j] in {0, 1}
    energy (0.06 - v[i, j]) * C[i, j]
    let body[i, j] = v[i+1, j] > 0
    let objects[i, j] = components(C, within=body, smallest=4)
    let covered = mean(objects[i, j] > 0)"""
    )
    noise = np.random.default_rng(seed).normal(size=(90, 83))
    values = ndimage.gaussian_filter(noise, 2 + seed // 2 * 2) + 0.03 * (seed // 2)
    _, arrays = tiled(model, {"v": values}, side=20, overlap=0)
    assert arrays["objects"].max() > 3


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        ("dominoes", {}, "along `i`, `x follows Column along i` .* holds for a whole line"),
        ("pet", {"M": np.ones((8, 8, 1))}, "joins distant sites by `tof_radon`"),
        (PLAIN + "energy (mean(C[i, j]) - 0.3)^2", {"N": counts()}, "adds up the unknown `C`"),
        (PLAIN + "expect mean(C[i, j]) = 0.3", {"N": counts()}, "`expect`"),
        (PLAIN + "energy C[i, j] * C[0, 0]", {"N": counts()}, "ties every site to a fixed one"),
    ],
)
def test_a_model_that_cannot_be_cut_is_refused_with_the_cause(model, data, cause):
    model = gramc.compile(model) if "\n" in model else gramc.load(model)
    with pytest.raises(gramc.DataError, match=cause):
        TiledRun.of(model.source, "map", data, {}, 8)
