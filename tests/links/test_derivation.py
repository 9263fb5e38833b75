import math

import numpy as np
import pytest
import sympy
from scipy import stats

import gramc
from gramc.links.binding import bind
from gramc.links.geometry import evaluate, named, number
from gramc.links.scene import scene_of
from gramc.links.scorer import accurate_scorer
from gramc.links.triples import Triples
from links.grammars import ROOT, angle, model, norm, source


def _binding(loaded, **data):
    return bind(loaded._declarations, data)


def _z(loaded, **data):
    return [math.exp(density.log_z) for density in _binding(loaded, **data).law().densities]


def _step(energy):
    return source(f"{ROOT} c(p, a) -> dot(p) c(q, b) @ 0.5 energy {energy} | dot(p)")


def test_z_has_the_papers_values():
    assert _z(gramc.load("curves")) == pytest.approx([4 * math.pi**2, 0.00644], rel=1e-3)


@pytest.mark.parametrize(
    ("energy", "dim", "expected"),
    [
        ("norm(q - p - 3 * a)^2 / 2", 3, (2 * math.pi) ** 1.5 * 4 * math.pi),
        ("norm(q)^2 / 2e-12", 2, 2e-12 * math.pi * 2 * math.pi),
        ("norm(q - p) - 5 * cos(angle(a, b))", 3, 8 * math.pi * 4 * math.pi * math.sinh(5) / 5),
        ("-log(abs(norm(q - p) - 7) < 0.001)", 2, 2 * math.pi * 7 * 0.002 * 2 * math.pi),
        # No polar form suits two centres, so this Z comes from points.
        ("norm(q - p)^2 + norm(q - p - a)^2", 3, (math.pi / 2) ** 1.5 / math.e**0.5 * 4 * math.pi),
    ],
)
def test_z_against_closed_forms(energy, dim, expected):
    assert _z(gramc.compile(_step(energy)), dim=dim)[1] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (_step("angle(q - p, a)^2"), "infinite Z"),
        (_step("2 * log(1 + norm(q - p))"), "infinite Z"),
        (_step("norm(q - p)^2 + norm(q)^2"), "depends on the variables it inherits"),
        (_step("norm(q - p)^2 * (1 + angle(a, [1, 0]))"), "depends on the variables it inherits"),
        (_step("sqrt(norm(q - p) - 1)"), "not a number"),
        (_step("(q - p)^2"), "`q` is a point, not a number"),
        (_step("norm(q - 1)"), "is a number, not a vector"),
        (source(ROOT + "c(p, a) -> dot(p) c(q, b) c(q, a) @ 0.5 | dot(p)"), "`c` must emit one"),
        (source(ROOT + "c(p, a) -> dot(p) c(q, b) @ 0.5 | nothing"), "`c` must emit one"),
        (source(ROOT + "c(p, a) -> dot(q) c(q, b) @ 0.5 | dot(p)"), "`c` must emit one"),
        (source(ROOT + "c(p, a) -> dot(p) c(p, b) @ 0.5 | dot(p)"), "at a new point"),
        (source(ROOT + "c(p, a) -> dot(p) c(q, b)"), "`c` can never finish"),
        (source(ROOT + "c(p, a) -> dot(p) c(q, b) | dot(p)"), "only one alternative of `c`"),
        (source(ROOT + "c(p, a) -> dot(p) c(q, b) @ 2 | dot(p)"), "probabilities in `c`"),
        (source(ROOT + "c(p, a) -> dot(p) c(q) @ 0.5 | dot(p)"), r"takes \(point, direction\)"),
        (source(ROOT + "c(p, a) -> dot(p) d(q, b) @ 0.5 | dot(p)"), "`d` is no curve"),
        (source(ROOT + "c(p, a) -> dot(p) energy norm(p)"), "introduces no variable"),
        (source("root -> dot(p) dot(q)"), "the root `root` must be"),
        (source("root -> root dot(p) @ 0.5 energy norm(q) | nothing"), "neither inherited nor"),
        (_step("norm(q - p)") + "field x[i] in {0, 1}", "no meaning beside"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(gramc.SourceError, match=message):
        gramc.compile(text)


def test_a_changed_energy_changes_every_stage():
    before = gramc.load("curves")
    after = gramc.compile(before.source.text.replace("angle(a, b)^2", "exp(angle(a, b))"))
    for view in ("energy", "gradient", "kernel"):
        assert after.explain(show=view).count("exp(") > before.explain(show=view).count("exp(")
    assert after.energy["curve -> curve"].has(sympy.exp)
    assert all(f"({number})" in before.explain() for number in (4, 6, 13, 14))


def test_interpolated_links_cost_what_scored_ones_do():
    triples = Triples(accurate_scorer(_binding(model("gaps")).law()))
    scene = scene_of(np.random.default_rng(0).uniform(0, 3, (150, 2)).round(1), None)
    tails, heads = np.indices((150, 150)).reshape(2, -1)
    many, few = (triples.link_costs(scene, tails[::n], heads[::n]) for n in (1, 7))
    assert many[::7] == pytest.approx(few, rel=1e-3, abs=1e-2)


def test_gradients_against_differences():
    visual = _binding(model("arcs")).visual
    p, a, q, b = np.random.default_rng(0).normal(size=(4, 3, 1))

    def energy(a):
        return evaluate(visual.steps[0].energy, named(p=p, a=a, q=q, b=b))

    expected = [
        (energy(a + step) - energy(a - step)) / 2e-6 for step in 1e-6 * np.eye(3)[..., None]
    ]
    found = evaluate(visual.network.gradients[1], named(p=p, a=a, q=q, b=b))[:3]
    assert found == pytest.approx(np.array(expected), rel=1e-5)


def test_the_membership_number_is_the_errata_s():
    u, count = -0.3, 9
    found = evaluate(_binding(model("smooth")).visual.network.equations["v"], {"u": u, "N": count})
    assert found == pytest.approx(1 + count / (1 - math.exp(-count * u)) - 1 / (1 - math.exp(-u)))


def test_simulated_curves_follow_the_rules():
    drawn = gramc.load("curves").simulate({"n": 20_000}, seed=0)
    dots, onward = drawn["dots"], drawn["next"]
    steps = np.where(onward[:, None] >= 0, dots[onward] - dots, np.nan)
    assert (np.nanmean(norm(steps)), np.nanstd(norm(steps))) == pytest.approx(
        (0.237, 0.084), abs=0.003
    )
    assert np.nanmean(angle(steps, steps[onward]) ** 2) == pytest.approx(0.159, rel=0.04)
    assert np.mean(onward < 0) == pytest.approx(0.05, rel=0.1)
    assert stats.kstest(dots[drawn["order"] == 0].ravel(), "norm").pvalue > 1e-3


def test_a_coupled_energy_is_simulated_rightly():
    drawn = gramc.compile(_step("norm(q - p)^2 + norm(q - p - a)^2")).simulate({"n": 8000}, seed=0)
    steps = (drawn["dots"][drawn["next"]] - drawn["dots"])[drawn["next"] >= 0]
    assert np.mean(norm(steps) ** 2) == pytest.approx(0.25 + 2 * 0.25, rel=0.05)


def test_a_law_is_remembered_only_for_the_same_values():
    curves = gramc.load("curves")
    first, again, other = (_binding(curves, step=step).law() for step in (0.3, 0.3, 0.4))
    assert first is again
    assert other.values["step"] == 0.4


THICK = """
param width = 2
param shown = 6
param step = 10
visual grammar Tubes {
  p, q: point
  a, b: direction
  root -> root tube(p, a) @ 0.5 | nothing
  tube(p, a) -> dots(p, width, 2 * shown) tube(q, b) @ 0.9
                  energy 50 * norm(q - p - step * a)^2 / step^2 + 8 * angle(a, b)^2
              | nothing
}
observe dots[n, dim] ~ scramble(dot)
"""


def test_a_thick_step_records_its_width_and_count():
    law = _binding(gramc.compile(THICK)).law()
    (step,), (kind,) = law.visual.steps, law.visual.kinds
    assert number(step.scatter.width, law.values) == 2
    assert number(step.scatter.count, law.values) == 12
    assert number(kind.scatter.count, law.values) == 0
    assert law.visual.powers == {"width": 1, "shown": 0, "step": 1}
    assert "Poisson" in gramc.compile(THICK).explain(show="energy")
