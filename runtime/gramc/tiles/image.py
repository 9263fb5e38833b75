"""A model on an image that is never held whole.

In come the declarations and a run's data, whose arrays may be lazy. Out comes a `LargeImage`, which
binds any window of them as an ordinary problem.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array
from gramc.graph.bind import bind, bind_params, is_argument, matrix_inputs
from gramc.graph.dense_layers import networks, with_networks_tabulated, without_networks
from gramc.graph.evaluate import Box
from gramc.graph.operations import whole_values, worked_out
from gramc.graph.problem import Problem
from gramc.graph.sizes import axis_sizes
from gramc.io.lazy import computed
from gramc.operators.survey import Survey
from gramc.tiles import windows
from gramc.tiles.locality import rule_radius, term_radius
from gramc_compiler.errors import DataError, GramError, Source, Span
from gramc_compiler.ir.formula import read
from gramc_compiler.ir.program import LineRule, Measures, Operation, Term
from gramc_compiler.ir.reads import Extent, Read, Slot


@dataclass(frozen=True)
class LargeImage:
    """It is what a worker is sent, so its arrays are small, or else refer to files."""

    source: Source
    given: dict[str, Any]
    whole: Problem  # its data are params, small inputs, and results that took all the tiles
    axes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each array of either

    @staticmethod
    def of(source: Source, given: Mapping[str, Any]) -> "LargeImage":
        declarations = compiled.declarations(source)
        constants, origin = bind_params(declarations, given)
        program = compiled.program(origin)
        names = set(declarations.names("input", "observation", "field"))
        names -= matrix_inputs(declarations, program)
        arrays = {
            name: each if hasattr(each, "shape") else np.asarray(each)
            for name, each in given.items()
            if name in names
        }
        for name in declarations.names("observation"):
            if name not in given:
                raise DataError(f"the observation `{name}` is needed, but was not given")
        sizes = axis_sizes(declarations, constants, program, given, arrays, None)
        constants, origin = bind_params(declarations, given, sizes)
        axes = {name: declarations.axes_of(name) for name in names}
        # Such as a kernel, which decides how far its operator reaches.
        spanned = {axis for each in program.all_fields.values() for axis in each.axes}
        small = {n: computed(each) for n, each in arrays.items() if spanned.isdisjoint(axes[n])}
        arrays, data = arrays | small, {**constants.params, **small}
        arguments = {name: each for name, each in given.items() if is_argument(declarations, name)}
        whole = Problem(compiled.program(origin), sizes, data, {}, {}, origin, matrices=arguments)
        axes |= {name: each.extent.axes for name, each in program.lets.items()}
        axes |= {name: each.axes for name, each in program.operations.items()}
        return LargeImage(source, {**given, **arrays}, whole, axes)

    @property
    def free(self) -> list[str]:
        """The fields that may have unknown sites. Only floats can be NaN."""
        fields = self.whole.program.all_fields
        return [n for n in fields if n not in self.given or self.given[n].dtype.kind == "f"]

    def with_given(self, given: Mapping[str, Any]) -> Self:
        return replace(self, given={**self.given, **given})

    def with_params(self, params: Mapping[str, Any]) -> "LargeImage":
        """Params may decide the program, which is therefore compiled again."""
        found = LargeImage.of(self.source, {**self.given, **params})
        for name, operation in found.whole.program.operations.items():
            if name in self.whole.data:
                found = found.with_result(operation, self.whole.data[name])
        return found

    def with_result(self, operation: Operation, result: Any) -> Self:
        """From then on it is data, which no window works out for itself."""
        program = self.whole.program
        left = {name: each for name, each in program.operations.items() if name != operation.name}
        whole = replace(self.whole, program=replace(program, operations=left))
        return replace(self, whole=whole.with_data({operation.name: result}))

    def with_survey(self, operation: Operation, survey: Survey) -> Self:
        argument = {survey_name(operation): survey}
        whole = replace(self.whole, matrices=self.whole.matrices | argument)
        return replace(self.with_given(argument), whole=whole)

    def keeping(self, terms: Iterable[Term], rules: Iterable[LineRule] = ()) -> Self:
        """With just those terms and rules, and the operators that they rest on."""
        program = replace(self.whole.program, terms=tuple(terms), rules=tuple(rules))
        every = [*program.terms, *(rule.unless for rule in program.rules if rule.unless)]
        operations = {each.name: each for each in program.operations_behind(every)}
        operands = {
            n for each in operations.values() for n in (each.operand, *each.arrays.values())
        }
        lets = {name: let for name, let in program.lets.items() if name in operands}
        program = replace(program, operations=operations, lets=lets, measures=Measures())
        return replace(self, whole=replace(self.whole, program=program))

    def needing(self, names: Iterable[str]) -> Self:
        """With just what gives the values of some `let`s, operators, fields or inputs."""
        program, span = self.whole.program, Span(self.source, 0, 0)
        lets, terms = {}, []
        for name in names:
            slots = tuple(map(Slot, self.axes.get(name, ())))
            extent = Extent(self.axes.get(name, ()), frozenset(slots))
            if name in program.lets:
                lets[name] = program.lets[name]
            terms.append(
                lets.get(name)
                or Term(name, "energy", read(Read("data", name, slots)), extent, span)
            )
        whole = self.keeping(terms).whole
        program = replace(whole.program, lets=whole.program.lets | lets)
        return replace(self, whole=replace(whole, program=program))

    def energy_alone(self) -> Self:
        return self.keeping(self.whole.program.terms, self.whole.program.rules)

    def around(self, box: Box) -> Box:
        """The window in which every term that stands in the box has the image's own value."""
        whole, program = self.whole, self.whole.program
        halo = {
            axis: max(
                [0]
                + [term_radius(whole, term, axis, None) for term in program.terms]
                + [rule_radius(whole, rule, axis, None) for rule in program.rules]
            )
            for axis in box
        }
        return windows.widened(whole, box, halo)

    def part(self, name: str, array: Any, window: Box) -> Any:
        if isinstance(array, Survey):
            operation = self.whole.program.operations.get(name.partition(".")[0])
            axes = operation.operand_axes if operation else ()
            return array.at([window[axis].start if axis in window else 0 for axis in axes])
        axes = self.axes.get(name, ())
        return windows.part_of(array, axes, window) if axes and array.ndim else array

    def bound(self, window: Box) -> Problem:
        """Near a cut, its operators see only a part of what they should."""
        given = {name: self.part(name, each, window) for name, each in self.given.items()}
        sizes = self.whole.sizes | {axis: len(sites) for axis, sites in window.items()}
        results = {name: self.part(name, each, window) for name, each in self.whole.data.items()}

        def rewrite(problem: Problem) -> Problem:
            data = results | problem.data | windows.starts_of(window)
            return replace(problem, program=windows.windowed(self.whole, window), data=data)

        try:
            return bind(compiled.declarations(self.source), given | sizes, rewrite=rewrite)
        except GramError as error:
            raise error.within(windows.described(window)) if window else error from None

    def values(self, names: Sequence[str], box: Box) -> list[Array]:
        """The image's own, in a box, of some `let`s, operators, inputs or given fields."""
        image = self.needing(names)
        problem = image.bound(window := image.around(box))
        inner = windows.within(window, box)
        return [self.part(name, whole_values(problem, name, {}), inner) for name in names]

    def instance(self, window: Box) -> Problem:
        """For a solver: the window alone, with the image's own values of the operators of data."""
        image = replace(self, whole=windows.without_mirrors(self.whole)).energy_alone()
        # A network reads only its own site, so it waits for the window.
        plain = replace(image, whole=without_networks(image.whole, list(networks(image.whole))))
        wide = plain.bound(around := image.around(window))
        inner = windows.within(around, window)

        def cropped(arrays: Mapping[str, Array]) -> dict[str, Array]:
            parts = {name: self.part(name, each, inner) for name, each in arrays.items()}
            return {name: _compact(each) for name, each in parts.items()}

        problem = Problem(
            windows.windowed(image.whole, window),
            wide.sizes | {axis: len(sites) for axis, sites in window.items()},
            cropped(wide.data) | windows.starts_of(window),
            cropped(wide.known),
            cropped(wide.pinned),
            wide.origin,
            cropped(wide.pinned_reals),
            wide.matrices,
        )
        return worked_out(with_networks_tabulated(problem))


def survey_name(operation: Operation) -> str:
    return f"{operation.name}.survey"


def _compact(array: Array) -> Array:
    """Kernels are compiled for each layout. A constant default stays one number."""
    return array if 0 in array.strides or array.flags.c_contiguous else array.copy("K")
