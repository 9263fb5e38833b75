import numpy as np
import pytest

import gramc
from gramc.links.scenes import link_f1
from links.grammars import source

TRUE = {"more": 0.3, "stray": 0.69, "go": 0.93, "step": 1.0, "stretch": 0.12, "bend": 0.15}
TEXT = gramc.load("filaments").source.text


def _scene(count, seed):
    drawn = gramc.compile("param box = 45\n" + TEXT).simulate({"n": count, **TRUE}, seed=seed)
    return drawn["dots"], drawn["next"]


@pytest.mark.parametrize("scale", [1e-9, 3e4])
def test_without_labels_from_any_scale(scale):
    points, true = _scene(800, 0)
    found = gramc.load("filaments").mean({"dots": (points + 1000) * scale})
    assert found.params["step"] == pytest.approx(scale, rel=0.03)
    for name in ("go", "stretch", "bend"):
        assert found.params[name] == pytest.approx(TRUE[name], rel=0.15)
    assert link_f1(found["next"], true) > 0.9


def test_labelled_scenes_share_params_and_a_given_one_stays():
    scenes = [_scene(400, seed) for seed in (1, 2)]
    sets = [{"dots": points, "next": true, "bend": 0.2} for points, true in scenes]
    found = gramc.load("filaments").fit(sets)
    assert found.params["bend"] == 0.2
    assert found.params["stretch"] == pytest.approx(TRUE["stretch"], rel=0.1)

    def energy(**changed):
        return sum(gramc.load("filaments").score(s | found.params | changed).energy for s in sets)

    for name in ("step", "stretch", "go"):
        assert min(energy(**{name: found.params[name] * k}) for k in (0.98, 1.02)) > energy()


def test_perfect_lines_do_not_stall_the_fit():
    along = np.arange(25.0)[:, None]
    lines = np.concatenate([along * (1, 0), along * (0, 1) + (5.3, -7.4)])
    found = gramc.load("filaments").mean({"dots": lines})
    assert found.params["step"] == pytest.approx(1, rel=0.02)
    assert list(found["curve"]) == [0] * 25 + [1] * 25


def test_a_vector_is_fitted_to_the_mean_step():
    drifting = gramc.compile(
        source(
            """root -> root w(p) @ 0.9 energy norm(p)^2 / 200 | nothing
            w(p) -> dot(p) w(q) @ 0.9 energy norm(q - p - wind)^2 / (2 * sd^2) | dot(p)""",
            "param wind = [1, 0] fit\nparam sd = 1 fit",
        )
    )
    drawn = drifting.simulate({"n": 300, "wind": [-0.5, 0.2], "sd": 0.1}, seed=0)
    steps = (drawn["dots"][drawn["next"]] - drawn["dots"])[drawn["next"] >= 0]
    found = drifting.fit([{"dots": drawn["dots"], "next": drawn["next"]}]).params
    assert found["wind"] == pytest.approx(steps.mean(axis=0), abs=1e-3)
    assert found["sd"] == pytest.approx(np.sqrt(steps.var(axis=0).mean()), rel=1e-2)
