"""The moves of a real or mixed model beside HMC: its problem and its wells in, moves out."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.angles import angle_fields
from gramc.graph.factor_graph import factor_graph
from gramc.graph.problem import Fields, Problem
from gramc.mcmc.reals import proposals
from gramc.mcmc.reals.cells import Cells, long_axes
from gramc.mcmc.reals.flips import Flips
from gramc.mcmc.reals.moves import FieldMove, Jumps, RandomMap, WholeEnergy
from gramc.mcmc.reals.rescaling import funnels, rescaling
from gramc.mcmc.reals.wells import Wells
from gramc.solvers.discrete_part import DiscretePart
from gramc.solving import Options

WORK_A_SOLVE, WORK_A_LABEL = 2e6, 50.0  # nanoseconds: to set a discrete problem up, and a site
FEW_SYMBOLS = 4  # with more, an exact draw of a line gains more than it costs to set up
RESCALINGS = 3  # a round, of which about one is taken
MOST_TRIED_SINGLY = 256  # cells; with more, moving one of them a sweep is of no use


class LabelGibbs(FieldMove):
    """A Gibbs move of a mixed model's discrete fields, by the methods for discrete models."""

    def __init__(self, part: DiscretePart, start: Fields, random: np.random.Generator) -> None:
        super().__init__(part.problem.free, start)
        self.part, self._random = part, random

    def sweep(self, betas: Array, number: int) -> None:
        drawn = {name: np.empty_like(field) for name, field in self.fields().items()}
        for beta in dict.fromkeys(betas.tolist()):
            chains = betas == beta
            reals = {name: field[chains] for name, field in self.current.items()}
            labels = {name: reals.pop(name) for name in self.writes}
            seed, solved = int(self._random.integers(2**63)), self.part.single_moves
            for name, field in self.part.redrawn(reals, labels, 1 / beta, seed).items():
                drawn[name][chains] = field
            self.work += WORK_A_SOLVE * (1 + self.part.single_moves - solved)
        self.current |= drawn
        self.work += WORK_A_LABEL * sum(field.size for field in drawn.values())

    def biases(self) -> list[str]:
        return [note for note, biased in self.part.notes.items() if biased]

    def doubts(self) -> list[str]:
        return [note for note, biased in self.part.notes.items() if not biased]


class LabelMoves:
    """How the discrete fields move while the real ones are held: by flips in all chains at once,
    unless they have hard rules, long terms, or many symbols along lines."""

    def __init__(self, problem: Problem, options: Options, reals: Fields) -> None:
        self.part = DiscretePart(problem, options)
        self._cells = [Cells(problem, [name], long_axes(problem, name)) for name in problem.free]
        local = all(cells.local for cells in self._cells)
        self.unconstrained = local and not factor_graph(self.part.given(reals)).hard
        few = max(map(problem.symbols, problem.free)) <= FEW_SYMBOLS
        self.flips = self.unconstrained and (few or not self.part.is_lines())
        self.chain_by_chain = not (self.flips or self.part.is_lines())

    def make(self, start: Fields, random: np.random.Generator) -> list[FieldMove]:
        if not self.flips:
            return [LabelGibbs(self.part, start, random)]
        moves: list[FieldMove] = []
        for cells in self._cells:
            problem, (name,) = cells.problem, cells.names
            tries = [proposals.relabelling(problem, name)] * (problem.symbols(name) // 2)
            moves.append(Flips(cells, tries, start, random))
        return moves


def cell_axes(problem: Problem, names: list[str]) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(tuple(sorted(long_axes(problem, name))) for name in names))


class Crossings:
    """The moves across barriers: between wells, along funnels, and around each angle's circle."""

    def __init__(self, problem: Problem, wells: list[Wells], gaussian: bool) -> None:
        """The first `wells` are those of the whole state."""
        self._flips: list[tuple[Cells, list[RandomMap]]] = []
        self._jumps: list[RandomMap] = []
        for each in wells[1:]:
            self._add(each.cells, each.across(False, gaussian) + each.within(gaussian))
        for whole in wells[:1]:
            # Cells that jump alone are no use where they must all jump at once, so both are made.
            self._jumps += whole.across(bool(self._flips), gaussian)
            self._jumps += whole.within(gaussian) if len(wells) == 1 else []
        for funnel in funnels(problem):
            self._add(funnel.cells, [rescaling(funnel)] * RESCALINGS)
        angles = angle_fields(problem)
        for axes in cell_axes(problem, angles):
            cells = Cells(problem, angles, axes)
            self._add(cells, [proposals.reflection(problem, cells.names)])
        for names in [[name] for name in angles] + [angles] * (len(angles) > 1):
            self._jumps.append(proposals.rotation(problem, names))
            shared = set.intersection(*(set(long_axes(problem, name)) for name in names))
            for axis in sorted(shared):
                if axis in problem.program.periodic or problem.pinned_reals.keys() & names:
                    self._jumps.append(proposals.twist(problem, names, axis))

    def _add(self, cells: Cells, involutions: list[RandomMap]) -> None:
        if involutions and cells.axes and cells.local:
            self._flips.append((cells, involutions))
        elif cells.count <= MOST_TRIED_SINGLY:
            self._jumps += [proposals.in_one_cell(cells, each) for each in involutions]

    def make(
        self, start: Fields, energy: WholeEnergy, random: np.random.Generator
    ) -> list[FieldMove]:
        moves: list[FieldMove] = [Flips(cells, each, start, random) for cells, each in self._flips]
        return [*moves, Jumps(energy, self._jumps, start, random)] if self._jumps else moves
