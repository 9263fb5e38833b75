"""A model's whole distribution, by listing every configuration."""

import math
from functools import cached_property

import numpy as np

from gramc_compiler.errors import Source
from gramc_compiler.syntax import tree
from gramc_compiler.syntax.parse import parse
from oracle import terms
from oracle.expressions import Scope
from oracle.languages import Language

MOST_STATES = 2**22
FREE = -1


class Oracle:
    """A valid discrete model with its data.

    Fields come and go as the API holds them: integer symbols as values, named ones as positions.
    Rows of `states`, `energies` and `probabilities` include the illegal configurations.
    """

    def __init__(self, text, data=None):
        self._statements = parse(Source("oracle", text))
        if any(isinstance(s, tree.Expect | tree.VisualGrammar) for s in self._statements):
            raise ValueError("the oracle covers neither `expect` nor visual grammars")
        self._data = dict(data or {})
        self._scope = Scope(self._statements, self._data)
        self.alphabets = self._scope.alphabet_of
        self.languages = {
            s.name.text: Language(s, self._scope)
            for s in self._statements
            if isinstance(s, tree.GrammarDeclaration)
        }

    def energy(self, fields):
        return float(sum(self.terms(fields).values()))

    def terms(self, fields):
        """By the name of each `energy` and `observe`; any other statement goes by its text."""
        costs = self._costs(self._scope_of(fields))
        return {name: float(np.sum(cost)) for name, cost in costs.items()}

    def lets(self, fields):
        """By name, with NaN where one would read off the grid."""
        scope, found = self._scope_of(fields), {}
        for let in (s for s in self._statements if isinstance(s, tree.Let)):
            name = let.name.text
            tries = [
                scope.attempt(scope.number, let.body, at) for at in scope.sites(scope.axes_of[name])
            ]
            values = [np.nan if off_grid else np.sum(value) for value, off_grid in tries]
            found[name] = np.reshape(values, scope.shape(name))
        return found

    def _scope_of(self, fields):
        given = {name: fields[name] for name in self.alphabets if name in fields}
        scope = Scope(self._statements, self._data | given)
        scope.positions = {n: self._positions(n, scope.data[n])[None] for n in self.alphabets}
        return scope

    @cached_property
    def free_sites(self):
        """The (field, index) of each, slowest first in the order of rows."""
        return [
            (name, tuple(index))
            for name, known in self._known.items()
            for index in np.argwhere(known == FREE).tolist()
        ]

    @cached_property
    def radices(self):
        """`energies.reshape(radices)` has an axis for each free site."""
        return tuple(len(self.alphabets[name]) for name, _ in self.free_sites)

    @cached_property
    def states(self):
        return {name: self._held(name)[rows] for name, rows in self._all_positions.items()}

    @cached_property
    def energies(self):
        self._scope.positions = self._all_positions
        return sum(self._costs(self._scope).values(), np.zeros(math.prod(self.radices)))

    @property
    def minimum(self):
        return float(self.energies.min())

    @cached_property
    def probabilities(self):
        if math.isinf(self.minimum):
            raise ValueError("no configuration is legal")
        weights = np.exp(self.minimum - self.energies)
        return weights / weights.sum()

    def marginals(self, name):
        """With a last axis over the alphabet."""
        rows = self._all_positions[name]
        shares = [np.tensordot(self.probabilities, rows == k, 1) for k in range(self._count(name))]
        return np.stack(shares, axis=-1)

    def index(self, fields):
        """The row of each draw. Any leading axes are kept."""
        positions = {name: self._positions(name, fields[name]) for name in self.alphabets}
        for name, known in self._known.items():
            drawn = positions[name]
            assert drawn.shape[-known.ndim :] == known.shape, f"`{name}` has the wrong shape"
            assert (drawn != FREE).all(), f"`{name}` holds NaN"
            assert ((drawn == known) | (known == FREE)).all(), f"a known site of `{name}` changed"
            rows = np.zeros(drawn.shape[: -known.ndim], dtype=np.int64)
        for name, index in self.free_sites:
            rows = rows * self._count(name) + positions[name][(..., *index)]
        return rows

    def _count(self, name):
        return len(self.alphabets[name])

    def _held(self, name):
        alphabet = self.alphabets[name]
        return np.arange(len(alphabet)) if isinstance(alphabet[0], str) else np.array(alphabet)

    def _positions(self, name, array):
        array, held = np.asarray(array, dtype=float), self._held(name)
        assert (np.isin(array, held) | np.isnan(array)).all(), f"`{name}` leaves its alphabet"
        return np.where(np.isnan(array), FREE, np.searchsorted(held, array))

    @cached_property
    def _known(self):
        return {
            name: np.broadcast_to(
                self._positions(name, self._data.get(name, np.nan)), self._scope.shape(name)
            )
            for name in self.alphabets
        }

    @cached_property
    def _all_positions(self):
        count = math.prod(self.radices)
        if count > MOST_STATES:
            raise ValueError(f"{count:,} configurations are too many to list")
        positions = {
            name: np.repeat(known[None].astype(np.int16), count, axis=0)
            for name, known in self._known.items()
        }
        rows = np.arange(count)
        for name, index in reversed(self.free_sites):
            rows, positions[name][(slice(None), *index)] = np.divmod(rows, self._count(name))
        return positions

    @np.errstate(all="ignore")
    def _costs(self, scope):
        costs = {}
        for statement in self._statements:
            match statement:
                case tree.Energy():
                    cost = terms.energy(scope, statement)
                case tree.Forbid():
                    cost = terms.forbid(scope, statement)
                case tree.Observe():
                    cost = terms.observe(scope, statement)
                case tree.Follows():
                    cost = terms.follows(scope, statement, self.languages[statement.grammar.text])
                case _:
                    continue
            name = (getattr(statement, "name", None) or statement).span.text
            costs[name] = costs.get(name, 0.0) + cost
        return costs
