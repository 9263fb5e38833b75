"""Draws whole scenes: a bound grammar in; dots, what is observed with them, and the truth out."""

from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.binding import Binding
from gramc.links.curves import Curves
from gramc.links.film import in_film
from gramc.links.law import Law
from gramc.links.measured import measure
from gramc.links.outcome import CLUTTER, arrays_of, terms_of
from gramc.links.scene import scene_of
from gramc.links.scorer import Scorer
from gramc.links.simulate import derive, derive_in_film, place
from gramc_compiler.errors import DataError
from gramc_compiler.visual.form import ROOT


def _kinds(law: Law, starts: Array) -> Array:
    kinds = law.visual.curve_kinds
    by_start = [kinds.index(e.target) if e.target in kinds else CLUTTER for e in law.visual.starts]
    return np.asarray(np.array(by_start)[starts])


def draw_scene(
    binding: Binding, scorer: Scorer, corner: Array, box: Array, rng: np.random.Generator
) -> tuple[dict[str, Array], dict[str, float]]:
    """The arrays and the terms of one draw. Uniform points lie in the box at the corner."""
    law, visual, frames = scorer.law, binding.visual, None
    if visual.frames is None:
        made = derive(law, binding.count, rng)
    elif binding.film is None:
        raise DataError(
            f"`{visual.name}` has frames, and without data their number is unknown. "
            "Add a `param frames`."
        )
    else:
        made, frames = derive_in_film(law, binding.count, binding.film, rng)
    points, directions = place(law, made, corner, box, rng)
    firsts, rows = np.flatnonzero(law.sources[made] == ROOT), rng.permutation(len(made))
    curves, back = Curves(rows, np.append(firsts, len(made))), np.argsort(rows)
    observed = {visual.dots: points[: law.dimensions].T[back]}
    scene = scene_of(observed[visual.dots], binding.box)
    if visual.frames and frames is not None:
        observed[visual.frames] = frames[back]
        scene = replace(scene, frames=in_film(frames[back], binding.film))
    if visual.directions and (measured := measure(law, made, directions, rng)) is not None:
        scene = replace(scene, directions=(shown := measured[back]))
        angles = np.arctan2(shown[:, 1], shown[:, 0])
        observed[visual.directions] = angles if visual.angles else shown[:, : law.dimensions]
    arrays = observed | arrays_of(curves, _kinds(law, made[firsts]))
    return arrays, terms_of(law, curves, scorer.energies(scene, curves))
