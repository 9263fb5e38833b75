"""Binds a run's data to a model's names, and checks all of it before any work starts."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array, first_index, numbers
from gramc.backend.memory import require_memory
from gramc.graph.arrays import observed_positions, positions, real_values
from gramc.graph.lookups import check_lookups
from gramc.graph.operations import worked_out
from gramc.graph.problem import Problem
from gramc.graph.sizes import axis_sizes, in_colour
from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations, with_article
from gramc_compiler.distributions import DISTRIBUTIONS
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.ir.program import Observation, Program
from gramc_compiler.signature import Origin
from gramc_compiler.syntax import tree

BINDABLE = ("param", "axis", "input", "observation", "field")
ROW_SUM_TOLERANCE = 1e-3


def bind_params(
    declarations: Declarations, given: Mapping[str, Any], sizes: Mapping[str, int] | None = None
) -> tuple[Constants, Origin]:
    if not isinstance(given, Mapping):
        raise DataError(f"data are a mapping from names to values, not {type(given).__name__}")
    bindable = declarations.names(*BINDABLE)
    for name in given:
        if is_argument(declarations, name):
            continue
        if name in declarations.kinds and name not in bindable:
            raise DataError(
                f"`{name}` is {with_article(declarations.kinds[name])}, and cannot be given"
            )
        if name not in bindable:
            hint = (
                did_you_mean(str(name), bindable) or f"It takes {', '.join(bindable) or 'nothing'}."
            )
            raise DataError(f"the model has no `{name}`. {hint}")
    defaults = declarations.constants().params
    params = {
        name: numbers(name, given[name]).astype(np.float64) for name in defaults if name in given
    }
    for name, value in params.items():
        if value.ndim != defaults[name].ndim:
            raise DataError(
                f"the param `{name}` is {_shape_words(defaults[name].shape)}, "
                f"but was given {_shape_words(value.shape)}"
            )
    constants = declarations.constants(params, sizes)
    structure = tuple((name, nested(constants.params[name])) for name in declarations.structural)
    return constants, Origin(declarations.source, structure)


def is_argument(declarations: Declarations, name: str) -> bool:
    """Whether a name is `LET.ARGUMENT`, by which a file's header reaches an operator."""
    let, _, argument = str(name).partition(".")
    return bool(argument) and declarations.kinds.get(let) == "let"


def _shape_words(shape: tuple[int, ...]) -> str:
    return f"an array of shape {shape}" if shape else "one number"


def nested(value: Array) -> Any:
    return tuple(map(nested, value)) if value.ndim else float(value)


def bind(
    declarations: Declarations,
    given: Mapping[str, Any],
    needs_data: bool = True,
    stand_in_size: int | None = None,
    rewrite: Callable[[Problem], Problem] = lambda problem: problem,
) -> Problem:
    """Without `needs_data`, observations may be missing. `stand_in_size` makes up all that is.

    `rewrite` is applied before any formula is worked out.
    """
    constants, origin = bind_params(declarations, given)
    program = compiled.program(origin)
    matrices = {name: given[name] for name in matrix_inputs(declarations, program) if name in given}
    matrices |= {name: given[name] for name in given if is_argument(declarations, name)}
    arrays = {
        name: _array(program, name, _grey(declarations, name, value))
        for name, value in given.items()
        if name not in matrices and declarations.kinds[name] in ("input", "observation", "field")
    }
    for declared in declarations.all(tree.Input):
        if declared.name.text not in given and declared.default is not None:
            arrays[declared.name.text] = np.array(constants.number(declared.default))
    once = [o.name for o in program.observations if DISTRIBUTIONS[o.distribution].process]
    for name in declarations.names("input", *(["observation"] if needs_data else [])):
        if name not in (*arrays, *matrices, *once) and stand_in_size is None:
            axes = ", ".join(declarations.axes_of(name))
            raise DataError(
                f"the {declarations.kinds[name]} `{name}`[{axes}] is needed, but was not given"
            )
    sizes = axis_sizes(declarations, constants, program, given, arrays, stand_in_size)
    if declarations.axes_in_defaults(given):
        constants, origin = bind_params(declarations, given, sizes)
        program = compiled.program(origin)
    arrays = dict.fromkeys(once if needs_data else (), np.ones(())) | arrays
    for name, array in arrays.items():
        shape = tuple(sizes[axis] for axis in declarations.axes_of(name))
        require_memory(math.prod(shape) * (name in program.fields), f"the field `{name}`")
        arrays[name] = np.broadcast_to(array, shape) if array.ndim == 0 else array
    fields = {
        name: np.ascontiguousarray(arrays.pop(name)) for name in program.fields if name in arrays
    }
    in_part = [name for name in program.reals if np.isnan(arrays.get(name, 0)).any()]
    pinned_reals = {name: arrays.pop(name) for name in in_part}
    problem = Problem(
        program,
        sizes,
        data={
            **constants.params,
            **arrays,
            **{e.multiplier: np.zeros(()) for e in program.expectations},
        },
        known={name: field for name, field in fields.items() if field.dtype != np.int16},
        pinned={
            name: field
            for name, field in fields.items()
            if field.dtype == np.int16 and field.max() >= 0
        },
        origin=origin,
        pinned_reals=pinned_reals,
        matrices=matrices,
    )
    _check_lengths(declarations, problem)
    for observation in program.observations:
        _check_observation(problem, observation)
    check_lookups(problem := rewrite(problem))
    return worked_out(problem)


def matrix_inputs(declarations: Declarations, program: Program) -> set[str]:
    """The inputs without axes that operators take whole."""
    whole = {name for each in program.operations.values() for name in each.arrays.values()}
    return {name for name in declarations.names("input") if not declarations.axes_of(name)} & whole


def _grey(declarations: Declarations, name: str, value: Any) -> Any:
    if not in_colour(declarations, name, value):
        return value
    red, green, blue = np.moveaxis(numbers(name, value), -1, 0)[:3]
    return (np.add(red, green, dtype=np.float64) + blue) / 3


def _array(program: Program, name: str, value: Any) -> Array:
    if name in program.fields:
        return positions(program.fields[name], value)
    if symbolic := program.symbolic.get(name):
        return observed_positions(symbolic, value)
    return (
        real_values(program.reals[name], value) if name in program.reals else numbers(name, value)
    )


def _check_lengths(declarations: Declarations, problem: Problem) -> None:
    for term in (*problem.all_terms, *problem.program.lets.values()):
        for name in {read.name for read in term.formula.reads} & set(problem.matrices):
            raise DataError(
                f"`{name}` is an operator's array, but {term.span} reads it as a number"
            )
    for slot in problem.program.open_slots:
        array = problem.data.get(slot.name)
        length = slot.length if array is None else array.shape[slot.slot]
        if length < slot.length or (slot.exactly and length > slot.length):
            needs = (
                f"one for each of {slot.length} symbols"
                if slot.exactly
                else f"at least {slot.length}"
            )
            raise DataError(
                f"`{slot.name}` has {length} entries in slot {slot.slot + 1}, "
                f"but `{slot.span.text}` ({slot.span}) needs {needs}"
            )
    for term in (
        *problem.program.terms,
        *problem.program.lets.values(),
        *problem.program.measures.terms,
    ):
        for read in term.formula.reads:
            if declarations.kinds.get(read.name) == "param":
                for length, along in zip(problem.data[read.name].shape, read.slots, strict=True):
                    if along and length != problem.sizes[along.axis]:
                        raise DataError(
                            f"`{read}` ({term.span}) has {length} entries along `{along.axis}`, "
                            f"whose size is {problem.sizes[along.axis]}"
                        )


def _check_observation(problem: Problem, observation: Observation) -> None:
    distribution, name = DISTRIBUTIONS[observation.distribution], observation.name
    accepts, expected = distribution.accepts, distribution.data
    if observation.table in problem.data:
        table = problem.data[observation.table]
        sums = table.sum(axis=-1, dtype=np.float64)
        if (wrong := ~(np.abs(sums - 1) <= ROW_SUM_TOLERANCE)).any():
            raise DataError(
                f"each row of `{observation.table}` holds probabilities, but "
                f"row {first_index(wrong)} sums to {sums[wrong].flat[0]:g}, not 1"
            )
        expected += f" to {table.shape[-1] - 1}"

        def accepts(data: Array) -> Any:
            return distribution.accepts(data) & (data < table.shape[-1])

    if name not in problem.data:
        return
    data = problem.data[name]
    if data.dtype.kind != "f" and accepts(data.min()) and accepts(data.max()):
        return
    if not (right := accepts(data)).all() and (wrong := ~right & ~np.isnan(data)).any():
        raise DataError(
            f"`{name}` holds {data[wrong].flat[0]:g} at {first_index(wrong)}, but "
            f"{observation.distribution} data are {expected}. "
            f"Use NaN where nothing was observed.{distribution.remedy}"
        )
