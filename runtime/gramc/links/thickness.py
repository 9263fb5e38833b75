"""Fits a visual grammar, and chooses between thin and thick curves where a width is free to be 0.

Scenes go in. Out comes the fit of whichever has the greater evidence.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gramc.links.binding import Binding
from gramc.links.copies import Distinct
from gramc.links.fitting import ThinFit
from gramc.links.nearness import crop_of
from gramc.links.report import TOO_FEW, DotFit
from gramc.links.scene import NEXT
from gramc.links.thick.fitting import COMPARED, ThickTrial
from gramc.links.thick.grammar import is_thick, scatter_names, width_names
from gramc.links.thick.strands import strand_gap
from gramc.solving import Options, Progress, progress
from gramc_compiler.errors import DataError
from gramc_compiler.ir.functions import norm

_FEWEST, _CROP = 12, 4000  # dots
_SURVEY_ERROR = 0.7  # nats a dot, by which a survey has been seen to fall short of the evidence


def _alike(bindings: Sequence[Binding], names: Sequence[str]) -> bool:
    first = bindings[0]
    return all(
        each.dimensions == first.dimensions
        and all(np.array_equal(each.params[n], first.params[n]) for n in {*first.params} - {*names})
        for each in bindings
    )


def _compared(bindings: Sequence[Binding], stride: int) -> list[Binding]:
    """Whole scenes while there is room, or else a part of one.

    That is thinned before it is cropped, since a crop might lie wholly inside a dense tube.
    """
    counts = np.cumsum([each.count or 0 for each in bindings])
    last = int(np.searchsorted(counts, COMPARED / 3))
    if counts[last] <= COMPARED:
        return list(bindings[: last + 1])
    scene = bindings[last].observed()
    outwards = np.argsort(norm(*(scene.points - scene.points.mean(axis=0)).T), kind="stable")
    part = scene.reordered(outwards[:: min(stride, math.ceil(len(scene) / _CROP))])
    if len(part) > _CROP:
        portion, part = _CROP / len(part), part.reordered(crop_of(part.points, _CROP))
        part = replace(part, uniform=part.uniform + math.log(portion))
    return [replace(bindings[last], scene=part, count=len(part))]


def _thick_wins(thin: ThinFit, thick: ThickTrial, extra_params: int) -> bool:
    best, dots = thin.best, thin.data.dots
    if best is None or not thick.guesses:
        return False
    drawn = {id(each.scene): each for each in best.examples}.values()
    stranded = sum(len(e.scene) for e in drawn if strand_gap(e.scene.points, e.curves)) > dots / 2
    charge = extra_params / 2 * math.log(dots)  # Schwarz's, for the params that only they have
    hoped = (max(thick.guesses).log_density - 1 + _SURVEY_ERROR) * dots
    if stranded and thick.strand_gap:
        return True
    if not stranded:
        if hoped - charge < best.evidence:
            return False
        thick.rival = best.evidence + charge
    return not thin.reaches(thick.log_evidence - charge)


def _chosen(
    bindings: Sequence[Binding], names: Sequence[str], options: Options, bar: Progress
) -> DotFit:
    first, count = bindings[0], sum(each.count or 0 for each in bindings)
    labelled = any(each.successors is not None for each in bindings)
    if is_thick(first.law()):
        if labelled:
            raise DataError(f"thick curves are fitted without labels. Leave out `{NEXT}`.")
        if not _alike(bindings, names):
            raise DataError("scenes of thick curves must share their dimensions and given params")
        if sum(len(each.observed()) for each in bindings) < _FEWEST:
            return DotFit({}, notes=[TOO_FEW])
        return ThickTrial(bindings, names, options).finished()
    own = [name for name in names if name not in scatter_names(first.visual)]
    may_be_thick = width_names(first.visual) & {*names} and not labelled and count >= _FEWEST
    if not (may_be_thick and _alike(bindings, names)):
        return ThinFit(bindings, own, options, bar).finished
    thick, extra = ThickTrial(bindings, names, options), len(names) - len(own)
    if count <= COMPARED:
        thin = ThinFit(bindings, own, options, bar)
        return thick.finished() if _thick_wins(thin, thick, extra) else thin.finished
    part = _compared(bindings, thick.stride)
    if _thick_wins(ThinFit(part, own, options, bar), ThickTrial(part, names, options), extra):
        return thick.finished()
    return ThinFit(bindings, own, options, bar).finished


def estimate(bindings: Sequence[Binding], names: Sequence[str], options: Options) -> DotFit:
    with progress(options, None, "round") as bar, bindings[0].blame():
        return _chosen([Distinct.of(each).binding for each in bindings], names, options, bar)
