"""Reads a visual grammar as one of thick curves: a law goes in, and `Tubes` come out."""

import math
from collections.abc import Collection

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.curves import Curves
from gramc.links.forward import ANY
from gramc.links.geometry import number, padded
from gramc.links.law import Law
from gramc.links.scene import Scene
from gramc.links.scorer import Scorer
from gramc.links.simulate import step_lengths
from gramc.links.thick.tubes import TURNS, Tubes, normalised
from gramc_compiler.errors import DataError, SourceError
from gramc_compiler.ir.formula import Formula
from gramc_compiler.visual.form import ROOT, Visual


def names_read(visual: Visual, formulas: Collection[Formula]) -> set[str]:
    entries = visual.entries
    return {entries[r.name][0] for each in formulas for r in each.reads if r.name in entries}


def width_names(visual: Visual) -> set[str]:
    return names_read(visual, [each.scatter.width for each in visual.steps if each.scatter])


def scatter_names(visual: Visual) -> set[str]:
    """The params that mean nothing to thin curves."""
    scatters = [f for each in visual.steps if each.scatter for f in vars(each.scatter).values()]
    others = [f for each in visual.productions for f in (each.energy, each.probability)]
    return names_read(visual, scatters) - names_read(visual, others)


def scatters(law: Law) -> Array:
    """[width, count or unevenness; step]. All are 0 for a plain dot."""
    for kind in law.visual.kinds:
        if kind.scatter and number(kind.scatter.count, law.values):
            message = f"`{kind.name}` ends with `dots`, which need a step to lie along"
            raise SourceError(message, kind.span, "End it with `dot(p)` or `nothing`.")
    found = np.zeros((3, len(law.visual.steps)))
    for column, each in enumerate(law.visual.steps):
        if each.scatter:
            found[:, column] = [number(f, law.values) for f in vars(each.scatter).values()]
            width, count, uneven = found[:, column]
            if not (0 <= width < math.inf and 0 < count < math.inf and 0 <= uneven < math.inf):
                raise DataError(
                    f"`{each.name}` has a width of {width:g}, a count of {count:g} and an "
                    f"unevenness of {uneven:g}; none may be below 0, and the count must be above"
                )
    return found


def is_thick(law: Law) -> bool:
    return bool(scatters(law)[0].any())


def steps_by_kind(law: Law) -> list[int]:
    """The production that continues each of the root's kinds. Refuses what the search cannot do."""
    visual, widths, found = law.visual, scatters(law)[0], []
    for each, width in zip(visual.steps, widths, strict=True):
        if not width:
            hint = "Give it `dots(p, width, count)` with a width above 0."
            raise SourceError(f"`{each.name}` is thin, beside thick curves", each.span, hint)
        if not (each.rigid and each.chart.centre):
            message = f"`{each.name}` is thick, so its energy cannot depend on place or orientation"
            raise SourceError(message, each.span)
    for kind in visual.curve_kinds:
        own = np.flatnonzero(law.sources == kind).tolist()
        if len(own) != 1 or law.targets[own[0]] != kind:
            name, span = visual.kinds[kind].name, visual.kinds[kind].span
            hint = "For gaps, give `dots` a fourth argument: how much its count varies."
            message = f"`{name}` is thick, so just one alternative may continue it, as `{name}`"
            raise SourceError(message, span, hint)
        found += own
    return found


def _turns(scorer: Scorer, step: int, length: float) -> Array:
    points = np.zeros((len(TURNS), 3, 2))
    points[:, 0, 0], points[:, 2] = (
        -length,
        length * np.column_stack([np.cos(TURNS), np.sin(TURNS)]),
    )
    scene = Scene(padded(points.reshape(-1, 2)), np.zeros(3 * len(TURNS)))
    rows = Curves.of_rows(np.arange(len(scene)).reshape(-1, 3))
    return normalised(scorer.energies(scene, rows, (ANY, step, step), 0), scorer.law.dimensions)


def tubes_of(scorer: Scorer) -> Tubes:
    law = scorer.law
    steps = steps_by_kind(law)
    own = np.array(steps) - len(law.visual.starts)
    lengths, go = (
        np.mean(step_lengths(law), axis=1)[own],
        np.clip(law.chances[steps], 1e-9, 1 - 1e-9),
    )
    rooted = law.chances * (law.sources == ROOT)
    starts = np.array([rooted[law.targets == kind].sum() for kind in law.visual.curve_kinds])
    # An axis that stops at once shows nothing, and the root goes on as if it had not been.
    seen = 1 - starts @ (1 - go)
    width, count, uneven = scatters(law)[:, own]
    turns = np.array([_turns(scorer, *each) for each in zip(steps, lengths, strict=True)])
    stray = max(float(rooted.sum() - starts.sum()), 0) / seen
    return Tubes(
        law.dimensions, width, count, uneven, lengths, go, turns, starts * go / seen, stray
    )
