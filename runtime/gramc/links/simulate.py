"""Draws dots from a visual grammar: first the derivation, then the places."""

from bisect import bisect

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.film import margins_of
from gramc.links.geometry import X_AXIS, padded, random_directions
from gramc.links.law import Law
from gramc.links.scene import DOTS
from gramc_compiler.errors import DataError
from gramc_compiler.ir.functions import norm
from gramc_compiler.visual.form import ROOT

_BATCH, _ATTEMPTS = 4096, 400
_LENGTHS_DRAWN = 2048


def derive(law: Law, count: int | None, rng: np.random.Generator) -> Array:
    """The production that places each dot, curve after curve.

    With `count`, the root goes on until there are that many dots, and the last curve stops there.
    Where its kind may not stop, the last few curves are drawn again.
    """
    made = _chain(law, count, rng)
    for attempt in range(_ATTEMPTS):
        if not (count and law.stops[law.targets[made[-1]]] == 0):
            return made
        kept = np.flatnonzero(law.sources[made] == ROOT)[-1 - attempt // 20 :][0]
        made = np.concatenate([made[:kept], _chain(law, count - kept, rng)])
    raise DataError(f"`{law.visual.name}` seems unable to draw exactly {count:,} dots")


def _chain(law: Law, count: int | None, rng: np.random.Generator) -> Array:
    starts = np.flatnonzero(law.sources == ROOT)
    if count and not law.chances[starts].any():
        raise DataError("with these probabilities the grammar draws no dots")
    shares = law.chances / (
        1 if count is None else np.where(law.sources == ROOT, 1 - law.finish, 1)
    )
    options = {
        source: [(float(shares[n]), int(n)) for n in np.flatnonzero(law.sources == source)]
        for source in (ROOT, *range(len(law.stops)))
    }
    targets, state = law.targets.tolist(), ROOT
    made: list[int] = []
    while True:
        for threshold in rng.random(_BATCH).tolist():
            if len(made) == count:
                return np.array(made, np.int64)
            for share, production in options[state]:
                if (threshold := threshold - share) < 0:
                    made.append(production)
                    state = targets[production]
                    break
            else:
                if state == ROOT and count is None:
                    return np.array(made, np.int64)
                state = ROOT
        if len(made) > DOTS.most:
            raise DataError(f"this draw passes {DOTS}; give a number of dots")


def derive_in_film(
    law: Law, count: int | None, length: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A derivation as a film of some length shows it, and each dot's frame.

    With `count`, the root goes on until there are that many dots, and the last curve is cut there.
    """
    starts, margins = law.sources == ROOT, margins_of(law)
    if count and not law.chances[starts].any():
        raise DataError("with these probabilities the grammar draws no dots")
    rates = margins.starts[np.minimum(np.arange(length), len(margins.starts) - 1)]
    beginnings = (rates * law.chances[starts]).cumsum()
    onward = ((law.sources == np.arange(len(law.stops))[:, None]) * law.chances).cumsum(axis=1)
    steps, thresholds = [each.frames for each in law.visual.productions], onward.tolist()
    made: list[int] = []
    frames: list[int] = []
    while len(made) != count and (count or rng.random() > law.finish):
        chosen = np.searchsorted(beginnings, rng.random() * beginnings[-1], "right")
        frame, production = divmod(int(chosen), rates.shape[1])
        while frame < length and len(made) != count:
            made.append(production)
            frames.append(frame)
            production = bisect(thresholds[law.targets[production]], rng.random())
            frame += steps[production] if production < len(steps) else length
        if len(made) > DOTS.most:
            raise DataError(f"this draw passes {DOTS}; give a number of dots")
    return np.array(made, np.int64), np.array(frames, np.int64)


def place(
    law: Law, made: Array, corner: Array, box: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The points, and directions or velocities, [3, dot] of a derivation. Curves grow together."""
    points, directions = np.zeros((3, len(made))), np.zeros((3, len(made)))
    continues = np.append(law.sources[made] != ROOT, False)
    growing = np.flatnonzero(~continues[:-1])
    while len(growing):
        for production in np.unique(made[growing]):
            dots, density = growing[made[growing] == production], law.densities[production]
            p, a = points[:, dots - 1], directions[:, dots - 1]
            if density.production.source == ROOT:
                p, a = 0 * p, 0 * a + X_AXIS
            if density.production.chart.centre is None:
                uniform = padded(corner + rng.random((len(dots), law.dimensions)) * box).T
                points[:, dots], directions[:, dots] = uniform, density.draw(p, a, rng)[1]
            else:
                points[:, dots], directions[:, dots] = density.draw(p, a, rng)
            if law.visual.kinds[density.production.target].moving:
                directions[:, dots] = (points[:, dots] - p) / density.production.frames
        growing = growing[continues[growing + 1]] + 1
    return points, directions


def step_lengths(law: Law) -> list[Array]:
    """Draws of each step's length. A velocity is as the first step that gives one leaves it."""
    rng, kinds = np.random.default_rng(0), law.visual.kinds
    a = random_directions(_LENGTHS_DRAWN, law.dimensions, rng)
    velocities: dict[int, Array] = {}
    lengths: dict[int, Array] = {}
    steps = np.flatnonzero(law.sources != ROOT).tolist()
    while pending := [step for step in steps if step not in lengths]:
        # A kind that nothing leads to has no velocity.
        ready = (
            n for n in pending if not kinds[law.sources[n]].moving or law.sources[n] in velocities
        )
        step = next(ready, pending[0])
        each = law.visual.productions[step]
        inherited = velocities.get(each.source, 0 * a) if kinds[each.source].moving else a
        q = law.densities[step].draw(0 * a, inherited, rng)[0]
        velocities.setdefault(each.target, q / each.frames)
        lengths[step] = norm(*q)
    return [lengths[step] for step in steps]
