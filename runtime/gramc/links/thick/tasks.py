"""Finds or draws thick curves: a bound grammar goes in, and a result with their axes comes out."""

from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.links.law import Law
from gramc.links.outcome import CLUTTER, arrays_of
from gramc.links.scene import DOTS, NEXT, Scene
from gramc.links.scorer import Scorer
from gramc.links.simulate import derive, place
from gramc.links.thick.frame import Framed
from gramc.links.thick.grammar import tubes_of
from gramc.links.thick.members import Members, members
from gramc.links.thick.pieces import Piece
from gramc.links.thick.search import lowest_layout
from gramc.links.thick.tubes import Tubes
from gramc.result import Result
from gramc.solving import Options, require_method
from gramc_compiler.errors import DataError
from gramc_compiler.visual.form import ROOT

METHOD = "axes"
_BYTES_A_DOT = 700


def _tangents(axis: Array, owners: Array, curve: Array, along: Array) -> Array:
    """At each dot. A direction turns evenly from the middle of one step to that of the next."""
    found, on = np.zeros((len(curve), axis.shape[1])), curve >= 0
    if on.any():
        stepped = owners[1:] == owners[:-1]
        steps, owners = np.diff(axis, axis=0)[stepped], owners[1:][stepped]
        lengths = np.linalg.norm(steps, axis=1)
        middles = lengths.cumsum() - lengths / 2
        first, last = (np.searchsorted(owners, curve[on], side) for side in ("left", "right"))
        places = (middles - lengths / 2)[first] + along[on]
        places = np.clip(places, middles[first], middles[last - 1])
        ways = np.array([np.interp(places, middles, each) for each in steps.T / lengths])
        found[on] = (ways / np.linalg.norm(ways, axis=0)).T
    return found


def _arrays(
    found: Members, axes: Sequence[Array], kinds: Sequence[int], dimensions: int
) -> dict[str, Array]:
    """A piece with one dot is no curve. The axes are listed in the order of their curves."""
    curves = found.curves()
    firsts = curves.dots[curves.bounds[:-1]]
    pieces = np.where(curves.lengths > 1, found.curve[firsts], CLUTTER)
    arrays = arrays_of(curves, np.array([*kinds, CLUTTER])[pieces])
    numbers = arrays["curve"][firsts]
    listed = [axes[piece] for piece in pieces[np.argsort(numbers)][(numbers < 0).sum() :]]
    axis = np.concatenate([np.zeros((0, dimensions)), *listed])
    owners = np.repeat(np.arange(len(listed)), np.array(list(map(len, listed)), int))
    along = np.where(arrays["curve"] < 0, 0.0, found.along)
    tangent = _tangents(axis, owners, arrays["curve"], along)
    return arrays | {"along": along, "tangent": tangent, "axis": axis, "axis_curve": owners}


def infer(
    task: str, scorer: Scorer, scene: Scene, options: Options, start: Sequence[Piece]
) -> Result:
    if task == "sample" or options.start or options.temperature != (1.0,):
        raise DataError(
            "thick curves have `map` and `mean`, with no `start` or `temperature`. "
            "A width of 0 makes them thin."
        )
    require_method(options.method or METHOD, task, (METHOD,), "thick curves")
    require_memory(_BYTES_A_DOT * len(scene), f"the axes of {len(scene):,} dots")
    tubes, energy, sweeps = tubes_of(scorer), 0.0, 0
    found, axes, kinds = Members(np.zeros(0, int), np.zeros(0), np.zeros(0)), [], []
    if len(scene):
        framed = Framed.of(scorer, scene)
        layout, sweeps = lowest_layout(framed.dots, tubes, start, options.out_of_time)
        found, energy = members(layout).reordered(np.argsort(framed.rows)), layout.energy
        axes = [framed.restored(each.points) for each in layout.pieces]
        kinds = [each.kind for each in layout.pieces]
    arrays = _arrays(found, axes, kinds, tubes.dimensions)
    notes = ["The search gives no bound, so axes of lower energy may exist."]
    if task == "mean":
        arrays["link"] = found.chance * found.chance[arrays[NEXT]] * (arrays[NEXT] >= 0)
        notes.append("`link` is the probability that both dots are this curve's, given the axes.")
    return Result(
        task,
        METHOD,
        arrays,
        {},
        energy=energy,
        terms={"curves": energy},
        approximate=True,
        diagnostics={"sweeps": sweeps},
        notes=notes,
    )


def _shown(law: Law, tubes: Tubes, made: Array, lengths: Array, rng: np.random.Generator) -> Array:
    """The number of dots on the step into each knot; 1 for a lone dot of the root's."""
    kinds, stepped = _kinds(law, made), law.sources[made] != ROOT
    means = (tubes.count / tubes.step)[kinds] * lengths
    means *= rng.gamma(tubes.shape[kinds]) / tubes.shape[kinds]
    return np.asarray(np.where(stepped, rng.poisson(means * stepped), kinds == CLUTTER))


def _kinds(law: Law, made: Array) -> Array:
    positions = np.full(len(law.stops), CLUTTER)
    positions[list(law.visual.curve_kinds)] = np.arange(len(law.visual.curve_kinds))
    return np.asarray(positions[law.targets[made]])


def draw(
    scorer: Scorer, count: int | None, corner: Array, box: Array, rng: np.random.Generator
) -> Result:
    """With `count`, the root goes on until there are that many dots, and the last curve is cut."""
    law, tubes = scorer.law, tubes_of(scorer)
    wanted = None if count is None else int(count / (1 + tubes.count.max())) + 2
    while True:
        made = derive(law, wanted, rng)
        knots = place(law, made, corner, box, rng)[0][: law.dimensions].T
        stepped = law.sources[made] != ROOT
        vectors = np.diff(knots, axis=0, prepend=0) * stepped[:, None]
        lengths = np.linalg.norm(vectors, axis=1)
        shown = _shown(law, tubes, made, lengths, rng)
        if wanted is None or count is None or shown.sum() >= count:
            break
        wanted *= 2
    if count is None and shown.sum() > DOTS.most:
        raise DataError(f"this draw passes {DOTS}; give a number of dots")
    if count is not None:
        shown = np.diff(np.minimum(shown.cumsum(), count), prepend=0)
    steps = rng.permutation(np.repeat(np.arange(len(made)), shown))
    kinds, children, left = _kinds(law, made), (~stepped).cumsum() - 1, rng.random(len(steps))
    noise = rng.standard_normal((len(steps), law.dimensions))
    noise *= np.append(tubes.width, 0)[kinds[steps], None]
    walked = lengths.cumsum()
    along = (walked - walked[~stepped][children])[steps] - left * lengths[steps]
    found = Members(np.where(stepped, children, CLUTTER)[steps], np.ones(len(steps)), along)
    kept = len(made) if count is None else steps.max(initial=0) + 1
    axes = np.split(knots[:kept], np.flatnonzero(~stepped[:kept])[1:])
    arrays = _arrays(found, axes, kinds[~stepped].tolist(), law.dimensions)
    dots = knots[steps] - left[:, None] * vectors[steps] + noise
    return Result("simulate", "exact", {law.visual.dots: dots} | arrays, {})
