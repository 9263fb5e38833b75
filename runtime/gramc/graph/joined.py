"""Data sets that are lines, laid end to end as one problem, so that they share all its fixed costs.

Data sets go in, and come out in groups that differ only along the line. A group is bound as one
problem.
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array
from gramc.backend.arrays import numbers as as_numbers
from gramc.graph import arrays
from gramc.graph.bind import bind, bind_params
from gramc.graph.problem import Problem
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, GramError
from gramc_compiler.ir.passes.join_lines import AFTER, BEFORE, joinable, joined
from gramc_compiler.ir.program import Field, Program
from gramc_compiler.signature import Origin

DataSet = Mapping[str, Any]
LONGEST_JOINED = 2**16  # sites, over all draws; a longer line fills the lanes and hides its costs
MOST_JOINED = 2**20  # the same, of one problem, whose temporaries are then some tens of MB
FEWEST_JOINED = 2
Item = TypeVar("Item")
_NUMBERS = (int, float, np.generic)


def _line_axis(declarations: Declarations) -> str | None:
    """The one axis of all the fields, if they have no other."""
    axes = {declarations.axes_of(name) for name in declarations.names("field")}
    return axes.pop()[0] if len(axes) == 1 and len(min(axes)) == 1 else None


def _along(declarations: Declarations, axis: str) -> dict[str, int]:
    """The arrays that a data set may give on the axis, each with the place of that axis."""
    names = declarations.names("field", "input", "observation")
    axes = {name: declarations.axes_of(name) for name in names}
    return {name: own.index(axis) for name, own in axes.items() if axis in own}


def _sharing_params(
    declarations: Declarations, axis: str, data_sets: Sequence[DataSet]
) -> list[list[int]]:
    """The data sets that give the same names, and the same value to all that is not on the axis."""
    along, groups = _along(declarations, axis), []
    for numbers in _grouped(range(len(data_sets)), list(map(tuple, data_sets))):
        sets, keys = _picked(data_sets, numbers), []
        for name in (name for name in sets[0] if name != axis):
            values = list(map(operator.itemgetter(name), sets))
            if name not in along:
                keys.append(_identities(values))
            elif any(issubclass(kind, _NUMBERS) for kind in set(map(type, values))):
                keys.append([each if isinstance(each, _NUMBERS) else None for each in values])
        varying = [key for key in keys if len(set(key)) > 1]
        groups += _grouped(numbers, list(zip(*varying, strict=True))) if varying else [numbers]
    return groups


def _picked(items: Sequence[Item], numbers: Iterable[int]) -> list[Item]:
    return list(map(items.__getitem__, numbers))


def _grouped(numbers: Sequence[int], keys: Sequence[Hashable]) -> list[list[int]]:
    if keys and keys.count(keys[0]) == len(keys):
        return [list(numbers)]
    groups = defaultdict[Hashable, list[int]](list)
    for number, key in zip(numbers, keys, strict=True):
        groups[key].append(number)
    return list(groups.values())


def _identities(values: list[Any]) -> list[Hashable]:
    """A key for each value, which it shares with those next to it that are equal."""
    if all(map(operator.is_, values, itertools.repeat(values[0]))):
        return []
    keys, latest = dict[int, Hashable](), values[0]
    for value in values:
        if id(value) not in keys:
            latest = latest if value is latest or _equal(latest, value) else value
            keys[id(value)] = value if isinstance(value, _NUMBERS) else (id(latest),)
    return [keys[id(value)] for value in values]


def _equal(first: Any, second: Any) -> bool:
    masked = np.ma.isMaskedArray(first) or np.ma.isMaskedArray(second)
    return bool(not masked and np.array_equal(first, second))


@dataclass(frozen=True)
class Lines:
    """Data sets that can be joined, the longest first."""

    declarations: Declarations
    axis: str
    shared: DataSet
    numbers: list[int]  # in the whole list
    data_sets: list[DataSet]
    lengths: Array
    columns: dict[str, list[Array]]  # each one's array of a name

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice) -> "Lines":
        columns = {name: column[part] for name, column in self.columns.items()}
        return replace(
            self,
            numbers=self.numbers[part],
            data_sets=self.data_sets[part],
            lengths=self.lengths[part],
            columns=columns,
        )

    def bound(self, needs_data: bool) -> Problem:
        along, borders = _along(self.declarations, self.axis), np.append(0, self.lengths.cumsum())
        data = {name: np.concatenate(each, along[name]) for name, each in self.columns.items()}
        before = np.arange(borders[-1]) - borders[:-1].repeat(self.lengths)
        places = {BEFORE: before, AFTER: self.lengths.repeat(self.lengths) - 1 - before}

        def rewrite(problem: Problem) -> Problem:
            program = _joined_program(problem.origin, self.axis)
            return replace(problem.with_data(places), program=program, borders=borders)

        given = {**self.shared, **data, self.axis: borders[-1]}
        return bind(self.declarations, given, needs_data, rewrite=rewrite)


@lru_cache(maxsize=16)
def _joined_program(origin: Origin, axis: str) -> Program:
    return joined(compiled.program(origin), axis)


def _joinable_program(declarations: Declarations, axis: str, data: DataSet) -> Program | None:
    """The program of a data set, unless its lines cannot be joined or a param lies along them."""
    structure = {name: data[name] for name in declarations.structural if name in data}
    program = compiled.program(bind_params(declarations, structure)[1])
    terms = (*program.terms, *program.lets.values(), *program.measures.terms)
    params = (
        r for t in terms for r in t.formula.reads if declarations.kinds.get(r.name) == "param"
    )
    taken = {slot.axis for read in params for slot in read.placed}
    taken.update(*declarations.axes_in_defaults(data).values())
    for slot in program.open_slots:  # a symbol may index an input along the line
        taken.update(declarations.axes_of(slot.name)[slot.slot :][:1])
    for read in (read for term in terms for read in term.formula.reads):
        own = zip(declarations.axes_of(read.name), read.slots, strict=False)
        taken.update(along for along, slot in own if slot is None)
    return program if axis not in taken and joinable(program, axis) else None


def _as_lines(
    declarations: Declarations,
    program: Program,
    axis: str,
    data_sets: Sequence[DataSet],
    numbers: list[int],
) -> Iterator[Lines]:
    """Of some data sets with the same params, those that have one length each, by their shapes."""
    sets = _picked(data_sets, numbers)
    first = sets[0]
    along = {n: d for n, d in _along(declarations, axis).items() if n in first}
    along = {n: d for n, d in along.items() if not isinstance(first[n], _NUMBERS)}
    columns = {n: _column(program, n, list(map(operator.itemgetter(n), sets))) for n in along}
    sizes = (data[axis] for data in sets)
    lengths = [np.array([n if _is_size(n) else 0 for n in sizes])] if axis in first else []
    across = np.empty((len(sets), 0), int)
    for name, dimension in along.items():
        shapes = _shapes(columns[name], len(declarations.axes_of(name)))
        lengths.append(shapes[:, dimension])
        across = np.hstack([across, np.delete(shapes, dimension, 1)])
    if not lengths:
        return
    length = np.min(lengths, axis=0)
    left = np.flatnonzero((length == np.max(lengths, axis=0)) & (length > 0))
    left = left[np.argsort(-length[left], kind="stable")]
    shared = {name: first[name] for name in first if name not in along}
    while len(left):
        alike = (across[left] == across[left[0]]).all(axis=1)
        own, left = left[alike], left[~alike]
        order = own.tolist()
        taken = {name: _picked(column, order) for name, column in columns.items()}
        yield Lines(
            declarations,
            axis,
            shared,
            _picked(numbers, order),
            _picked(sets, order),
            length[own],
            taken,
        )


def _is_size(value: Any) -> bool:
    return isinstance(value, int | np.integer) and 0 < int(value) < 2**31


def _shapes(column: list[Array], rank: int) -> Array:
    """[data set, axis], with zeros for an array of another rank."""
    shapes = list(map(operator.attrgetter("shape"), column))
    if set(map(len, shapes)) != {rank}:
        shapes = [each if len(each) == rank else (0,) * rank for each in shapes]
    flat = np.fromiter(itertools.chain.from_iterable(shapes), int, rank * len(shapes))
    return flat.reshape(-1, rank)


_UNFIT = np.empty(())  # in place of a value that a run on its own will read, or refuse


def _column(program: Program, name: str, values: list[Any]) -> list[Array]:
    """Each value as an array of the numbers that a user could have given."""
    plain = set(map(type, values)) == {np.ndarray}
    if plain and all(
        each.kind in "biuf" for each in set(map(operator.attrgetter("dtype"), values))
    ):
        return values
    field = (program.fields | program.symbolic).get(name)
    if field and len(field.axes) == 1 and all(type(each) is str for each in values):
        try:
            found, lengths = arrays.spelt(field, values)
        except DataError:
            pass
        else:
            whole = arrays.observed_values(field, np.where(found < 0, np.nan, found))
            ends = itertools.pairwise([0, *lengths.cumsum().tolist()])
            shortest = 2 if name in program.fields else 1  # one symbol would fill a field
            return [whole[a:b] if b - a >= shortest else _UNFIT for a, b in ends]
    return [_array(field, name, each) for each in values]


def _array(field: Field | None, name: str, value: Any) -> Array:
    try:
        if not (field and arrays.is_text(value)):
            return as_numbers(name, value)
        found = arrays.positions(field, value)
    except DataError:
        return _UNFIT
    return arrays.observed_values(field, np.where(found < 0, np.nan, found))


def joinable_lines(
    declarations: Declarations,
    data_sets: Sequence[DataSet],
    serves: Callable[[Program, str, DataSet], bool],
    draws: int = 1,
) -> Iterator[tuple[Program, Lines]]:
    """The groups worth joining, of those whose program and first data set the caller `serves`."""
    if (axis := _line_axis(declarations)) is None or len(data_sets) < FEWEST_JOINED:
        return
    for numbers in _sharing_params(declarations, axis, data_sets):
        first = data_sets[numbers[0]]
        try:
            program = len(numbers) >= FEWEST_JOINED and _joinable_program(declarations, axis, first)
        except GramError:  # which a run on its own will raise
            continue
        if program and serves(program, axis, first):
            for lines in _as_lines(declarations, program, axis, data_sets, numbers):
                short = lines[int((lines.lengths * draws > LONGEST_JOINED).sum()) :]
                turns = short.lengths.cumsum() * draws // MOST_JOINED
                cuts = np.flatnonzero(np.diff(turns, prepend=-1, append=-1)).tolist()
                yield from ((program, short[a:b]) for a, b in itertools.pairwise(cuts))
