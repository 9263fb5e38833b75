"""Fitted params as one vector with no constraint on it.

An entry that must be positive is held as its log, and a row of probabilities as logs up to a
constant. Params, and gradients by them, go in and come out.
"""

from collections.abc import Callable, Mapping
from itertools import accumulate

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.bind import ROW_SUM_TOLERANCE
from gramc.learn.roles import Role
from gramc_compiler.distributions import EDGE
from gramc_compiler.errors import DataError

Params = dict[str, Array]
INSIDE = 1e-3  # how far a start on the edge of its range, such as a rate of 0, is moved


def normalised(rows: Array) -> Array:
    return np.asarray(rows / rows.sum(axis=-1, keepdims=True))


def _without_repeats(values: Array) -> Array:
    """What broadcasts to the same array."""
    values = np.asarray(values)
    return np.asarray(values[tuple(slice(None if step else 1) for step in values.strides)])


def checked_start(name: str, role: Role, given: Array) -> Array:
    value = np.asarray(given, np.float64)
    if not np.isfinite(value).all() or (role.constraint and (value < 0).any()):
        raise DataError(f"the starting values of `{name}` are out of range")
    if role.constraint == "stochastic":
        if not value.ndim or (np.abs(value.sum(axis=-1) - 1) > ROW_SUM_TOLERANCE).any():
            raise DataError(f"`{name}` is `stochastic`, so each of its rows must start with sum 1")
        return normalised(value + EDGE * (role.step == "table"))
    if role.constraint and not role.in_grammar:
        return np.where(value == 0, INSIDE, value)
    return value


class ParamSpace:
    """Among probabilities and the weights of grammars, an entry that starts at 0 stays there."""

    def __init__(self, roles: Mapping[str, Role], start: Params) -> None:
        self.roles, self.start = roles, {name: start[name] for name in roles}
        ends = list(accumulate((each.size for each in self.start.values()), initial=0))
        self.slices = dict(zip(roles, map(slice, ends, ends[1:]), strict=False))
        self.size = ends[-1]

    def where(self, wanted: Callable[[Role], object]) -> "ParamSpace":
        return ParamSpace({n: role for n, role in self.roles.items() if wanted(role)}, self.start)

    def places_in(self, whole: "ParamSpace") -> Array | slice:
        if self.size == whole.size:
            return slice(None)
        parts = (whole.slices[name] for name in self.roles)
        return np.concatenate([np.arange(0), *(np.arange(p.start, p.stop) for p in parts)])

    def joined(self, arrays: Mapping[str, Array | float]) -> Array:
        """End to end as they are, with zeros for any that is missing."""
        found = np.zeros(self.size)
        for name in (name for name in self.roles if name in arrays):
            self.part(found, name)[...] = arrays[name]
        return found

    def part(self, vector: Array, name: str) -> Array:
        return vector[self.slices[name]].reshape(self.start[name].shape)

    def vector(self, params: Params) -> Array:
        tiny, own = np.finfo(float).tiny, dict(params)
        for name in (name for name, role in self.roles.items() if role.constraint):
            own[name] = np.where(self.start[name] > 0, np.log(np.maximum(params[name], tiny)), 0)
        return self.joined(own)

    def params(self, vector: Array) -> Params:
        found = {}
        for name, role in self.roles.items():
            own = self.part(vector, name)
            if role.constraint:
                own = np.where(self.start[name] > 0, own, -np.inf)
                rows = role.constraint == "stochastic"
                with np.errstate(over="ignore"):
                    own = np.exp(own - own.max(axis=-1, keepdims=True) if rows else own)
                own = normalised(own) if rows else own
            found[name] = np.asarray(own)
        return found

    def pulled(self, gradient: Params, params: Params) -> Array:
        """From a gradient by the params to one by the vector."""
        found = dict(gradient)
        for name in (name for name, role in self.roles.items() if role.constraint):
            found[name] = own = gradient.get(name, 0) * params[name]
            if self.roles[name].constraint == "stochastic":
                found[name] = own - params[name] * own.sum(axis=-1, keepdims=True)
        return self.joined(found)

    def pushed(self, move: Array, params: Params) -> Params:
        """From a small move of the vector to that of the params."""
        found = {}
        for name, role in self.roles.items():
            own = self.part(move, name)
            if role.constraint == "stochastic":
                own = own - (own * params[name]).sum(axis=-1, keepdims=True)
            found[name] = own * params[name] if role.constraint else own
        return found

    def written_prior(self, params: Params) -> tuple[float, Params]:
        """The log density of the priors that the file gives, up to a constant; and its gradient."""
        total, gradient = 0.0, {}
        for name, role in self.roles.items():
            if role.prior:
                away = np.asarray(role.prior[0] - params[name])
                away *= (inverse := 1 / _without_repeats(role.prior[1]))
                total -= float(np.vdot(away, away)) / 2
                gradient[name] = np.multiply(away, inverse, out=away)
        return total, gradient

    def written_precision(self, params: Params) -> Array:
        """Of the same, along each entry of the vector."""
        return self.joined(
            {
                name: ((params[name] if role.constraint else 1) / _without_repeats(role.prior[1]))
                ** 2
                for name, role in self.roles.items()
                if role.prior
            }
        )
