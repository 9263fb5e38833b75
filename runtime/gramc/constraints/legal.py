"""Legal configurations, by a search with restarts.

A factor graph goes in, perhaps with costs to prefer. Out come dispersed starts for chains, a
rounding of those costs, or a list of all that are legal.
"""

import itertools
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.constraints import backtracking
from gramc.constraints.backtracking import Searches, SearchWorkspace, Strategy
from gramc.constraints.network import network_of
from gramc.constraints.rounding import rounded
from gramc.graph.cells import Grid
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.graph.problem import Fields, position_type
from gramc.graph.score import score
from gramc.graph.tabulate import grid_of
from gramc.solving import Options
from gramc_compiler.errors import DataError, Infeasible, NotConverged

_STARTS = 22  # the purpose of a random key
CELLS_A_CALL = 2**18
MOST_SEARCHES = 2**12  # further chains share these starts, and part at their first sweep
FIRST_DECISIONS, MOST_DECISIONS = 2**9, 2**17  # in one attempt, beside two for each cell
_NO_PREFERENCE = np.zeros((0, 0), np.float32)
_NOTHING_GIVEN = np.zeros((0, 0), np.int16)


class ConstraintSolver:
    """A grid's network, with its domains propagated. Raises `Infeasible` if that fails."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._network, domains, self._names = network_of(grid)
        self.rules = f"`{'`, `'.join(dict.fromkeys(self._names))}`"
        net, constraints = self._network, len(self._network.kind)
        values = np.add.reduceat(np.bitwise_count(domains), net.first_word[:-1], dtype=np.int32)
        if not values[: grid.cells].all():
            raise Infeasible(f"no symbol is allowed for {self._cell(int(np.argmin(values)))}")
        trail = int(values.sum())
        require_memory(12 * trail + 24 * grid.cells, "a search for legal fields")
        widest = np.diff(net.first_scope).max(initial=1), np.diff(net.first_word).max()
        self._work = SearchWorkspace(
            domains=domains,
            trail_at=np.empty(trail, np.uint32),
            trail_was=np.empty(trail, np.uint64),
            queue=np.arange(constraints + 1, dtype=np.int32),
            queue_size=constraints + 1,
            queued=np.ones(constraints, np.uint8),
            support=np.zeros(widest, np.uint64),
            words=int(widest[1]),
            stack=np.empty(grid.cells, backtracking.DECISION),
            counts=np.array([0, 0, constraints, 0]),
        )
        idle = Strategy(0, np.zeros(0, np.int32), backtracking.RANDOM, _NO_PREFERENCE, 0, 0, 1)
        nobody = Searches(
            np.uint64(0), 0, np.zeros(0, np.int64), _NOTHING_GIVEN, 0, *self._outputs(0, 1)
        )
        broken = backtracking.solve((net, self._work, idle, nobody))
        if broken != backtracking.CONSISTENT:
            cell = net.scopes[net.first_scope[broken] : net.first_scope[broken + 1]].min()
            name = self._names[net.kind[broken]]
            raise Infeasible(f"the hard rules leave no way to obey `{name}` at {self._cell(cell)}")
        left = np.add.reduceat(np.bitwise_count(domains), net.first_word[:-1], dtype=np.int32)
        self.undecided = np.flatnonzero(left[: grid.cells] > 1)

    def _cell(self, cell: int) -> str:
        name, field = [(n, s) for n, s in self.grid.fields.items() if s.first <= cell][-1]
        site = np.unravel_index(cell - field.first, field.shape)
        return f"{name}[{', '.join(f'{a} = {n}' for a, n in zip(field.axes, site, strict=True))}]"

    def _outputs(self, chains: int, solutions: int) -> tuple[Array, Array]:
        require_memory(2 * chains * solutions * self.grid.cells, "the legal fields")
        out = np.empty((chains, solutions, self.grid.cells), self.grid.cell_type)
        return out, np.full((chains, 2), backtracking.GAVE_UP)

    def _plan(self, variant: int, values: int, preference: Array, decisions: int) -> Strategy:
        order = self._order(variant)
        return Strategy(len(order), order, values, preference, preference.shape[1], decisions, 1)

    def _order(self, variant: int) -> Array:
        """The cells by rows or by columns, forwards or backwards, with those of a site together."""
        fields, parts = self.grid.fields.values(), []
        for axes in dict.fromkeys(frozenset(field.axes) for field in fields):
            alike = [field for field in fields if set(field.axes) == axes]
            turned = alike[0].axes[:: -1 if variant % 2 else 1]
            cells = [field.cells.transpose(*map(field.axes.index, turned)) for field in alike]
            parts.append(np.stack(cells, axis=-1).ravel())
        return np.concatenate(parts)[:: -1 if variant // 2 else 1].astype(np.int32)

    def solutions(self, most: int) -> Array | None:
        """[solution, cell] of all there are, or None if they are too many to find."""
        out, ends = self._outputs(1, most + 1)
        plan = self._plan(0, backtracking.FIXED, _NO_PREFERENCE, 4 * most + self.grid.cells)
        batch = Searches(np.uint64(0), 1, np.zeros(1, np.int64), _NOTHING_GIVEN, 0, out, ends)
        backtracking.solve((self._network, self._work, plan._replace(solutions=most + 1), batch))
        return out[0, : ends[0, 1]] if ends[0, 0] == backtracking.EXHAUSTED else None

    def find(self, options: Options, chains: int, given: Array, preference: Array) -> Array | None:
        """[chain, cell], or None on proof that what is given for some chain cannot be completed."""
        out, ends = self._outputs(chains, 1)
        numbers, cells = np.arange(chains), self.grid.cells
        # Random orders give typical fields, and fixed ones give crystals, far from them.
        own = np.where(numbers % 2, backtracking.FIXED, backtracking.RANDOM)
        if len(preference):
            own = np.where(numbers, backtracking.WEIGHTED, backtracking.PREFERRED)
        for attempt in itertools.count():
            decisions = FIRST_DECISIONS << attempt
            if decisions > MOST_DECISIONS:
                break
            values = np.full(chains, backtracking.FIXED if attempt % 2 else backtracking.RANDOM)
            values = own if attempt < (3 if len(preference) else 1) else values
            styles = values * 4 + (numbers // 2 + attempt) % 4
            waiting, key = ends[:, 0] == backtracking.GAVE_UP, options.key(_STARTS, attempt)
            for style in np.unique(styles[waiting]).tolist():
                plan = self._plan(style % 4, style // 4, preference, decisions + 2 * cells)
                chosen = np.flatnonzero(waiting & (styles == style))
                step = max(1, CELLS_A_CALL // (cells + decisions // 16))
                for first in range(0, len(chosen), step):
                    these = chosen[first : first + step]
                    batch = Searches(key, len(these), these, given, len(given), out, ends)
                    backtracking.solve((self._network, self._work, plan, batch))
                    if (ends[these, 0] == backtracking.EXHAUSTED).any():
                        return None
                    if attempt and (ends[these, 0] == backtracking.GAVE_UP).all():
                        break
            found = np.flatnonzero(ends[:, 0] == backtracking.FOUND)
            if len(found) == chains or (len(found) and attempt >= 5 and len(given) <= 1):
                lacking = np.flatnonzero(ends[:, 0] != backtracking.FOUND)
                out[lacking] = out[np.resize(found, len(lacking))]
                return out[:, 0]
        raise NotConverged(
            f"the search found no fields that obey {self.rules}, and "
            "no proof that there are none. If you know some, give them as `start`."
        )


@once_per_graph
def _hard_grid(graph: FactorGraph) -> Grid:
    return grid_of(graph, hard_only=True)


@once_per_graph
def solver_of(graph: FactorGraph) -> ConstraintSolver:
    return ConstraintSolver(_hard_grid(graph))


def _for_each_chain(graph: FactorGraph, fields: Fields, chains: int) -> Fields:
    shapes = {name: graph.shape(name) for name in fields}
    return {name: np.resize(field, (chains, *shapes[name])) for name, field in fields.items()}


def _given_cells(grid: Grid, start: Fields) -> Array:
    if not start:
        return _NOTHING_GIVEN
    rows = max(field.size // grid.fields[name].size for name, field in start.items())
    given = np.full((rows, grid.cells), -1, np.int16)
    for name, field in start.items():
        grid.part(given, name)[...] = field
    return given


def _preference_table(grid: Grid, preference: dict[str, Array] | None) -> Array:
    if not preference:
        return _NO_PREFERENCE
    table = np.zeros((grid.cells, max(field.symbols for field in grid.fields.values())), np.float32)
    for name, costs in preference.items():
        field = grid.fields[name]
        costs = np.broadcast_to(costs, (*field.shape, field.symbols)).reshape(field.size, -1)
        table[field.first : field.first + field.size, : field.symbols] = costs
    return table


def _cheapest(graph: FactorGraph, preference: dict[str, Array]) -> Fields:
    if preference.keys() != set(graph.free):
        return {}
    found = {n: c.argmin(-1).astype(position_type(c.shape[-1])) for n, c in preference.items()}
    return {n: np.array(np.broadcast_to(field, (1, *graph.shape(n)))) for n, field in found.items()}


def legal_starts(
    graph: FactorGraph, options: Options, chains: int, preference: dict[str, Array] | None = None
) -> Fields:
    """Legal free fields, with a leading axis of chains, that keep `options.start`.

    With costs [*sites, symbol] as `preference`, the first chain takes the cheapest legal symbol at
    each site in turn, and any others take a symbol with a chance in proportion to exp(−cost).
    """
    if all(name in options.start for name in graph.free):
        if broken := score(graph, options.start).broken:
            raise DataError(f"the start is illegal: {broken}")
        return _for_each_chain(graph, options.start, chains)
    if preference and chains == 1 and not (options.start or graph.pinned):
        cheapest = _cheapest(graph, preference)
        if cheapest and not score(graph, cheapest).broken:
            return cheapest
    grid = _hard_grid(graph)
    if preference and not options.start:
        random = np.random.default_rng(options.key(_STARTS))
        if (cells := rounded(grid, preference, chains, random)) is not None:
            return grid.unflattened(cells, graph.free)
    solver = solver_of(graph)
    given = _given_cells(grid, options.start)
    tried = max(chains, 8) if grid.untabulated and not options.start else chains
    tried = min(tried, max(MOST_SEARCHES, len(given)))
    cells = solver.find(options, tried, given, _preference_table(grid, preference))
    if cells is None and options.start:
        legal_starts(graph, replace(options, start={}), 1)
        raise DataError(
            f"no legal fields agree with the start given for `{'`, `'.join(options.start)}`"
        )
    if cells is None:
        raise Infeasible(f"a complete search shows that no fields obey {solver.rules}")
    fields = grid.unflattened(cells, graph.free)
    if not grid.untabulated:
        return _for_each_chain(graph, fields, chains)
    scored = score(graph, fields)
    legal = np.isfinite(scored.energy)
    if not legal.any() or (len(given) > 1 and not legal.all()):
        raise NotConverged(
            f"no legal start was found: {scored.broken}, and it reads too many sites to guide the "
            "search. If you know legal fields, give them as `start`."
        )
    return _for_each_chain(graph, {name: field[legal] for name, field in fields.items()}, chains)
