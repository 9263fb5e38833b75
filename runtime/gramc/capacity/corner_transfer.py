"""The corner transfer matrix renormalisation group: a vertex model in, log Z a site out.

The surroundings of a site are four corners and four edges. Each step adds a ring of sites to them,
and keeps their most important states by the projectors of Corboz, Rice and Troyer, which need no
symmetry. log Z a site is then what one more block of sites adds, less what its rim adds (Baxter).
"""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.capacity.vertex_model import Contraction, VertexModel
from gramc.solving import Options

FIRST_STATES, GROWTH = 4.0, 1.5  # kept on a corner's side at first, and how that grows
FIRST_STEPS = 6
TOLERANCE = 1e-10  # nats a site; it is met within the work below wherever the model is not critical
MOST_WORK, MOST_IF_ASKED = 7e8, 1.2e11  # about the nanoseconds of a run, by default and otherwise
WITHOUT_AN_ANSWER = 8  # times that work may be spent on a first answer
EQUAL = 1e-6  # singular values this near are kept or dropped together, so as to keep a symmetry
NEGLIGIBLE = 1e-13  # a singular value this far below the largest would turn rounding into a state
MARGIN = 1.25  # since the changes are only nearly a geometric series
ROUNDING = 1e-13
PERIODS = (1, 2, 3)  # of the ordered phases that are allowed for
FREE_BLOCK = 2e7  # work; a larger block waits until the steps have cost as much


def _scaled(array: Array) -> Array:
    return np.asarray(array / (np.abs(array).max() or 1.0))


class Environment:
    """Corners [before, after] and edges [before, inward, after] go clockwise from the top left.

    `turned[n]` is the site's tensor as seen with side n at the top.
    """

    def __init__(self, weights: Array, border: list[Array]) -> None:
        self.turned = [
            np.ascontiguousarray(weights.transpose(np.roll(range(4), -n))) for n in range(4)
        ]
        self.corners = [np.ones((1, 1))] * 4
        self.edges = [vector[None, :, None] for vector in border]
        self.steps, self.work, self.spread = 0, 0.0, math.inf
        self.values: list[float] = []  # of log Z a site, after each round

    def _grown_corner(self, n: int) -> Array:
        """[(before, the site's down), (after, its right)]"""
        left, top, site = self.edges[n - 1], self.edges[n], self.turned[n]
        rim = np.tensordot(left @ self.corners[n], top, 1)  # before, left, up, after
        grown = np.tensordot(rim, site, ((1, 2), (3, 0))).transpose(0, 3, 1, 2)
        return _scaled(grown.reshape(len(left) * site.shape[2], -1))

    def step(self, states: int) -> None:
        grown = [self._grown_corner(n) for n in range(4)]
        halves = [_scaled(grown[n - 1] @ grown[n]) for n in range(4)]  # each ends on side n
        into, out_of = [], []
        for n in range(4):
            before, after = halves[n], halves[(n + 2) % 4]
            u, values, v = np.linalg.svd(before @ after, full_matrices=False)
            least = values[:states][-1] * (1 - EQUAL)
            kept = max(1, np.count_nonzero(values > max(least, NEGLIGIBLE * values[0])))
            root = np.sqrt(values[:kept]) + 1e-300
            into.append(after @ v[:kept].T / root)
            out_of.append(u[:, :kept].T @ before / root[:, None])
            self.work += 6e4 + 1.5 * len(before) ** 3 + 60 * len(before) ** 2
        self.corners = [_scaled(out_of[n - 1] @ grown[n] @ into[n]) for n in range(4)]
        for n, (edge, site) in enumerate(zip(self.edges, self.turned, strict=True)):
            longer = np.tensordot(edge, site, (1, 0)).transpose(0, 4, 3, 1, 2)
            longer = out_of[n] @ longer.reshape(out_of[n].shape[1], -1)
            self.edges[n] = _scaled(longer.reshape(len(longer), site.shape[2], -1) @ into[n])
        self.steps += 1

    def _log_z(self, rows: int, columns: int) -> float:
        """With a block of so many sites in the middle."""
        (top_left, top_right, low_right, low_left), (top, right, low, left) = (
            self.corners,
            self.edges,
        )
        strip, log_scale = top_left, 0.0  # [before, each column's bond, after]
        for _ in range(columns):
            strip = np.tensordot(strip, top, 1)
        strip = np.tensordot(strip, top_right, 1)
        for _ in range(rows):
            strip = np.moveaxis(np.tensordot(left, strip, 1), 1, -1)
            for _ in range(columns):  # the next column's bond is the second axis, and goes round
                strip = np.tensordot(strip, self.turned[0], ((1, -1), (0, 3))).swapaxes(-1, -2)
            strip = np.tensordot(strip, right, ((1, -1), (0, 1)))
            size = np.abs(strip).max() or 1.0
            strip, log_scale = strip / size, log_scale + math.log(size)
        strip = np.tensordot(low_left, strip, 1)
        for _ in range(columns):
            strip = np.tensordot(low, strip, ((2, 1), (0, 1)))
        total = abs(np.trace(strip @ low_right))
        return log_scale + math.log(total) if total else math.nan

    def log_z_a_site(self, side: int) -> float:
        """From a block whose side is a multiple of the period of any order that the model has."""
        rims = self._log_z(side, 0) + self._log_z(0, side) - self._log_z(0, 0)
        return (self._log_z(side, side) - rims) / side**2

    def estimate(self) -> tuple[float, float]:
        """log Z a site, and how far blocks of one period and of two disagree on it."""
        states, bond = max(map(len, self.corners)), max(self.turned[0].shape)
        found = [(math.inf, self.log_z_a_site(1))]
        for period in PERIODS:
            work = (5 * period) ** 2 * states**2 * bond ** (2 * period + 1)
            if period > 1 and (work > self.work + FREE_BLOCK or min(found)[0] < TOLERANCE):
                break
            one, two = self.log_z_a_site(period), self.log_z_a_site(2 * period)
            found += [(abs(one - two), two)] * (not math.isnan(one - two))
            self.work += work
        spread, value = min(found)
        return value, spread

    def refine(self, steps: int, states: int, options: Options) -> tuple[float, float]:
        """One more round: its estimate, and how far that moved or is in doubt."""
        while self.steps < steps and not (len(self.values) > 2 and options.out_of_time()):
            self.step(states)
        value, self.spread = self.estimate() if self.steps == steps else (math.nan, math.inf)
        moved = abs(value - self.values[-1]) if self.values else math.inf
        self.values.append(value)
        return value, moved + self.spread + ROUNDING

    @property
    def error(self) -> float:
        """Estimates that close in from one side leave the rest of a geometric series. Where they
        turn, the last change may be small by chance, and the one before counts too."""
        if len(self.values) < 3:
            return math.inf
        before, last = (float(each) for each in np.diff(self.values[-3:]))
        if before * last <= 0 or abs(last) < ROUNDING:
            left = abs(last) + abs(before) * (abs(last) >= ROUNDING)
        else:
            ratio = max(last / before, 0.5)
            left = abs(last) * ratio / (1 - ratio) if ratio < 1 else math.inf
        return MARGIN * left + self.spread + ROUNDING


def from_corners(model: VertexModel, options: Options) -> Contraction | None:
    """Each round doubles the grid's side, and raises the states kept. That cuts both of their
    errors by more than half, even at a critical point.

    A border can hold the grid in a phase that is not the stable one, which has the largest Z. So
    there are several, and each goes on until it has joined the best or fallen behind it.
    """
    tolerance = options.tolerance * math.log(2) if options.tolerance else TOLERANCE
    allowed = MOST_WORK if options.tolerance is None and options.deadline is None else MOST_IF_ASKED
    rivals = [Environment(model.weights, border) for border in model.borders]
    states, steps, work = FIRST_STATES, FIRST_STEPS, 0.0
    answer = None
    while True:
        before = sum(each.work for each in rivals)
        found = [(*each.refine(steps, round(states), options), each) for each in rivals]
        spent = sum(each.work for each in rivals) - before
        if options.out_of_time() and len(rivals[0].values) > 3:
            return answer
        if not (found := [each for each in found if not math.isnan(each[0])]):
            return answer
        value, doubt, best = max(found, key=lambda each: (each[0] - each[1], each[0]))
        # Those that are better; and, until a trend can be seen, those that may be.
        early = len(best.values) < 3
        ahead = [
            (own, more, each)
            for own, more, each in found
            if own > value + doubt or (early and own + more >= value + 2 * doubt)
        ]
        rivals = [best, *(each for _, _, each in ahead if each is not best)]
        error = max([best.error, *(own + more - value for own, more, _ in ahead)])
        value += model.log_scale
        # An earlier round stands while it is the more precise, and this one does not refute it.
        stands = answer and answer.error < error and answer.agrees_with(value, error)
        if error < math.inf and not stands:
            sizes = {"corner states": max(map(len, best.corners)), "sweeps": best.steps}
            answer = Contraction("ctmrg", value, error, sizes)
        work += spent
        next_round = spent * len(rivals) / len(found) * 2 * GROWTH**2.5
        spent_all = work + next_round > allowed * (1 if answer else WITHOUT_AN_ANSWER)
        if spent_all or (answer and answer.error < tolerance):
            return answer
        states, steps = states * GROWTH, 2 * steps
