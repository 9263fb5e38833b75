"""Sums of rows that data pick from a table, as in `sum(k: W[word[t, k], x[t]])`, and their adjoint.

A formula and a box go in. Out come its costs summed over some axes, or its gradient by the table,
with no summand held apart. Where every site picks the same rows, as in a linear classifier, both
are products of matrices.
"""

import math
from collections.abc import Collection, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.pointers import as_entries, as_rows, like_row, prefetch, signed
from gramc.graph.evaluate import Box, box_shape, evaluate, pieces
from gramc.graph.problem import Problem
from gramc_compiler.ir.formula import ONE, ZERO, Formula, product, read, where
from gramc_compiler.ir.reads import Read, Site

ENTRY = read(Read("data", "the entry"))
FEWEST_PICKED = 2**14  # entries over a whole grid; fewer do not repay the loading of a kernel
POINTS_A_PIECE = 2**17  # so that their indices and weights stay in the cache
WIDEST_ROW = 64  # entries in one vector, which is 8 of the 32 registers of AVX-512
AHEAD = 32  # picks, whose rows are on their way from memory
A_LINE = 8  # entries in a cache line


class ScaledLookup(NamedTuple):
    """A formula that is `scale * weight * shape`, where only `shape` has unknowns."""

    scale: Formula  # the same at every point
    weight: Formula
    shape: Formula  # of `ENTRY`, and of what is the same at every point
    table: str
    indices: tuple[Formula, ...]  # for each slot; each reads data alone, or is a site's position


def _moves(formula: Formula) -> bool:
    return any(each.placed for each in formula.reads)


def _factors(formula: Formula) -> tuple[Formula, Formula, Formula]:
    """The scale, the weight and the shape, of a formula that reads `ENTRY`."""
    inner = [each for each in formula.operands if ENTRY.value in each.reads]
    if formula.op in ("*", "group") and len(inner) == 1:
        scale, weight, shape = _factors(inner[0])
        others = [each for each in formula.operands if each != inner[0]]
        steady, moving = ([f for f in others if _moves(f) == kind] for kind in (False, True))
        return product(scale, *steady), product(weight, *moving), shape
    if formula.op == "where" and formula.operands[1:] == (*inner, ZERO):
        scale, weight, shape = _factors(inner[0])
        return scale, where(formula.operands[0], weight, ZERO), shape
    return ONE, ONE, formula


@lru_cache(maxsize=256)
def _as_scaled_lookup(formula: Formula, sites: tuple[Site, ...], name: str) -> ScaledLookup | None:
    lookups = [n for n in formula.nodes() if n.op == "lookup" and n.operands[0].value.name == name]
    if len(lookups) != 1:
        return None
    table, *given = lookups[0].operands
    indices = [
        read(Read("index", slot.axis, (slot,))) if slot else given.pop(0)
        for slot in table.value.slots
    ]
    unknown = [each for each in indices if not set(each.sites).isdisjoint(sites)]
    positions = [each.value.site for each in unknown if each.op == "read"]
    rest = formula.replaced({lookups[0]: ENTRY})
    scale, weight, shape = _factors(rest)
    fits = (
        sorted(positions) == sorted(sites)
        and len(positions) == len(unknown) < len(indices)
        and all(each.value.kind == "position" for each in unknown)
        and set(rest.sites).isdisjoint(sites)
        and not _moves(shape)
        and all(r.name != name for each in (rest, *indices) for r in each.reads)
    )
    return ScaledLookup(scale, weight, shape, name, tuple(indices)) if fits else None


class _Picks(NamedTuple):
    """Tables [site, summand], either of which may have length 1 along either axis."""

    rows: Array
    weights: Array
    sites: int
    summands: int


@inlined
def _steps(table: Array) -> tuple[int, int]:
    return table.shape[1] * (table.shape[0] > 1), signed(table.shape[1] > 1)


@inlined
def _row(index: float, count: int) -> int:
    """As a lookup takes it. Binding has checked that one out of range has a weight of 0."""
    row: int = signed(max(index, -count)) if index < count else count - 1
    return row + count * (row < 0)


@cache
def _kernel(width: int, adjoint: bool) -> Kernel:
    def add_rows(table: Array, by_site: Array, picks: _Picks, scale: float) -> None:
        """`by_site[n] += scale * weights[n, k] * table[rows[n, k]]`, or the adjoint; 0·∞ is 0."""
        count, parts = table.shape[0], table.shape[1] // width
        entries, sums = as_rows((table, by_site), width)
        rows, weights = as_entries((picks.rows, picks.weights))
        (row_n, row_k), (weight_n, weight_k) = _steps(picks.rows), _steps(picks.weights)
        for n in range(picks.sites):
            later = rows + min(n + 1 + AHEAD // picks.summands, picks.sites - 1) * row_n
            for part in range(parts):
                own = sums[n * parts + part] if adjoint else like_row(0, sums)
                for k in range(picks.summands):
                    coming = (
                        as_entries(table) + (_row(later[k * row_k], count) * parts + part) * width
                    )
                    for line in range(0, width + A_LINE - 1, A_LINE):
                        prefetch(coming + min(line, width - 1))
                    weight = scale * weights[n * weight_n + k * weight_k]
                    if weight != 0:
                        at = _row(rows[n * row_n + k * row_k], count) * parts + part
                        if adjoint:
                            entries[at] += weight * own
                        else:
                            own += weight * entries[at]
                if not adjoint:
                    sums[n * parts + part] = own

    return Kernel(add_rows)


class RowSum:
    """A `ScaledLookup` bound to data. Its table is held as [row, choice of symbols]."""

    def __init__(self, problem: Problem, form: ScaledLookup, sites: Sequence[Site]) -> None:
        self._problem, self.form = problem, form
        self._counts = [problem.symbols(site.field) for site in sites]
        slots = {f.value.site: n for n, f in enumerate(form.indices) if set(f.sites) & set(sites)}
        self._picking = [n for n in range(len(form.indices)) if n not in slots.values()]
        self._order = *self._picking, *map(slots.__getitem__, sites)
        self._choices, self._scale = math.prod(self._counts), float(self._of_entries(form.scale))
        self._width = max(n for n in range(1, WIDEST_ROW + 1) if self._choices % n == 0)

    @staticmethod
    def of(
        problem: Problem, formula: Formula, sites: Sequence[Site], box: Box, name: str | None = None
    ) -> "RowSum | None":
        """If a formula has that form in the table named, or in any; and if that pays."""
        points = math.prod(problem.sizes[axis] for axis in box)
        picked = points * math.prod(problem.symbols(site.field) for site in sites)
        tables = (each.name for each in formula.reads if None in each.slots)
        for table in () if picked < FEWEST_PICKED else [name] if name else tables:
            form = _as_scaled_lookup(formula, tuple(sites), table)
            if form and (form.shape == ENTRY or problem.data[table].size <= picked):
                found = RowSum(problem, form, sites)
                return found if math.isfinite(found._scale) else None
        return None

    def _arranged(self, array: Array) -> Array:
        """A view [*picked slots, *symbol at each site] of what has the table's shape."""
        symbols: Any = ..., *map(slice, self._counts)
        return np.asarray(array.transpose(self._order)[symbols])

    def _of_entries(self, formula: Formula) -> Array:
        entries = self._arranged(self._problem.data[self.form.table])
        if formula == ENTRY:
            return entries
        return evaluate(self._problem.with_data({ENTRY.value.name: entries}), formula, {})

    @cached_property
    def _table(self) -> Array:
        table = np.require(self._of_entries(self.form.shape), np.float64, ["C", "W"])
        return table.reshape(-1, self._choices)

    def _picks(self, box: Box, summed: Collection[str]) -> _Picks:
        problem, shape = self._problem, box_shape(box)
        groups = [[n for n, a in enumerate(box) if (a in summed) == kind] for kind in (False, True)]

        def as_table(values: Array) -> Array:
            whole = [group for group in groups if any(values.shape[n] > 1 for n in group)]
            full = [size if any(n in g for g in whole) else 1 for n, size in enumerate(shape)]
            values = values if values.shape == tuple(full) else np.broadcast_to(values, full)
            values = np.require(values.transpose(*groups[0], *groups[1]), np.float64, ["C", "W"])
            return values.reshape([math.prod(full[n] for n in group) for group in groups])

        first, *others = self._picking
        rows, sizes = evaluate(problem, self.form.indices[first], box), self._sizes
        for n in others:
            index = evaluate(problem, self.form.indices[n], box)
            rows = _within(rows, sizes[first]) if n == others[0] else rows
            rows = rows * sizes[n] + _within(index, sizes[n])
        weights = evaluate(problem, self.form.weight, box)
        sites, summands = (math.prod(shape[n] for n in group) for group in groups)
        return _Picks(as_table(rows), as_table(weights), sites, summands)

    @property
    def _sizes(self) -> tuple[int, ...]:
        return self._problem.data[self.form.table].shape

    def costs(self, box: Box, summed: Collection[str]) -> Array | None:
        """[*symbol at each site, *box], summed over some axes, which keep a length of 1. It is None
        if it holds NaN or −∞, which the formula's own table will explain."""
        picks, table = self._picks(box, summed), self._table
        shared = _shared_rows(picks, len(table))
        if shared is not None and np.isfinite(own := table[shared]).all():
            with np.errstate(invalid="ignore", over="ignore"):
                out = picks.weights @ (self._scale * own)
        else:
            out = np.empty((picks.sites, self._choices))
            _kernel(self._width, False)(table, out, picks, self._scale)
        kept = [1 if axis in summed else len(sites) for axis, sites in box.items()]
        return out.T.reshape(*self._counts, *kept) if out.min() > -math.inf else None

    def add_gradient(
        self, gradient: Array, slope: Formula, box: Box, chances: Array, squared: bool = False
    ) -> None:
        """Or its summands' squares. `slope` is that of the shape, and `chances` are [*symbols,
        *box], with length 1 along axes that change nothing. The weights must be finite."""
        view, lengths = self._arranged(gradient), chances.shape[len(self._counts) :]
        in_place = slope == ONE and view.flags.c_contiguous
        totals = (view if in_place else np.zeros(view.shape)).reshape(-1, self._choices)
        summed = [axis for axis, length in zip(box, lengths, strict=True) if length == 1]
        scale = self._scale**2 if squared else self._scale
        for part in pieces(box, 1, POINTS_A_PIECE):
            own = chances_within(chances, box, part).reshape(self._choices, -1).T
            own, picks = np.require(own, np.float64, ["C", "W"]), self._picks(part, summed)
            picks = picks._replace(weights=picks.weights**2) if squared else picks
            if (shared := _shared_rows(picks, len(totals))) is not None:
                np.add.at(totals, shared, scale * (picks.weights.T @ own))
            else:
                _kernel(self._width, True)(totals, own, picks, scale)
        if not in_place:
            each = totals.reshape(view.shape)
            with np.errstate(invalid="ignore"):  # what never happens adds nothing
                view += np.where(
                    each == 0, 0, each * self._of_entries(slope**2 if squared else slope)
                )

    def has_finite_weights(self, box: Box) -> bool:
        if self.form.weight.op == "where" and self.form.weight.operands[1:] == (ONE, ZERO):
            return True
        parts = pieces(box, 1, POINTS_A_PIECE) if self.form.weight.reads else [box]
        weights = (evaluate(self._problem, self.form.weight, part) for part in parts)
        return all(np.isfinite(each).all() for each in weights)


def _within(index: Array, size: int) -> Array:
    index = np.trunc(np.fmax(np.fmin(index, size - 1), -size))
    return np.asarray(index + size * (index < 0) if index.min() < 0 else index)


def _shared_rows(picks: _Picks, count: int) -> Array | None:
    """The row of each summand, if all sites pick the same ones, and weigh each in their own way."""
    whole = picks.weights.shape == (picks.sites, picks.summands)
    if picks.sites > 1 and whole and picks.rows.shape == (1, picks.summands):
        return _within(picks.rows[0], count).astype(np.intp)
    return None


def chances_within(chances: Array, box: Box, part: Box) -> Array:
    """Of an array that ends in the axes of a box, some of which may have length 1."""
    ranges = zip(part.values(), box.values(), chances.shape[chances.ndim - len(box) :], strict=True)
    at = (slice(p.start - b.start, p.stop - b.start) if n > 1 else slice(1) for p, b, n in ranges)
    return chances[..., *at]
