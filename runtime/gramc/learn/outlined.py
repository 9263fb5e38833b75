"""Labels from outlined objects: a label image that is given for a `components` goes in, and the
field that it implies comes out.

The sites deep in an object are in the mask, its other sites only in `within`, and the rest in
neither. A site takes the symbol that makes it so, or stays unknown if several do.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array, first_index, numbers
from gramc.graph import arrays
from gramc.graph.bind import bind_params
from gramc.graph.evaluate import tabulate
from gramc.graph.objects import object_lets
from gramc.graph.problem import Problem
from gramc.operators.components import components, is_set
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Field, Operation
from gramc_compiler.ir.reads import Site, Slot

RIM = 0.5  # of an object's greatest depth


def cores_of(objects: Array) -> Array:
    """The sites that are well inside their object. No two objects' cores touch."""
    from scipy import ndimage

    faces = ndimage.generate_binary_structure(objects.ndim, 1)
    least, most = (
        each(objects, footprint=faces) for each in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    inner = (least == most) & (objects > 0)
    if inner.all():
        return np.asarray(inner)
    depths, pieces = ndimage.distance_transform_edt(inner) + 1, components(inner)
    deepest = np.zeros(pieces.max() + 1)
    np.maximum.at(deepest, pieces[inner], depths[inner])
    return np.asarray(inner & (depths > RIM * deepest[pieces]))


def _kinds(problem: Problem, operation: Operation) -> tuple[Field, Array]:
    """The field, and for each of its symbols 2 if it is in the mask, 1 if only within, else 0."""
    program = problem.program
    names = operation.operand, operation.arrays.get("within", operation.operand)
    fields = [program.fields[name] for name in operation.sources & {*program.fields}]
    refusal = DataError(
        f"`{operation.name}` ({operation.span}) can be given only if each site's symbol in one "
        "field decides its masks. Give that field."
    )
    if len(fields) != 1 or fields[0].axes != operation.axes:
        raise refusal
    [field], masks = fields, []
    site = Site(field.name, tuple(map(Slot, field.axes)))
    for name in names:
        if name == field.name:
            masks.append(is_set(np.array(field.symbols)))
        elif name in program.lets and {
            r.site for r in program.lets[name].formula.reads if r.placed
        } == {site}:
            masks.append(is_set(tabulate(problem, program.lets[name].formula, [site], {})))
        else:
            raise refusal
    return field, np.where(masks[0], 2, masks[1])


def with_outlines_as_labels(
    declarations: Declarations, data: Mapping[str, Any]
) -> Mapping[str, Any]:
    lets = [name for name in data if declarations.kinds.get(name) == "let"]
    if not lets:
        return data
    found = {name: value for name, value in data.items() if name not in lets}
    constants, origin = bind_params(declarations, found)
    problem = Problem(compiled.program(origin), {}, dict(constants.params), {}, {}, origin)
    for name in lets:
        if (operation := object_lets(problem.program).get(name)) is None:
            raise DataError(f"`{name}` is a let, and only one that is `components` can be given")
        (field, kinds), objects = _kinds(problem, operation), numbers(name, data[name])
        if field.name in found:
            raise DataError(f"`{name}` decides `{field.name}`, so give just one of them")
        if objects.ndim != len(field.axes):
            raise DataError(f"`{name}` has shape {objects.shape}, but needs {len(field.axes)} axes")
        unknown = np.isnan(objects)
        if (wrong := ~unknown & ~((objects >= 0) & (objects == np.rint(objects)))).any():
            raise DataError(
                f"`{name}` numbers objects from 1, with 0 for none, but is {objects[wrong][0]:g} "
                f"at {first_index(wrong)}"
            )
        objects = np.where(unknown, 0, objects).astype(np.int64)
        kind = (objects > 0) * (1 + cores_of(objects)) if 1 in kinds else 2 * (objects > 0)
        symbols = [np.flatnonzero(kinds == each) for each in range(3)]
        values = arrays.values(field, np.arange(len(kinds)))
        table = np.array([values[each[0]] if len(each) == 1 else np.nan for each in symbols])
        found[field.name] = np.where(unknown, np.nan, table[kind])
    return found
