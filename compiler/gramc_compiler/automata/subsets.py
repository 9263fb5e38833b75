"""The subset construction, on sets that share their tails.

An `Nfa` goes in, and a `Dfa` of the same words comes out.

A set of nodes is a linked list, deepest node first, and equal lists are one object. A set's row of
successors is that of its tail, joined with the arcs of its head. So a state usually costs a few
steps however many nodes it holds, as with the failure links of Aho and Corasick.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gramc_compiler.automata import graph
from gramc_compiler.automata.budget import ARCS, Budget
from gramc_compiler.automata.dfa import Dfa, explore
from gramc_compiler.automata.nfa import FINAL, START, Nfa
from gramc_compiler.automata.terms import SymbolSet

EMPTY = 0
STEPS_A_SET = 8


def determinise(
    nfa: Nfa, columns: Mapping[SymbolSet, Iterable[int]] | None, width: int, *, avoid: bool = False
) -> Dfa:
    """The words of `nfa`; or with `avoid`, the words of which no beginning is one of them.

    The table has `width` columns, and `columns` says which of them a set of symbols stands for.
    """
    subsets = _Subsets(nfa, columns, width)
    final = subsets.final

    def step(subset: int) -> list[int | None]:
        if avoid:
            return [None if final[subset] or final[to] else to for to in subsets.row(subset)]
        return [to or None for to in subsets.row(subset)]

    return explore(
        subsets.closure[START], step, lambda subset: final[subset] != avoid, width, nfa.span
    )


class _Subsets:
    def __init__(self, nfa: Nfa, columns: Mapping[SymbolSet, Iterable[int]] | None, width: int):
        self.nfa, self.columns, self.width = nfa, columns, width
        self.budget = Budget(nfa.span)
        self.head, self.tail, self.final = [-1], [EMPTY], [False]
        self.known: dict[int, int] = {}
        self.rows = {EMPTY: [EMPTY] * width}
        self.steps: dict[int, list[tuple[int, int]]] = {}

        moves = [[after for _, after in of_node] for of_node in nfa.moves]
        component = graph.components(moves)
        depth = _depths(nfa)
        # Heads are ranks, not nodes: what a symbol or an empty move adds then goes on the front.
        self.nodes = sorted(depth, key=lambda node: (depth[node], component[node]))
        self.closure = self._closures(moves, component)

    def row(self, subset: int) -> list[int]:
        rows, missing = self.rows, []
        while subset not in rows:
            missing.append(subset)
            subset = self.tail[subset]
        row = rows[subset]
        if (len(rows) + len(missing)) * self.width > ARCS.most:
            ARCS.check((len(rows) + len(missing)) * self.width, self.nfa.span)
        for subset in reversed(missing):
            row = rows[subset] = row.copy()
            for column, reached in self._steps(self.head[subset]):
                row[column] = self._union(reached, row[column])
        return row

    def _steps(self, rank: int) -> list[tuple[int, int]]:
        """For each column on which a node has arcs, the set that they reach."""
        if rank not in self.steps:
            reached = defaultdict(list)
            for symbols, after in self.nfa.arcs[self.nodes[rank]]:
                for column in symbols if self.columns is None else self.columns[symbols]:
                    reached[column].append(self.closure[after])
            self.steps[rank] = [(column, self._join(sets)) for column, sets in reached.items()]
        return self.steps[rank]

    def _closures(self, moves: Sequence[list[int]], component: list[int]) -> list[int]:
        """For each node, the set that empty moves reach. It leaves out nodes that only lead on."""
        ranks = defaultdict(list)
        for rank, node in enumerate(self.nodes):
            ranks[component[node]].append(rank)
        closure = [EMPTY] * len(moves)
        for group in sorted(ranks):
            sets = []
            for rank in ranks[group]:
                node = self.nodes[rank]
                sets += [closure[after] for after in moves[node]]
                if self.nfa.arcs[node] or node == FINAL:
                    sets.append(self._prepend(rank, EMPTY))
            joined = self._join(sets)
            for rank in ranks[group]:
                closure[self.nodes[rank]] = joined
        return closure

    def _prepend(self, rank: int, rest: int) -> int:
        key = rest * len(self.nodes) + rank
        subset = self.known.get(key)
        if subset is None:
            self.budget.spend(STEPS_A_SET)
            subset = self.known[key] = len(self.head)
            self.head.append(rank)
            self.tail.append(rest)
            self.final.append(self.final[rest] or self.nodes[rank] == FINAL)
        return subset

    def _join(self, sets: list[int]) -> int:
        self.budget.spend(len(sets))
        joined = EMPTY
        for subset in sorted(sets, key=self.head.__getitem__):
            joined = self._union(subset, joined)
        return joined

    def _union(self, first: int, second: int) -> int:
        head, tail, taken = self.head, self.tail, []
        while first and second and first != second:
            left, right = head[first], head[second]
            if left >= right:
                first = tail[first]
            if right >= left:
                second = tail[second]
            taken.append(left if left > right else right)
        rest = first or second
        if len(taken) > 1:
            self.budget.spend(len(taken))
        while taken:
            rest = self._prepend(taken.pop(), rest)
        return rest


def _depths(nfa: Nfa) -> dict[int, int]:
    """For each node that can be reached, the fewest symbols that reach it."""
    depth: dict[int, int] = {}
    level, symbols = [START], 0
    while level:
        deeper = []
        for node in level:
            if node not in depth:
                depth[node] = symbols
                level += [after for _, after in nfa.moves[node]]
                deeper += [after for _, after in nfa.arcs[node]]
        level, symbols = deeper, symbols + 1
    return depth
