"""Forward-backward for a first-order chain in which every step is legal, with a state in each lane.

A line of one field goes in. Out come log Z of each line, the marginals, and the expected steps.

A step is then a product with one dense matrix. Lines are taken one by one, so their lengths do not
matter, and nothing is kept for each arc of each line.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.simd.functions import exp
from gramc.backend.simd.pointers import as_rows, like_row
from gramc.backend.simd.vector import total
from gramc.exact.lines.line import Line
from gramc.exact.lines.ragged import parts_of
from gramc.exact.lines.sharing import share
from gramc.exact.trellis import Variable
from gramc.solving import Options

MOST_STATES = 64  # in one vector, which is 8 of the 32 registers of AVX-512
FEWEST_SITES = 2**10  # fewer do not repay the loading of a kernel
LONGEST = 2**22  # sites × states of one line, which is held whole; a longer one is cut into lanes
# In nats. What underflows at a site, at e⁻⁷⁰⁰, then stays negligible after the steps either side.
WIDEST_SPREAD = 200.0
SMALL = 1e-100  # a product of scales above this survives one more, which is at least e⁻²⁰⁰


class ChainSums(NamedTuple):
    log_z: Array  # of each line
    marginals: Array  # [site, state]
    steps: Array  # [state, next state]: the expected count, in all lines


@cache
def _kernel(states: int) -> Kernel:
    def forward_backward(
        costs: Array, borders: Array, matrices: Array, scratch: Array, found: ChainSums
    ) -> None:
        """`matrices` are the weights of the steps, and their transpose. `found.steps` is yet to be
        multiplied by those weights. A line with no legal labels gets a log Z of NaN."""
        every, onward, local, marginals, steps = as_rows(
            (costs, matrices, scratch, found.marginals, found.steps), states
        )
        back, zero = onward + states, like_row(0, local)
        for line in range(len(borders) - 1):
            own, alpha = every + borders[line], marginals + borders[line]
            length, log_z, scales = borders[line + 1] - borders[line], 0.0, 1.0
            for t in range(length):
                least = own[t, 0]
                for state in range(1, states):
                    least = min(least, own[t, state])
                local[t], log_z = exp(least - own[t]), log_z - least
            reached = zero + 1
            for t in range(length):
                alpha[t] = here = reached * local[t]
                scale, reached = total(here), zero
                for state in range(states):
                    reached += alpha[t, state] * onward[state]
                share = 1 / scale
                reached, scales = reached * share, scales * scale
                alpha[t], local[t] = here * share, local[t] * share
                if not SMALL < scales < 1 / SMALL:
                    log_z, scales = log_z + np.log(scales), 1.0
            found.log_z[line], beta = log_z + np.log(scales), zero + 1
            for t in range(length - 1, 0, -1):
                local[t] = later = local[t] * beta
                alpha[t], beta = alpha[t] * beta, zero
                for state in range(states):
                    beta += local[t, state] * back[state]
                    steps[state] += alpha[t - 1, state] * later
            alpha[0] *= beta

    return Kernel(forward_backward)


def _step_costs(line: Line) -> tuple[Array, Array] | None:
    """The costs that never vary, of a symbol and of a step; if the line is such a chain."""
    count, (varying, steady) = line.trellis.labels, line.trellis_factors
    here, before = Variable(0), Variable(0, 1)
    plain = len(line.axes) == line.trellis.phases == 1 and not line.rules
    if not plain or line.axis in line.problem.program.periodic or not varying:
        return None
    if any(each.variables != (here,) for each in varying) or count > MOST_STATES:
        return None
    if not np.array_equal(line.trellis.entries(varying[0]), range(line.trellis.symbols[0])):
        return None
    single, pair = np.zeros(count), np.zeros((count, count))
    for each in steady:
        assert each.table is not None
        if each.variables == (here,):
            single += each.table
        elif each.variables in ((before, here), (here, before)):
            pair += each.table if each.variables[0] == before else each.table.T
        else:
            return None
    return single, pair


def chain_sums(line: Line, options: Options) -> ChainSums | None:
    """None where the general recursion must serve, as it must to explain a line that is illegal."""
    size, temperature = len(line.box[line.axis]), options.temperature[-1]
    borders = np.array([0, size]) if line.problem.borders is None else line.problem.borders
    states, lengths = line.trellis.labels, np.diff(borders)
    if size < FEWEST_SITES or lengths.max() * states > LONGEST or not (own := _step_costs(line)):
        return None
    single, pair = own[0], own[1] / temperature
    if not (np.isfinite(pair).all() and np.ptp(pair) <= WIDEST_SPREAD):
        return None
    weights, parts = np.exp(pair.min() - pair), list(parts_of(borders, states, 0))
    matrices, marginals = np.vstack([weights, weights.T]), np.empty((size, states))
    log_z, steps = np.empty(len(lengths)), np.zeros((len(parts), states, states))

    def in_turn(numbers: Iterable[int]) -> Iterator[None]:
        scratch = np.empty((lengths.max(), states))
        for number in numbers:
            lines = slice(parts[number].start, parts[number].stop)
            ends = borders[lines.start : lines.stop + 1]
            costs = line.costs({line.axis: range(ends[0], ends[-1])}).T
            costs = (costs + single) / temperature if single.any() or temperature != 1 else costs
            found = ChainSums(log_z[lines], marginals[ends[0] : ends[-1]], steps[number])
            _kernel(states)(np.ascontiguousarray(costs), ends - ends[0], matrices, scratch, found)
            yield None

    threads = min(options.threads, len(parts))
    share([in_turn(range(member, len(parts), threads)) for member in range(threads)])
    if not np.isfinite(log_z).all():
        return None
    return ChainSums(log_z - (lengths - 1) * pair.min(), marginals, steps.sum(axis=0) * weights)
