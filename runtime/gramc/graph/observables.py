"""The values of measures: fields and their energy in, each observable's value for each out."""

from collections.abc import Mapping

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.lets import let_values, summand_weight
from gramc.graph.operations import forgetting, worked_out
from gramc.graph.problem import Fields, Problem
from gramc_compiler.ir.program import ENERGY, Term


class Observables:
    """The energy, the plain measures, and what stands in each `average`."""

    def __init__(self, problem: Problem, threads: int = 1) -> None:
        self.problem, self.threads = problem, threads
        program = problem.program
        self.terms = program.measures.observables
        waiting = [
            o for o in program.operations_behind(self.terms.values()) if o.name not in problem.data
        ]
        # The summand of each sum that is one number, and reads just free discrete fields and data.
        self.sums: dict[str, Term] = {
            each.name: program.lets[each.operand]
            for each in waiting
            if each.reduces and not each.axes and self._is_local(program.lets[each.operand])
        }

    def _is_local(self, term: Term) -> bool:
        return all(r.kind != "data" or r.name in self.problem.data for r in term.formula.reads)

    @property
    def need_fields(self) -> bool:
        """Whether the totals of `sums` and the energy leave anything to be told."""
        at_hand = {*self.problem.data, *self.problem.known, *self.sums, ENERGY}
        reads = (read for term in self.terms.values() for read in term.formula.reads)
        return any(read.kind != "index" and read.name not in at_hand for read in reads)

    def __call__(
        self, energy: Array, fields: Fields | None = None, totals: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        """Each has the leading axes of `energy`. `totals` of `sums` save adding them up here."""
        problem, fields = self.problem, fields or {}
        operations = problem.program.operations
        sums = {
            n: each * summand_weight(problem, operations[n]) for n, each in (totals or {}).items()
        }
        problem = problem.with_data({ENERGY: energy, **sums})
        problem = worked_out(problem, fields, self.threads, self.terms.values())
        found = {ENERGY: energy}
        for name, term in self.terms.items():
            shape = *energy.shape, *problem.shape_on(term.extent.axes)
            found[name] = np.broadcast_to(let_values(problem, term, fields), shape)
        return found

    def formulas(self, averages: Mapping[str, Array]) -> dict[str, Array]:
        """Each formula of averages, over any leading axes that those have."""
        terms = self.problem.program.measures.formulas
        problem = forgetting(self.problem, averages).with_data(dict(averages))
        problem = worked_out(problem, only_for=terms.values())
        return {name: let_values(problem, term, {}) for name, term in terms.items()}
