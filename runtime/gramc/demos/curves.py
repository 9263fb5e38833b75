"""Dots in no order, grouped into curves by the bundled visual grammars.

In comes a seed. Out come a picture and the figures that were measured.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

import gramc
from gramc.backend.arrays import Array
from gramc.demos import Demo
from gramc.links.picture import draw_curves
from gramc.links.scenes import link_f1, three_curves
from gramc.pictures.panels import Panel, side_by_side


def _beside_the_truth(dots: Array, true: Array, found: Mapping[str, Array]) -> Demo:
    shown = {"the dots": np.full(len(dots), -1), "the truth": true, **found}
    panels = [Panel(title, draw_curves(dots, each, size=520)) for title, each in shown.items()]
    return Demo(
        side_by_side(panels, len(panels)),
        {f"link F1 of {title}": link_f1(each, true) for title, each in found.items()},
    )


def curves(seed: int) -> Demo:
    """400 dots drawn by the second paper's grammar, and the curves of lowest energy."""
    model, count = gramc.load("curves"), 400
    params = {"spread": math.sqrt(count / (12 * math.pi))}  # so that curves cross now and then
    drawn = model.simulate({"n": count, **params}, seed=seed)
    found = model.map({"dots": drawn["dots"], **params}, seed=seed)
    return _beside_the_truth(drawn["dots"], drawn["next"], {"map": found["next"]})


def _cropped(dots: Array, successors: Array, box: Array) -> tuple[Array, Array]:
    """The dots in a microscope's field, which holds only parts of the curves."""
    inside = ((dots >= box[0]) & (dots <= box[1])).all(axis=1)
    new_rows = np.append(np.where(inside, inside.cumsum() - 1, -1), -1)
    return dots[inside], new_rows[successors[inside]]


def filaments(seed: int) -> Demo:
    """Filaments among stray picks in three dimensions, with every param fitted without labels."""
    model = gramc.load("filaments")
    true = {"more": 0.1, "stray": 0.89, "go": 0.96, "step": 8, "stretch": 0.1, "bend": 0.1}
    box = np.array([[0, 0, 0], [400, 400, 150]])
    # Dots that are given lend a simulation their number and their box.
    drawn = model.simulate({"dots": box.repeat(800, axis=0), **true}, seed=seed)
    dots, successors = _cropped(drawn["dots"], drawn["next"], box)
    found = model.mean({"dots": dots}, seed=seed)
    shown = _beside_the_truth(dots, successors, {"mean": found["next"]})
    fitted = {f"fitted {name} (true {true[name]})": found.params[name] for name in ("step", "bend")}
    return Demo(shown.picture, shown.measured | fitted)


def figure_curves(seed: int) -> Demo:
    """The second paper's figure 1: three curves, by its network and by the default solver."""
    model, (dots, true) = gramc.load("curves"), three_curves()
    methods = {"the paper's network": "meanfield", "the default solver": None}
    found = {
        title: model.map({"dots": dots}, method=method, seed=seed)["next"]
        for title, method in methods.items()
    }
    shown = _beside_the_truth(dots, true, found)
    pieces = {f"pieces from {title}": float(np.sum(each < 0)) for title, each in found.items()}
    return Demo(shown.picture, shown.measured | pieces)


DEMOS: dict[str, Callable[[int], Demo]] = {
    "curves": curves,
    "filaments": filaments,
    "figure-curves": figure_curves,
}
