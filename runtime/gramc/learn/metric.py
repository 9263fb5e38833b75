"""The scale of weights: how much the energy at a site changes with each, and with each pair.

Factor graphs go in. Out comes the covariance of the energy's slopes over the choices of symbols,
summed over sites. Steps and the default prior are measured by it, so that neither depends on the
units or the offsets of features, or on how those are correlated.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.gradient import ReachedEntries, slopes
from gramc.graph.evaluate import Box, box_shape, over, pieces, tabulate
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc.learn.space import ParamSpace

MOST_DENSE = 2048  # entries, whose matrix takes about a second to whiten
SLOPES_A_PIECE, PIECES = 2**16, 32  # a sample that fixes a scale to a few percent
SLOPES_IN_DOUBT, UNLIKELY = 2**21, 1e-4  # of a piece, where few are kept; and a chance that is not
FULL = 0.05  # the share of entries from which a dense product is the quicker
RIDGE = 1e-9  # keeps directions that only the sample lacks


def _slope_matrix(
    factors: list[Factor], piece: Box, space: ParamSpace, wanted: Array | None = None
) -> Any:
    """Sparse, [choice and point, entry], for factors that read the same sites. Rows that are not
    `wanted` are empty."""
    from scipy import sparse  # which a fit with no weights need not load

    points, triples = math.prod(box_shape(piece)), [(np.zeros(0), *np.zeros((2, 0), np.intp))]
    for factor in factors:
        part = {
            axis: range(max(own.start, piece[axis].start), min(own.stop, piece[axis].stop))
            if axis in piece
            else own
            for axis, own in factor.box.items()
        }
        if not all(part.values()):
            continue
        row = np.arange(factor.choices).reshape(*factor.counts, *(1,) * len(part))
        for axis, sites in piece.items():
            along = np.arange(part[axis].start, part[axis].stop) - sites.start
            row = row * len(sites) + along.reshape([-1 if each == axis else 1 for each in part])
        for name, entry, slope in slopes(factor.term.formula, space.roles):
            reached = ReachedEntries(factor.problem, entry, factor.sites, space.start[name])
            values = tabulate(factor.problem, slope, factor.sites, part)
            columns = reached.places(part) + space.slices[name].start
            values, rows, columns = np.broadcast_arrays(values, row, columns)
            if wanted is not None:
                found = np.nonzero(wanted[row])
                at = tuple(
                    found[n] if size > 1 else slice(None) for n, size in enumerate(row.shape)
                )
                values, rows, columns = values[at], rows[at], columns[at]
            kept = np.isfinite(values) & (values != 0)
            triples.append((values[kept], rows[kept], columns[kept]))
    values, rows, columns = map(np.concatenate, zip(*triples, strict=True))
    return sparse.coo_array((values, (rows, columns)), (factors[0].choices * points, space.size))


def _gram(matrix: Any) -> Array:
    """MᵀM of a sparse matrix."""
    rows = matrix[np.diff(matrix.indptr) > 0]
    if rows.nnz > FULL * math.prod(rows.shape):
        return np.asarray((dense := rows.toarray()).T @ dense)
    return np.asarray((rows.T @ rows).toarray())


def _groups(
    graph: FactorGraph, space: ParamSpace, at_once: int
) -> Iterator[tuple[list[Factor], list[Box]]]:
    """The factors that read the same sites, with the pieces of the grid on which those move."""
    groups = defaultdict(list)
    for factor in (each for each in graph.factors if slopes(each.term.formula, space.roles)):
        groups[factor.sites, factor.term.kind].append(factor)
    for (sites, _), factors in groups.items():
        moving = [slot.axis for slot in sites[0].slots if slot.anchor == "site"]
        grid = {axis: range(graph.sizes[axis]) for axis in moving}
        summed = (math.prod(len(r) for a, r in f.box.items() if a not in grid) for f in factors)
        yield factors, list(pieces(grid, factors[0].choices * sum(summed), at_once))


def _chances_on(factors: list[Factor], marginals: Mapping[Factor, Array], grid: Box) -> Array:
    """[choice, *grid], from the factor that knows them in the most detail; 0 off its box."""
    factor = max(factors, key=lambda each: marginals[each].size)
    own = marginals[factor].reshape(factor.choices, *marginals[factor].shape[len(factor.sites) :])
    others = tuple(n for n, axis in enumerate(factor.box, 1) if axis not in grid)
    order = [axis for axis in factor.box if axis in grid]
    own = own.mean(axis=others).transpose(0, *(1 + order.index(axis) for axis in grid))
    found = np.zeros((factor.choices, *box_shape(grid)))
    found[over({axis: factor.box[axis] for axis in grid})] = own
    return found


def slope_covariance(
    graph: FactorGraph, marginals: Mapping[Factor, Array], space: ParamSpace, points: int
) -> Array:
    """As in `WeightScales`, but under the marginals, and so about the Hessian of log Z. It rests
    on so many points, drawn by how much they are in doubt: soon only borders count."""
    total, random = np.zeros((space.size, space.size)), np.random.default_rng(0)
    for factors, every in _groups(graph, space, SLOPES_IN_DOUBT):
        grid = {axis: range(graph.sizes[axis]) for axis in every[0]}
        chances = _chances_on(factors, marginals, grid)
        doubt = np.maximum((chances * (1 - chances)).sum(axis=0), 0)
        odds = np.clip(points * doubt / (doubt.sum() or 1), 1e-300, 1)
        shares = (random.random(odds.shape) < odds) / odds
        for piece in every:
            share, own = shares[over(piece)].ravel(), chances[over(piece)].reshape(len(chances), -1)
            if not share.any():
                continue
            matrix = _slope_matrix(factors, piece, space, ((own > UNLIKELY) & (share > 0)).ravel())
            kind, point, own = type(matrix), matrix.row % len(share), own.ravel()[matrix.row]
            values, places = matrix.data * np.sqrt(share[point]), (matrix.row, matrix.col)
            each = kind((values * np.sqrt(own), places), matrix.shape).tocsr()
            mean = kind((values * own, (point, matrix.col)), (len(share), space.size)).tocsr()
            total += _gram(each) - _gram(mean)
    return total


class WeightScales:
    """`covariance` is a matrix, or for many entries its diagonal. `sites` says at how many sites
    each entry acts. One that no factor is seen to read counts as acting at one."""

    def __init__(self, graphs: Sequence[FactorGraph], space: ParamSpace) -> None:
        size, self.dense = space.size, space.size <= MOST_DENSE
        self.covariance = np.zeros((size, size) if self.dense else size)
        self.sites, sampled = np.zeros(size), len(graphs) > PIECES
        taken = graphs[:: math.ceil(len(graphs) / PIECES)] if size else []
        for factors, every in (
            group for graph in taken for group in _groups(graph, space, SLOPES_A_PIECE)
        ):
            some = every[:: math.ceil(len(every) / (PIECES // len(taken)))]
            sampled |= len(some) < len(every)
            for piece in some:
                share = len(every) / len(some) * len(graphs) / len(taken)
                self._add(factors, _slope_matrix(factors, piece, space), share)
        diagonal = np.einsum("ii->i", self.covariance) if self.dense else self.covariance
        for own in space.slices.values():
            seen = diagonal[own] > 0
            typical = diagonal[own][seen].sum() / self.sites[own][seen].sum() if seen.any() else 1.0
            # A penalty, or a weight within a grammar, may act anywhere.
            sites = 1 if seen.any() else sum(graph.free_sites for graph in graphs) or 1
            self.sites[own][~seen], diagonal[own][~seen] = sites, typical * sites
        diagonal *= 1 + RIDGE * sampled

    def _add(self, factors: list[Factor], matrix: Any, share: float) -> None:
        choices = factors[0].choices
        points = matrix.shape[0] // choices
        used, columns = np.unique(matrix.col, return_inverse=True)
        matrix = type(matrix)((matrix.data, (matrix.row, columns)), (matrix.shape[0], len(used)))
        places = matrix.row % points, columns
        mean, size = (
            type(matrix)((values / choices, places), (points, len(used))).tocsr()
            for values in (matrix.data, np.abs(matrix.data))
        )
        self.sites[used] += share * (size > 0).sum(axis=0)
        # An observation is normalised by itself, so the level of its slopes counts too.
        centred, matrix = factors[0].term.kind != "observe", matrix.tocsr()
        if self.dense:
            own = _gram(matrix) / choices - centred * _gram(mean)
            self.covariance[np.ix_(used, used)] += share * own
        else:
            own = matrix.power(2).sum(axis=0) / choices - centred * mean.power(2).sum(axis=0)
            self.covariance[used] += share * own
