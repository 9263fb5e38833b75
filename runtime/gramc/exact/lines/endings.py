"""The backward passes: Viterbi's traceback, and the backward half of forward-backward.

The messages or choices of `recursion.forward` go in, and a path or marginals come out.
"""

from gramc.backend.jit import inlined
from gramc.backend.simd.pointers import Entries, Rows, lanes_of, like_row, signed
from gramc.backend.simd.vector import Lanes, bits_of, where
from gramc.exact.lines import semirings as ring
from gramc.exact.lines.recursion import along, fraction_of, random_bits
from gramc.exact.lines.tables import ArcTables, Route, TrellisWorkspace

FEW_STATES = 8  # trying each in all lanes is then quicker than a lookup for each lane


@inlined
def close(semiring: int, route: Route, last: Rows) -> Lanes:
    """The sum over the ways to stop."""
    total = like_row(ring.nothing(semiring), last)
    for state in range(route.targets):
        total = ring.plus(semiring, total, ring.times(semiring, last[state], route.end[state]))
    return total


@inlined
def last_state(
    semiring: int,
    route: Route,
    workspace: TrellisWorkspace,
    last: Rows,
    total: Lanes,
    keys: Rows | None,
) -> Lanes:
    """A last state, drawn by its part of the total; or with no `keys`, the cheapest."""
    if keys is not None:
        total = fraction_of(semiring, total, random_bits(keys, route.steps), last)
    running, chosen = like_row(ring.nothing(semiring), last), like_row(0, workspace.choices)
    for state in range(route.targets - 1):
        running = ring.plus(semiring, running, ring.times(semiring, last[state], route.end[state]))
        chosen += like_row(ring.lighter(semiring, running, total), workspace.choices)
    return chosen


@inlined
def trace(
    tables: ArcTables, route: Route, choices: Rows, state: Lanes, out: Entries, places: Rows
) -> Lanes:
    """Follows the choices back from a last state and from their end. Returns the first state.

    `places` has a row for each phase, which says where in `out` its symbols go.
    """
    symbols = choices + -route.steps  # each takes the place of choices that have been read
    for step in range(route.steps - 1, -1, -1):
        layer = tables.layers[route.layers[step]]
        choices = choices + -layer.targets
        if layer.targets <= FEW_STATES:
            choice = choices[0]
            for target in range(1, layer.targets):
                choice = where(state == target, choices[target], choice)
        else:
            choice = choices[state]
        state = choice >> layer.bits
        symbols[step] = choice & (1 << layer.bits) - 1
    phases = tables.layers[route.layers[route.steps - 1]].phase + 1
    done = _copy_adjacent(route, symbols, out, places) if route.adjacent else 0
    for phase in range(phases):
        # From the end, since an opened ring meets some cells twice, and the first visit counts.
        steps = range(route.steps - phases + phase, done - 1, -phases)
        _scatter(route, steps, symbols, out, places + phase)
    return state


@inlined
def _copy_adjacent(route: Route, symbols: Rows, out: Entries, places: Rows) -> int:
    """Writes the symbols of four steps as one word. Returns how many steps that covers."""
    words: int = route.steps // 4
    for word in range(words):
        own = symbols + 4 * word
        symbols[word] = own[0] | own[1] << 8 | own[2] << 16 | own[3] << 24
    for lane in range(lanes_of(symbols)):
        line = out + (places[0, lane] + route.shifts[0])
        for word in range(words):
            four, at = symbols[word, lane], line + 4 * word
            at[0], at[1], at[2], at[3] = (
                four & 255,
                four >> 8 & 255,
                four >> 16 & 255,
                four >> 24 & 255,
            )
    return 4 * words


@inlined
def _scatter(route: Route, steps: range, symbols: Rows, out: Entries, places: Rows) -> None:
    """Writes the symbols of some steps, four lanes at a time: so many addresses fit in registers,
    where taking all of them out of a vector at each step would cost more than the step."""
    last = lanes_of(symbols) - 1
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        lines = out + places[0, a], out + places[0, b], out + places[0, c], out + places[0, d]
        for step in steps:
            found = symbols[step, a], symbols[step, b], symbols[step, c], symbols[step, d]
            at = route.shifts[step]
            lines[0][at], lines[1][at], lines[2][at], lines[3][at] = found


@inlined
def backward(
    semiring: int,
    tables: ArcTables,
    route: Route,
    workspace: TrellisWorkspace,
    last: Rows,
    out: Entries,
    places: Rows,
    paid: Rows,
    usage: Rows | None,
) -> tuple[Rows, Lanes]:
    """Hands each state's marginal back along the arcs into it, in proportion to what they brought.

    `workspace.shares` begins with the marginals of the last state, and `workspace.local` points to
    its end, as `paid` does to that of the labels' finite costs. Those of the symbols go to `out`,
    as in `trace`, and those of the arcs are added to `usage`. Returns those of the first state, and
    the mean cost of the arcs.
    """
    local, here, later = workspace.local, last, workspace.shares
    earlier, beliefs = later + tables.widest, later + 2 * tables.widest
    mean_cost = like_row(0, last)
    for step in range(route.steps - 1, -1, -1):
        layer = tables.layers[route.layers[step]]
        there, here, local = here, here + (-layer.sources - 1), local + -layer.labels
        scale, first_arc = there[layer.targets], tables.first_arc + layer.first
        paid = paid + -layer.labels
        for source in range(layer.sources):
            earlier[source] = 0
        for target in range(layer.targets):
            first, stop = signed(first_arc[target]), signed(first_arc[target + 1])
            whole, per_total, rivals = later[target], scale, stop > first + 1
            if not bits_of(whole >= ring.LEAST_CHANCE):  # as in most states of a sure line
                continue
            if rivals:
                whole = where(whole < ring.LEAST_CHANCE, 0, whole)
                per_total = ring.times(semiring, scale, ring.inverse(semiring, there[target]))
                per_total = where(there[target] == ring.nothing(semiring), scale, per_total)
            for arc in range(first, stop):
                share = whole
                if rivals:
                    brought = along(semiring, tables, arc, here, local)
                    share *= ring.to_chance(semiring, ring.times(semiring, brought, per_total))
                earlier[tables.source[arc]] += share
                beliefs[tables.symbol[arc]] += share
                mean_cost += share * (paid[tables.label[arc]] + tables.cost[arc])
                if usage is not None:
                    usage[arc] += share
        for symbol in range(layer.symbols):
            belief, beliefs[symbol] = beliefs[symbol], 0
            (out + route.shifts[step] + symbol)[places[layer.phase]] = where(belief < 1, belief, 1)
        later, earlier = earlier, later
    return later, mean_cost
