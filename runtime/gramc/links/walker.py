"""The state of one chain on links, with the Metropolis moves and the descent that change it."""

from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.belief import LinkBeliefs
from gramc.links.curves import Curves
from gramc.links.forward import running_energies
from gramc.links.graph import LinkGraph
from gramc.links.moves import (
    CURVES,
    ILLEGAL,
    WORK,
    AcceptanceTest,
    Guide,
    LinkState,
    MoveWorkspace,
    try_moves,
)
from gramc.links.proposals import DISTINCT_FORMS, FORMS, MOST_EDITS, MOST_TOUCHED, Edits

COLD = 1e-6  # a temperature at which a curve takes only its better way
FAITHFUL = 0.3  # the most memory, in nats, with which costs on triples may stand for the energy
_DOUBTFUL_TRUST = 0.5
_MOST_TICKETS = 32
_MOVES_A_DOT, _LEAST_SWEEP = 16, 256  # in one sweep
_MOVES_AT_ONCE = 2**18
_UNLIMITED = 2**62
_PRICE = 200  # of a unit of the scorer's effort, both ways along a curve


class Terrain:
    """What all walkers on one graph share. With `lowest`, a curve counts once and not both ways."""

    def __init__(self, graph: LinkGraph, beliefs: LinkBeliefs, lowest: bool = False) -> None:
        self.graph, self.linked, self.scorer = graph, beliefs.linked, graph.triples.scorer
        self.faithful = graph.triples.memory < FAITHFUL
        self.may_close = graph.triples.law.visual.closed
        comes, goes = beliefs.comes, beliefs.goes
        scale = 1 / np.sqrt(beliefs.odds)[:, None]
        comes, goes = comes * scale, goes * scale
        ends = np.einsum("ij,ij->i", comes, graph.stops.take(graph.arcs.tails, axis=0))
        ends += beliefs.children * np.einsum("ij,ij->i", graph.openings, goes)
        # Links in doubt are proposed most, and every link sometimes.
        doubt = np.sqrt(self.linked * (1 - self.linked)) * 2 if self.faithful else self.linked**0.25
        tickets = 1 + (_MOST_TICKETS * doubt).astype(np.int32)
        self.lottery = np.repeat(np.arange(len(tickets), dtype=np.int32), tickets)
        ends *= np.sqrt(0.5) if lowest else 1
        lone = beliefs.children * graph.lone
        self.guide = Guide(goes.shape[1], comes, goes, ends, lone, tickets.astype(float))
        self.sweep = max(_MOVES_A_DOT * len(graph.lone), _LEAST_SWEEP)
        self.chain = self.scorer.chain(graph.scene)
        whole, real = np.zeros(0, np.int64), np.zeros(0)
        self.address = running_energies.address(self.chain, whole, whole, 0, whole, 0, real, real)


class Walker:
    """One grouping of the dots, with its own random stream."""

    def __init__(self, terrain: Terrain, mates: Array, rng: np.random.Generator) -> None:
        """Begins from the links in `mates` that are candidates."""
        self.terrain, self.rng = terrain, rng
        arcs, count = terrain.graph.arcs, len(mates)
        ports, tails = np.full(2 * count, -1, np.int32), arcs.tails
        for port in (0, 1):
            used = np.flatnonzero(mates[:, port].take(tails) == arcs.heads)
            ports[2 * tails[used] + port] = used
        self.state = LinkState(
            ports,
            np.zeros(count, np.int64),
            np.zeros(count),
            np.array([count - (ports >= 0).sum() // 2, 0]),
        )
        # Each curve both ways, and one more to be looked at. Closed ones go round more than once.
        listed = 7 * count + 5 * MOST_TOUCHED if terrain.may_close else 3 * count + 1
        self._workspace = MoveWorkspace(
            Edits(*np.zeros((3, MOST_EDITS), np.int64)),
            dots=np.zeros(listed, np.int64),
            bounds=np.zeros(2 * MOST_TOUCHED + 1, np.int64),
            forced=np.zeros(0, np.int64),
            running=np.zeros(listed),
            energies=np.zeros(MOST_TOUCHED),
            work=terrain.chain.new_work(),
        )
        self._scored_at: float | None = None  # the temperature of `state.energies`

    @property
    def used(self) -> Array:
        """The arcs in use."""
        return np.asarray(self.state.ports[self.state.ports >= 0])

    @property
    def children(self) -> int:
        """The number of curves and lone dots."""
        return int(self.state.counts[CURVES])

    def mates(self) -> Array:
        heads = np.append(self.terrain.graph.arcs.heads, -1)
        return np.asarray(heads[self.state.ports].reshape(-1, 2))

    def curves(self) -> Curves:
        return Curves.of_mates(self.mates())

    def _score(self, temperature: float) -> None:
        if self._scored_at != temperature:
            curves = self.curves()
            ways = self.terrain.scorer.both_ways(self.terrain.graph.scene, curves)
            energies = -temperature * np.logaddexp(*(-ways / temperature))
            ends = curves.dots[curves.bounds[:-1]], curves.dots[curves.lasts]
            self.state.energies[:] = curves.spread(np.minimum(energies, ILLEGAL * curves.lengths))
            self.state.labels[:] = curves.spread(np.minimum(*ends))
            self._scored_at = temperature

    def energy(self, temperature: float) -> float:
        """The exact energy, with the two ways of each curve summed out."""
        self._score(temperature)
        state = self.state
        own = state.energies[state.labels == np.arange(len(state.labels))].sum()
        return float(own) + self.terrain.scorer.law.order_energy(self.children)

    def _try(
        self, moves: Array, threshold: Array, exact: bool, temperature: float, reversible: bool
    ) -> None:
        terrain = self.terrain
        if exact:
            self._score(temperature)
        else:
            self._scored_at = None
        trust = _DOUBTFUL_TRUST if exact and not terrain.faithful else 1.0
        test = AcceptanceTest(
            scorer=terrain.address if exact else 0,
            price=_PRICE * terrain.scorer.effort,
            temperature=float(temperature),
            trust=trust,
            reversible=reversible,
            may_close=terrain.may_close,
        )
        given = terrain.graph.arcs, terrain.guide, self.state, self._workspace
        try_moves(given, terrain.chain, test, moves, threshold)

    def wander(
        self,
        count: int,
        temperature: float,
        exact: bool,
        budget: int = _UNLIMITED,
        in_order: bool = False,
    ) -> int:
        """Makes Metropolis moves. Returns the work on whole curves, which `budget` bounds.

        Moves that are made `in_order` of place are quicker, but sample nothing exactly.
        """
        lottery, self.state.counts[WORK] = self.terrain.lottery, budget
        for done in range(0, count if len(lottery) else 0, _MOVES_AT_ONCE):
            size = min(_MOVES_AT_ONCE, count - done)
            drawn = self.rng.integers(len(lottery), size=size, dtype=np.uint32)
            arcs = lottery.take(np.sort(drawn) if in_order else drawn).astype(np.int64)
            moves = FORMS * arcs + self.rng.integers(FORMS, size=size, dtype=np.uint8)
            threshold = self.rng.standard_exponential((size, 2))
            threshold *= -temperature
            self._try(moves, threshold, exact, temperature, reversible=True)
        return budget - int(self.state.counts[WORK])

    def descend(self, slacks: Sequence[float], least: float, budget: int) -> None:
        """Takes every move that lowers the energy, of those with links at least so probable.

        The exact energy is tried where the guide rises by less than each slack in turn.
        A slack of 0 goes by the guide alone.
        """
        self.state.counts[WORK] = budget
        for slack in slacks:
            self._descend(slack, least)

    def _descend(self, slack: float, least: float) -> None:
        linked, arcs = self.terrain.linked, self.terrain.graph.arcs
        changed = np.ones(len(self.state.labels), bool)
        while changed.any():
            tried, before = linked >= least, self.state.ports.copy()
            tried[self.used] = linked[self.used] <= 1 - least
            chosen = np.flatnonzero(tried)
            chosen = chosen[changed.take(arcs.tails[chosen]) | changed.take(arcs.heads[chosen])]
            for part in np.array_split(chosen, 1 + len(chosen) * FORMS // _MOVES_AT_ONCE):
                moves = (FORMS * part[:, None] + DISTINCT_FORMS).reshape(-1)
                threshold = np.full((len(moves), 2), 1e-7)
                threshold[:, 0] -= slack
                self._try(moves, threshold, slack > 0, COLD, reversible=False)
            changed[:] = False
            changed[np.flatnonzero(self.state.ports != before) >> 1] = True
