"""Rescaling: an unknown scale moves, and the values that it spreads shrink or swell with it.

A problem goes in, and out come its funnels, as in ((x[g] - mu[0]) / tau[0])^2. Given x, tau can
hardly move, and no one step of HMC suits all its values. Given (x - mu) / tau it is free wherever
the data are weak. Taking turns with both is interweaving (Yu and Meng, 2011).
"""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, box_shape, evaluate, window
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.mcmc.reals.cells import Cells, long_axes
from gramc.mcmc.reals.moves import RandomMap
from gramc.mcmc.reals.proposals import with_pins
from gramc_compiler.ir.formula import ONE, ZERO, Formula, call, product
from gramc_compiler.ir.passes.write_out_sums import linear_in
from gramc_compiler.ir.program import Term

STEPS = (0.1, 3.0)  # the range of spreads of a step in the log of a scale
ALONE = 0.25  # the share of steps that the field does not follow, which free a chain that sticks


class Homogeneous(NamedTuple):
    """A formula whose size is `weight` times a power of a residual, which is linear in a field."""

    centre: Formula  # where the residual is 0, if it reads the field once
    power: float = 1.0
    weight: Formula = ONE


def _reads(formula: Formula, name: str) -> bool:
    return any(each.name == name for each in formula.reads)


def is_argument(name: str, function: str, formula: Formula) -> bool:
    return any(n.op == "call" and n.value == function and _reads(n, name) for n in formula.nodes())


def _residual(node: Formula, field: str) -> Homogeneous | None:
    slope, rest = ZERO, node
    for read in (each for each in node.reads if each.name == field):
        if not (line := linear_in(rest, read)) or _reads(line[0], field):
            return None
        slope, rest = line
    return Homogeneous(-rest / slope)


def _homogeneous(formula: Formula, field: str, scale: str) -> dict[Formula, Homogeneous]:
    """Of each such part, from the innermost on. No residual reads the scale."""
    found: dict[Formula, Homogeneous] = {}
    for node in (each for each in formula.nodes() if _reads(each, field)):
        inner = [found.get(each) for each in node.operands if _reads(each, field)]
        others = [each for each in node.operands if not _reads(each, field)]
        if not _reads(node, scale) and (residual := _residual(node, field)):
            found[node] = residual
        elif not inner or not (first := inner[0]):
            continue
        elif node.op == "*" and len(inner) == 1:
            found[node] = first._replace(weight=product(first.weight, *others))
        elif (
            (node.op == "+" and not others and all(h and h.power == first.power for h in inner))
            or node.op == "group"
            or (node.op == "call" and node.value == "abs")
        ):
            found[node] = first
        elif power := node.operands[1].literal if node.op == "^" else (node.value == "sqrt") / 2:
            weight = call("abs", first.weight) ** power
            found[node] = Homogeneous(first.centre, first.power * float(power), weight)
    return found


class Funnel:
    """A `field` that a term holds about a centre, as tightly as the field `scale` says."""

    def __init__(
        self, problem: Problem, field: str, scale: str, term: Term, node: Formula, form: Homogeneous
    ) -> None:
        self.problem, self.field, self.scale = problem, field, scale
        self._term, self._form = term, form
        self._places = [each for each in node.reads if each.name == field]
        self.cells = Cells(problem, [field, scale], long_axes(problem, scale))
        # A residual of several sites is a difference, and spreads them about their own mean.
        slots = enumerate(zip(*(each.slots for each in self._places), strict=True), 1)
        self._along = tuple(axis for axis, each in slots if len(set(each)) > 1)

    def is_sound(self) -> bool:
        """Whether each residual has a site of its own, and `rescaled` can be undone in any cell."""
        problem, (centre, _, weight), cells = self.problem, self._form, self.cells
        moving = {slot.axis for slot in self._places[0].placed if slot.anchor == "site"}
        moved = problem.program.variables([self.field, self.scale])
        scales = [each for each in weight.reads if each.name == self.scale]
        return (
            (
                problem.program.reals[self.scale].nonnegative
                or is_argument(self.scale, "exp", weight)
            )
            and box_of(problem, self._term.extent) is not None
            and all(axis in moving or problem.sizes[axis] == 1 for axis in self._term.extent.axes)
            and not any(None in each.slots for each in (*self._places, *scales))
            and not any(each.name in moved for each in {*centre.reads, *weight.reads} - {*scales})
            and self.field in cells.names
            and len({cells.place(each) for each in (*self._places, *scales)}) == 1
        )

    def stepped(self, scales: Array, steps: Array) -> Array:
        """A scale that may be negative is itself a logarithm."""
        positive = self.problem.program.reals[self.scale].nonnegative
        return np.asarray(scales * np.exp(steps) if positive else scales + steps)

    def _at_sites(self, formula: Formula, fields: Fields) -> Array:
        """[chain, *sites] of the field, with NaN where the term does not apply."""
        problem, field = worked_out(self.problem, fields, only_for=[self._term]), fields[self.field]
        box = box_of(problem, self._term.extent)
        assert box is not None
        numbers = np.arange(field[0].size).reshape(field.shape[1:])
        sites = window(problem, numbers, self._places[0].slots, box)
        found = np.full((len(field), numbers.size), np.nan)
        found[:, np.broadcast_to(sites, box_shape(box))] = evaluate(problem, formula, box, fields)
        return found.reshape(field.shape)

    @np.errstate(all="ignore")
    def rescaled(self, fields: Fields, scales: Array) -> tuple[Array, Array]:
        """The field under other scales, and each site's share in the log of the Jacobian."""
        field, (centre, power, weight) = fields[self.field], self._form
        weights = (self._at_sites(weight, fields | each) for each in ({}, {self.scale: scales}))
        growth = np.log(np.abs(np.divide(*weights))) / power
        pins = self.problem.pinned_reals.get(self.field, np.nan)
        free = np.broadcast_to(np.isnan(pins), field.shape)
        if self._along:
            # The mean is that of the pins where there are any, and else it is kept.
            pinned = ~free.all(self._along, keepdims=True)
            centres = _mean(field, free != pinned, self._along)
            growth = _mean(growth, np.isfinite(growth), self._along)
            shares = np.where(pinned, free, 1 - 1 / free.sum(self._along, keepdims=True))
        else:
            centres, shares = self._at_sites(centre, fields), free
        moves = free & np.isfinite(growth) & np.isfinite(centres)
        image = np.where(moves, centres + (field - centres) * np.exp(growth), field)
        return image, np.where(moves, shares * growth, 0)


def _mean(values: Array, counted: Array, axes: tuple[int, ...]) -> Array:
    sums = values.sum(axes, keepdims=True, where=counted)
    return np.asarray(sums / counted.sum(axes, keepdims=True))


def funnels(problem: Problem) -> Iterator[Funnel]:
    """One for each pair of real fields that make any."""
    for field, scale in permutations(problem.free_reals, 2):
        kinds = problem.program.reals
        if kinds[field].nonnegative or kinds[field].circular or kinds[scale].circular:
            continue
        found = (
            Funnel(problem, field, scale, term, node, form)
            for term in problem.program.terms
            if _reads(term.formula, scale)
            for node, form in _homogeneous(term.formula, field, scale).items()
            if _reads(form.weight, scale)
        )
        if funnel := next(filter(Funnel.is_sound, found), None):
            yield funnel


def rescaling(funnel: Funnel) -> RandomMap:
    """Each cell steps its own way. With that way reversed, the map is its own inverse."""
    problem, cells, field, scale = funnel.problem, funnel.cells, funnel.field, funnel.scale

    def image(fields: Fields, random: np.random.Generator) -> tuple[Fields, Array]:
        shape = fields[scale].shape
        spreads = np.exp(random.uniform(np.log(STEPS[0]), np.log(STEPS[1]), shape))
        steps = spreads * random.standard_normal(shape)
        steps = with_pins(problem, {scale: steps}, {scale: np.zeros(shape)})[scale]
        scales = funnel.stepped(fields[scale], steps)
        followed = np.where(random.random(shape) < ALONE, fields[scale], scales)
        values, shares = funnel.rescaled(fields, followed)
        shares_of = {field: shares, scale: steps * problem.program.reals[scale].nonnegative}
        return {field: values, scale: scales}, cells.gathered(shares_of, cells.names).sum(axis=-1)

    return RandomMap(image)
