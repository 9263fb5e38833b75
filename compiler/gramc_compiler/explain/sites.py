"""The energy as one discrete site sees it: its conditional, its slope and its mean field."""

from collections.abc import Callable, Container, Iterator

from gramc_compiler.codegen.sites import diffusion
from gramc_compiler.derive import symbolic
from gramc_compiler.derive.convert import to_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.explain.coincidences import Case, cases
from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.blocks import (
    Block,
    EquationLine,
    Heading,
    equation,
    prose,
    summed,
)
from gramc_compiler.explain.document.templates import typeset
from gramc_compiler.explain.indices import at_site, seen_from
from gramc_compiler.explain.means import mean
from gramc_compiler.explain.terms import shown, writer_for
from gramc_compiler.explain.writer import Writer, symbol
from gramc_compiler.ir.program import Field, Program
from gramc_compiler.ir.reads import Read, Site

PartAt = Callable[[Expr, Site], Expr]  # what a view shows of a term, for one of its sites


def at_the_border(program: Program) -> Iterator[Block]:
    yield prose("A line is left out where the term that it comes from would leave the grid.")
    if program.mirrored:
        yield prose(
            "Beside a mirror, a site also takes the lines of the places that reflect onto it."
        )


class SiteViews:
    def __init__(self, program: Program, unknown: Container[str]) -> None:
        self.program = program
        self.unknown = {name: each for name, each in program.fields.items() if name in unknown}
        self.factors = [*program.terms, *(f for line in program.rules for f in line.local or ())]
        taken = {ref.read.name for f in self.factors for ref in to_sympy(f.formula).atoms(Ref)}
        taken |= {axis for factor in self.factors for axis in factor.extent.axes}
        self.candidate, self.chance = (
            next((letter for letter in letters if letter not in taken), letters[-1])
            for letters in ("kcsmκ", "qrρ")
        )

    def conditionals(self) -> Iterator[Block]:
        for field in self.unknown.values():
            site, k = at_site(field.name, field.axes), maths.name(self.candidate)
            yield Heading(f"One site of {field.name}, given all others")
            law = typeset('p(# = # | "the rest")', site, k)
            yield prose("#, where", typeset("# ∝ exp(-e(#))", law, k))
            yield summed(typeset("e(#)", k), self._steps(field, lambda part, _: part))
        yield from at_the_border(self.program) if self.unknown else ()

    def mean_field(self) -> Iterator[Block]:
        q, k = maths.name(self.chance), maths.name(self.candidate)
        if self.unknown:
            yield prose(
                "Each site has a law # of its own, and $⟨·⟩$ is a mean under those laws.", q
            )
        for field in self.unknown.values():
            site = at_site(field.name, field.axes)
            yield Heading(field.name)
            yield prose("#, where", typeset("#(# = #) ∝ exp(-⟨e(#)⟩)", q, site, k, k))
            steps = self._steps(field, lambda part, target: mean(part, self.unknown, target))
            yield summed(typeset("⟨e(#)⟩", k), steps)

    def slopes(self) -> Iterator[Block]:
        def slope(part: Expr, site: Site) -> Expr:
            weight, varying = part.as_independent(*_reads(site), as_Add=False)
            one, zero = (symbolic.with_symbols(varying, self.unknown, {site: n}) for n in (1, 0))
            return weight * (one - zero)

        binary = [field for field in self.unknown.values() if len(field.symbols) == 2]
        for field in binary:
            site = at_site(field.name, field.axes)
            yield Heading(field.name)
            yield prose(
                "The change in $E$ as # goes from # to #:", site, *map(symbol, field.symbols)
            )
            yield summed(typeset("ΔE"), self._steps(field, slope))
        if binary:
            write = Writer({}, {diffusion.slope: typeset("ΔE")})
            yield Heading("Diffusion", "method=langevin")
            yield prose("A bit is the sign of a real $u$, which diffuses as in (4.5), mended:")
            drift = write(diffusion.drift(diffusion.u))
            noise = maths.root(maths.number(2))
            yield equation("{d}u", typeset("(#) {d}t + # {d}w", drift, noise))
            yield prose(
                "A step is #, and a Metropolis test after it makes the draws exact.",
                typeset("{d}t = #", maths.number(float(diffusion.TIME_STEP))),
            )

    def _steps(self, field: Field, each: PartAt) -> Iterator[EquationLine]:
        """A line for each term and each site of the field that it reads, seen from that site."""
        grammars = {line.name: line.grammar for line in self.program.rules}
        for factor in self.factors:
            note = f"{grammars.get(factor.name, factor.name)}, line {factor.span.line}"
            for case in cases(shown(factor), factor.extent, self.program.periodic):
                for target in symbolic.sites(case.expression)[::-1]:
                    if target.field == field.name:
                        yield from self._seen_from(target, case, each, note)
        for line in self.program.rules:
            if line.field == field.name and line.local is None:
                part = maths.words(f"(by the automaton of {line.grammar})")
                yield EquationLine("+", part, f"line {line.span.line}")

    def _seen_from(
        self, target: Site, case: Case, each: PartAt, note: str
    ) -> Iterator[EquationLine]:
        centred, before = seen_from(target.slots, case.extent, case.left_out)
        site = Site(target.field, tuple(map(centred, target.slots)))
        letters = dict.fromkeys(_reads(site), maths.name(self.candidate))
        part = each(symbolic.moved(case.expression, centred), site)
        return writer_for(self.program, letters, self.chance).steps(part, before, note)


def _reads(site: Site) -> list[Expr]:
    return [Ref(Read(kind, site.field, site.slots)) for kind in ("value", "position")]
