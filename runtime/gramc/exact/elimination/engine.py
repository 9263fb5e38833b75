"""Runs the passes of an elimination: lays out its tables, and goes through its segments.

A plan goes in. Out come the total over all configurations, and symbols or marginals by variable.
"""

import itertools
import math
from collections.abc import Collection, Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.vector import LANES
from gramc.exact.elimination import kernels
from gramc.exact.elimination.addressing import Addresses, BucketTables, cursor_for
from gramc.exact.elimination.buckets import checkpoints_of
from gramc.exact.elimination.kernels import DONE, LIGHTEST, RESIDUES, UNDERFLOW, BucketRange
from gramc.exact.elimination.planning import EliminationPlan
from gramc.exact.elimination.potentials import Potential
from gramc.exact.lines.semirings import LOG, MIN, SUM
from gramc.graph.problem import position_type
from gramc.solving import Options, progress
from gramc_compiler.errors import Infeasible

KEPT_BYTES = 2**27  # of messages or choices; past this, the way back works them out again


class Elimination:
    """One task's passes. The potentials `by_point` get marginals at each point;"""

    def __init__(
        self,
        plan: EliminationPlan,
        options: Options,
        by_point: Collection[Potential] = (),
    ) -> None:
        self.plan, self._options, self._temperature = plan, options, options.temperature[-1]
        self._spans: dict[Potential, slice] = {}  # of the tables, among all values
        tables, offsets, strides = [np.zeros(0)], [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        constants, top = [], 0
        for potential in plan.all_potentials:
            (costs, constant), points = potential.costs(), len(potential.variables)
            if potential in by_point:
                costs = np.broadcast_to(costs, (len(costs), points))
            rows, least = costs.shape[1], costs.min(axis=0)
            least[least == math.inf] = 0  # a bucket will find no choice, and can say where
            constants += [constant, least.sum() * (points // max(rows, 1))]
            if constant == math.inf:
                raise Infeasible(f"what was given breaks `{potential.name}`")
            tables.append((costs - least).ravel())
            offset = np.full(points, top) if rows == 1 else np.arange(top, top + points)
            if potential.pinned:
                offset += potential.given[potential.free] * rows
            counts = potential.counts
            own = [math.prod(counts[axis + 1 :]) * rows for axis in range(len(counts))]
            offsets.append(offset)
            strides.append(np.tile(own, points))
            self._spans[potential], top = slice(top, top + costs.size), top + costs.size
        self._costs, self._constant = np.concatenate(tables), math.fsum(constants)
        self._offsets, self._strides = np.concatenate(offsets), np.concatenate(strides)
        self.removed = np.zeros(plan.variables.count)
        self._position_type = position_type(int(plan.buckets.domain.max(initial=1)))

    def _allocate(self, way_back: str | None) -> None:
        """`way_back` says what is kept for it: "messages", "choices" or nothing."""
        buckets, tabulated = self.plan.buckets, len(self._costs)
        most_kept = KEPT_BYTES // (8 if way_back == "messages" else 1)
        self._checkpoints = checkpoints = checkpoints_of(buckets, most_kept, way_back == "messages")
        if way_back is None:
            checkpoints = checkpoints._replace(places=buckets.transient)
        entries = tabulated + int((checkpoints.places + buckets.size).max(initial=0)) + LANES
        kept = int((checkpoints.in_segment + buckets.size).max(initial=0)) * (way_back == "choices")
        require_memory(8 * entries + kept, "the messages of an elimination")
        self._values, self._choices = np.zeros(entries), np.empty(kept + LANES, self._position_type)
        places = tabulated + checkpoints.places, tabulated + buckets.transient
        addresses = Addresses(self._offsets, self._strides, *places)
        self._tables = BucketTables(self.plan.incidence, buckets, addresses, cursor_for(buckets))

    def _segments(self, semiring: int, modulus: float = 0.0) -> list[BucketRange]:
        borders, in_segment, _ = self._checkpoints
        return [
            BucketRange(first, stop, semiring, modulus, self.removed, in_segment)
            for first, stop in itertools.pairwise(borders)
        ]

    def _run(self, segment: BucketRange) -> bool:
        """Goes forward through a segment. Returns whether its semiring could hold the messages."""
        kernel = kernels.forward_kernel(SUM if segment.semiring == LOG else segment.semiring)
        ended = kernel((self._tables, segment), self._values, self._choices)
        if ended not in (DONE, UNDERFLOW):
            raise self._dead_end(int(self.plan.order[ended]))
        return bool(ended == DONE)

    def _dead_end(self, variable: int) -> Infeasible:
        variables = self.plan.variables
        hard = [p.name for p, span in self._spans.items() if np.isinf(self._costs[span]).any()]
        pinned = " and the sites given" * any(each.pinned for each in self._spans)
        return Infeasible(
            f"no fields obey `{'`, `'.join(dict.fromkeys(hard))}`{pinned}: "
            f"every choice has failed by {variables.place(variable)}"
        )

    def _forward(self, semirings: tuple[int, ...], way_back: str | None) -> list[BucketRange]:
        """In the first of the semirings that can hold the messages."""
        self._allocate(way_back)
        for semiring in semirings:
            values = self._values[: len(self._costs)]
            np.divide(self._costs, 1 if semiring == MIN else self._temperature, out=values)
            if semiring == SUM:
                if values.max(initial=0, where=values < math.inf) > -math.log(LIGHTEST):
                    continue
                np.exp(np.negative(values, out=values), out=values)
            segments = self._segments(semiring)
            with progress(self._options, len(self.removed), "variable") as bar:
                for segment in segments:
                    if not self._run(segment):
                        break
                    bar.update(segment.stop - segment.first)
                else:
                    return segments
        raise AssertionError("only SUM can underflow")

    def _back(self, semirings: tuple[int, ...], way_back: str) -> Iterator[BucketRange]:
        """The segments from the last to the first, each with its messages or choices at hand."""
        segments = self._forward(semirings, way_back)
        for number, segment in enumerate(reversed(segments)):
            if number:
                self._run(segment)
            yield segment

    def _workspace(self) -> Array:
        return aligned((2 * int(self.plan.buckets.domain.max(initial=1)), LANES), np.float64)

    @property
    def log_z(self) -> float:
        """Of the potentials, after any pass but that of `argmin`."""
        return -float(self._constant / self._temperature + self.removed.sum())

    def sum_out(self) -> float:
        """log Z, by the forward pass alone."""
        self._forward((SUM, LOG), None)
        return self.log_z

    def argmin(self) -> tuple[Array, float]:
        """The symbol of each variable, and their cost."""
        symbols = np.empty(len(self.removed), self._position_type)
        for segment in self._back((MIN,), "choices"):
            kernels.trace_back((self._tables, segment, self._choices, symbols))
        return symbols[self.plan.buckets.rank], float(self._constant + self.removed.sum())

    def draws(self, count: int, key: np.uint64) -> Array:
        """[variable, draw]"""
        drawn = aligned((len(self.removed), -(-count // LANES) * LANES), self._position_type)
        for segment in self._back((SUM, LOG), "messages"):
            kernels.draw((self._tables, segment), self._values, drawn, self._workspace(), key)
        return np.asarray(drawn[self.plan.buckets.rank, :count])

    def marginals(self) -> Array:
        """Those of each variable's symbols, end to end. `shares` then has the potentials'."""
        buckets, domains = self.plan.buckets, self.plan.variables.domains
        beliefs, first = np.empty(domains.sum()), (np.cumsum(domains) - domains)[self.plan.order]
        entries = len(self._costs) + (buckets.transient + buckets.size).max(initial=0) + LANES
        self._shares = np.zeros(entries)
        for segment in self._back((SUM, LOG), "messages"):
            given = self._tables, segment, first, beliefs
            kernels.backward(given, self._values, self._shares, self._workspace())
        return beliefs

    def shares(self, potential: Potential) -> Array:
        """[choice, free point or 1]: its marginals, summed over the points if it has one table."""
        return self._shares[self._spans[potential]].reshape(potential.choices, -1)

    @property
    def mean_cost(self) -> float:
        """Of the potentials, after `marginals`."""
        shares = self._shares[: len(self._costs)]
        return float(self._constant + shares @ np.where(shares > 0, self._costs, 0))

    def residues(self, primes: Collection[int]) -> Iterator[Array]:
        """Modulo each prime, the legal configurations of the tree below each root bucket."""
        self._allocate(None)
        self._values[: len(self._costs)] = self._costs < math.inf
        for prime in primes:
            for segment in self._segments(RESIDUES, float(prime)):
                self._run(segment)
            yield self.removed[self.plan.buckets.parent < 0].astype(np.int64)
