"""One site update, for 16 sites at a time: the energy of each symbol, then an ending.

An update finds all that it reads through `offsets`, so it serves any size and any colour. Factors
that come to the same code share a loop, with a row of offsets each.
"""

import math
from dataclasses import dataclass, field

import sympy

from gramc_compiler.codegen.code import plus, scaled
from gramc_compiler.codegen.printer import Printer
from gramc_compiler.codegen.sites.conditional import Derivation, FullConditional, Touch
from gramc_compiler.codegen.sites.emit import endings
from gramc_compiler.codegen.sites.emit.writer import UpdateWriter
from gramc_compiler.codegen.sites.hoist import IN_REGISTERS, Hoisting, has_fragile_steps
from gramc_compiler.codegen.sites.plan import SOFTENED, Entry, Hoist, by_gap
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.ir.reads import Read, Site
from gramc_compiler.signature import AVERAGING

ARGUMENTS = "state, at, lanes, offsets, tables, planes, extra, span, stream, beta"
MOST_SPECIALISED = 9  # a factor of more sites gets one body, which finds its own site at run time
MOST_PERMUTED = 4  # symbols; with more, an equality is quicker to test than to look up
LARGEST_SCALE = 1e30
_INSIDE = symbolic.Ref(Read("index", "inside", (None,)))


@dataclass
class LatticeCode:
    """What the updates of one lattice's fields share."""

    derivation: Derivation
    axes: tuple[str, ...]
    names: list[str]
    hoists: dict[Hoist, int] = field(default_factory=dict)
    multiplied: bool = False
    fragile: bool = False

    @property
    def bordered(self) -> bool:
        return not self.derivation.periodic.issuperset(self.axes)

    @property
    def gap(self) -> str:
        return "odds" if self.multiplied else "gap"

    @property
    def energy(self) -> str:
        return "weights" if self.multiplied else "energy"

    def state(self, start: Site, end: Site) -> Entry:
        return Entry(
            "state", self.names.index(end.field), self.derivation.step(start, end, self.axes)
        )


def is_one_table(derivation: Derivation, touch: Touch) -> bool:
    """Whether one table, the same at every site, holds the whole factor."""
    return (
        len(touch.sites) <= MOST_SPECIALISED
        and derivation.fills_grid(touch.factor, touch.sites)
        and not derivation.varies(touch.factor.expression)
        and Hoisting(derivation, touch.target).is_looked_up(touch.factor.expression)
    )


def update(
    lattice: LatticeCode, conditional: FullConditional, costs_vary: bool
) -> tuple[str, list[Entry]]:
    """The source of a field's update, and what its offsets must point at."""
    ending = lattice.derivation.signature.ending
    number, symbols = lattice.names.index(conditional.field.name), len(conditional.field.symbols)
    here = (0,) * len(lattice.axes)
    entries = [
        Entry("state", number, here),
        Entry("costs", number, here),
        Entry("tally", number, here),
    ]
    rows: dict[tuple[str, ...], list[list[Entry]]] = {}
    bodies: dict[object, _Body] = {}
    for touch in conditional.stencils:
        general = len(touch.sites) > MOST_SPECIALISED and ending not in AVERAGING
        key = id(touch.factor) if general else id(touch)
        if key not in bodies:
            bodies[key] = _Body(lattice, touch, general)
        rows.setdefault(tuple(bodies[key].code.lines), []).append(bodies[key].row(touch.target))

    code = UpdateWriter(lattice.derivation.signature.device)
    code.add("@inlined")
    with code.inside(
        f"def {'multiply' if lattice.multiplied else 'update'}_{number}({ARGUMENTS}):"
    ):
        cost = (
            "load(planes, at + offsets[1]{})" if costs_vary else "cast(tables[offsets[1]{}], Real)"
        )
        if by_gap(ending, symbols):
            meaning = "p(0) / p(1)" if lattice.multiplied else "E(1) - E(0)"
            code.add(f"{lattice.gap} = {cost.format('')}  # {meaning}")
        else:
            code.add(f"{lattice.energy} = {code.reals(symbols)}")
            with code.inside(f"for k in range({symbols}):"):
                code.add(
                    f"{lattice.energy}[k] = {cost.format(' + k * span' if costs_vary else ' + k')}"
                )
        for lines, alike in rows.items():
            first, width = len(entries), len(alike[0])
            entries += [entry for row in alike for entry in row]
            with code.inside(f"for row in range({first}, {len(entries)}, {width}):"):
                code.add(*lines)
        endings.add_ending(code, ending, symbols, lattice.multiplied)
    return str(code), entries


class _Body:
    """The code that adds one factor to the energies."""

    def __init__(self, lattice: LatticeCode, touch: Touch, general: bool) -> None:
        self.lattice, self.touch, self.derivation = lattice, touch, lattice.derivation
        self.target = None if general else touch.target
        self.read = touch.sites if general else touch.neighbours
        self.averaging = self.derivation.signature.ending in AVERAGING
        self.hoists: list[Hoist] = []
        self.code = UpdateWriter(self.derivation.signature.device)
        real = self.code.real

        expression = touch.factor.expression
        hoisting = Hoisting(self.derivation, self.target)
        residual = hoisting.residual(expression)
        lattice.fragile |= has_fragile_steps(residual, hoisting.leaves)
        self.whole = is_one_table(self.derivation, touch)
        parts = None if self.averaging or general else hoisting.scale_and_table(residual)
        # The leaf that the factor is a multiple of. A scale is 0 wherever the factor is absent.
        self.scale: Expr
        self.table: Expr
        self.scale, self.table = parts or (None, expression if self.whole else None)
        one_neighbour = len(self.read) == 1 and not self.averaging
        self.padded = self.table is not None and lattice.bordered and one_neighbour
        self.symbols = self.derivation.symbols(touch.target)
        self.by_gap = by_gap(self.derivation.signature.ending, self.symbols)
        printer = Printer(
            {from_sympy(leaf): self._leaf(leaf) for leaf in hoisting.leaves},
            self.derivation.signature.infinite,
            real=real,
        )
        value = (
            " * ".join(printer.leaves[from_sympy(part)] for part in parts)
            if parts
            else printer.print(from_sympy(residual))
        )
        if not (parts or self.derivation.fills_grid(touch.factor, touch.sites)):
            value = f"where({self._leaf(_INSIDE)} != {real(0)}, {value}, {real(0)})"
        if not self.averaging:
            self._look_around(printer.lines, value)
        elif self.derivation.tests_equality(expression) and self.symbols > 2:
            self._average_equality(printer.lines, value)
        else:
            self._average(printer.lines, value)

    def row(self, target: Site) -> list[Entry]:
        lattice = self.lattice
        row = [lattice.state(target, site) for site in self.read]
        for hoist in self.hoists:
            step = lattice.state(target, hoist.anchor or target).step
            row.append(Entry("hoist", lattice.hoists.setdefault(hoist, len(lattice.hoists)), step))
        return row

    def _look_around(self, statements: list[str], value: str) -> None:
        code, counts = self.code, [self.derivation.symbols(site) for site in self.read]
        lattice = self.lattice
        joined, nothing = ("*=", 1.0) if lattice.multiplied else ("+=", 0.0)
        seen = "n" if self.target else "m"
        code.add(*(f"{seen}{n} = load(state, at + offsets[row + {n}])" for n in range(len(counts))))
        if self.lattice.bordered and not self.padded:
            on_grid = [f"{seen}{n} < {count}" for n, count in enumerate(counts)]
            if self.scale is None:
                code.add(*(f"present {'&=' if n else '='} {on}" for n, on in enumerate(on_grid)))
                value = f"where(present, {value}, {code.real(nothing)})"
            for n, count in enumerate(counts):
                code.add(f"{seen}{n} = where({on_grid[n]}, {seen}{n}, {count - 1})")
        if self.table is not None and self.by_gap:
            code.add(*statements, f"{lattice.gap} {joined} {value}")
            return
        with code.inside(f"for k in range({self.symbols}):"):
            if not self.target:
                code.add(
                    *(
                        f"n{n} = where(offsets[row + {n}] == offsets[0], k, m{n})"
                        for n in range(len(counts))
                    )
                )
            code.add(
                *statements,
                f"gap += {value} * cast(2 * k - 1, Real)"
                if self.by_gap
                else f"{lattice.energy}[k] {joined} {value}",
            )

    def _average(self, statements: list[str], value: str) -> None:
        """Each choice of neighbours, weighed by its probability; off the grid all are 0."""
        code, counts = self.code, [self.derivation.symbols(site) for site in self.read]
        with code.inside(f"for choice in range({self.derivation.choices(self.read)}):"):
            for n, count in enumerate(counts):
                later = self.derivation.choices(self.read[n + 1 :])
                share = f"load(state, at + offsets[row + {n}] + n{n} * span)"
                code.add(f"n{n} = choice // {later} % {count}")
                code.add(f"weight {'*=' if n else '='} {share}")
            with code.inside(f"for k in range({self.symbols}):"):
                self._add_softened(statements, value)
                code.add("energy[k] += weight * value")

    def _average_equality(self, statements: list[str], value: str) -> None:
        """An unlike neighbour costs every symbol the same, so only the difference counts."""
        code = self.code
        for name, neighbour in (("like", 0), ("unlike", 1)):
            code.add(f"k, n0 = 0, {neighbour}")
            self._add_softened(statements, value)
            code.add(f"{name} = value")
        with code.inside(f"for k in range({self.symbols}):"):
            code.add("energy[k] += load(state, at + offsets[row] + k * span) * (like - unlike)")

    def _add_softened(self, statements: list[str], value: str) -> None:
        self.code.add(*statements, f"value = {value}")
        if not self.whole:
            infinity, softened = map(self.code.real, (math.inf, SOFTENED))
            self.code.add(f"value = where(absolute(value) < {infinity}, value, {softened})")

    def _symbol(self, site: Site) -> str:
        return "k" if site == self.target else f"n{self.read.index(site)}"

    def _leaf(self, leaf: Expr) -> str:
        derivation, whole, real = self.derivation, leaf == self.table, self.code.real
        padded = self.padded and whole
        sites = self.touch.sites if whole else derivation.unknowns(leaf)
        sites = tuple(sorted(sites, key=lambda site: site != self.target))
        if not whole and (direct := self._without_table(leaf, sites)):
            return direct
        varies = leaf is _INSIDE or derivation.varies(leaf)
        base = f"offsets[row + {len(self.read) + len(self.hoists)}]"
        self.hoists.append(
            Hoist(
                from_sympy(self._stored(leaf)),
                sites,
                self.touch.factor.extent,
                self.touch.sites[0] if varies else None,
                whole,
                padded,
            )
        )
        # Symbols that are the same in all lanes pick a part of the table, and the others index it.
        shared = [site for site in sites if self.averaging or site == self.target]
        by_lane = tuple(site for site in sites if site not in shared)
        size = derivation.choices(by_lane) + padded
        strides = {
            site: derivation.choices(sites[n + 1 :]) + padded * (site in shared)
            for n, site in enumerate(sites)
        }
        part = (
            []
            if whole and self.by_gap
            else [scaled(self._symbol(site), strides[site]) for site in shared]
        )
        narrow = size <= 256 and not varies
        index = plus(
            scaled(
                self._symbol(site) if narrow else f"cast({self._symbol(site)}, np.int64)",
                strides[site],
            )
            for site in by_lane
        )
        if not varies and part and size > MOST_PERMUTED and self._is_compared(leaf):
            like, unlike = (f"cast(tables[{base} + {n}], Real)" for n in range(2))
            # Whole numbers would be compared as bytes, whose masks are slow to widen.
            other = f"cast({self._symbol(by_lane[0])}, Real) + {real(0.5)}"
            if padded:
                absent = real(self.lattice.multiplied)
                unlike = f"where({other} < {real(self.symbols)}, {unlike}, {absent})"
            return f"where({other} == cast(k, Real) + {real(0.5)}, {like}, {unlike})"
        if not varies:
            start = plus([base, *part])
            return (
                f"lookup(tables, {start}, {index}, {size})"
                if index
                else f"cast(tables[{start}], Real)"
            )
        start = plus(["at", base, *(f"{each} * span" for each in part)])
        if index:
            return f"gather(planes, {start}, ({index}) * span + lane_numbers(np.int64))"
        return f"load(planes, {start})"

    def _stored(self, leaf: Expr) -> Expr:
        if leaf == self.scale and not from_sympy(leaf).bounded:  # since 0 · ∞ must be 0
            most = sympy.Float(LARGEST_SCALE)
            return symbolic.call("max", -most, symbolic.call("min", most, leaf))
        return sympy.S.One if leaf is _INSIDE else leaf

    def _is_compared(self, leaf: Expr) -> bool:
        """Whether the first two entries of its table, for like and unlike symbols, tell all."""
        return not self.averaging and self.derivation.tests_equality(leaf)

    def _without_table(self, leaf: Expr, sites: tuple[Site, ...]) -> str | None:
        """A symbol of a long, evenly spaced alphabet is quicker to work out than to look up."""
        if not (
            isinstance(leaf, symbolic.Ref)
            and sites
            and self.derivation.symbols(sites[0]) > IN_REGISTERS
        ):
            return None
        position = f"cast({self._symbol(sites[0])}, Real)"
        if leaf.read.kind == "position":
            return position
        values = [int(symbol) for symbol in self.derivation.fields[sites[0].field].symbols]
        step = values[1] - values[0]
        even = values == list(range(values[0], values[-1] + 1, step))
        real = self.code.real
        return f"({position} * {real(step)} + {real(values[0])})" if even else None
