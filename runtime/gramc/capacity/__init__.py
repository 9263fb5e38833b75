"""The capacity of a model: its terms and grammars in; log₂ Z a site, on an endless grid, out."""

import math
import time
from collections.abc import Mapping
from typing import Any

from gramc.backend import compiled
from gramc.backend.arrays import plain
from gramc.capacity.corner_transfer import from_corners
from gramc.capacity.endless import at_the_border, endless_graph
from gramc.capacity.unit_cell import MOST_ARCS, UnitCell
from gramc.capacity.vertex_model import Contraction, VertexModel, vertex_model
from gramc.options import check_options
from gramc.result import Result
from gramc.solving import Options, require_method
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError, NotConverged

BIT = math.log(2)  # in nats
AT_A_CRITICAL_POINT = 1e-5  # the error that corners reach; a larger one means that they struggled
NUMBERS_TO_CHECK, NUMBERS, NUMBERS_IF_ASKED = 5_000, 70_000, 1_200_000  # that a cylinder may hold


def capacity(
    declarations: Declarations,
    data: Mapping[str, Any],
    given: Mapping[str, Any],
    most_arcs: int = MOST_ARCS,
) -> Result:
    began, graph = time.perf_counter(), endless_graph(declarations, data)
    options = check_options("capacity", None, given)
    if len(options.temperature) > 1:
        raise DataError("`capacity` takes one `temperature`, not a list")
    cell = UnitCell(graph, options.temperature[0], most_arcs)
    terms = compiled.program(graph.origin).terms
    left_out = dict.fromkeys(term.name for term in terms if at_the_border(term, cell.axes))
    notes = [f"`{name}` stands at fixed positions, so it was left out." for name in left_out]
    methods = ["exact"] if cell.down is None else ["ctmrg", "cylinders"]
    require_method(options.method or methods[0], "capacity", methods, "this model")
    if cell.down is None:
        value, error, states = cell.log_root()
        found = Contraction("exact", value, error, {"states": states})
    else:
        found = _on_a_plane(vertex_model(cell), options)
    if options.tolerance and found.error / BIT > options.tolerance:
        notes.append("The error is above the `tolerance`, which would take too long to reach.")
    params = {name: graph.data[name] for name in declarations.names("param")}
    return Result(
        "capacity",
        found.method,
        {},
        {},
        value=found.value / BIT,
        error=found.error / BIT,
        params={name: plain(each) for name, each in params.items()},
        diagnostics=found.sizes,
        notes=notes,
        timings={"solve": time.perf_counter() - began},
    )


def _on_a_plane(model: VertexModel, options: Options) -> Contraction:
    """By corners. Cylinders, which hold every phase at once, check that it was the stable one."""
    from gramc.capacity.cylinders import around_cylinders  # which needs scipy

    corners = None if options.method == "cylinders" else from_corners(model, options)
    settled = corners and corners.error < AT_A_CRITICAL_POINT
    numbers = NUMBERS_IF_ASKED if options.tolerance or options.deadline else NUMBERS
    cylinders = None
    if options.method != "ctmrg":
        cylinders = around_cylinders(model, options, NUMBERS_TO_CHECK if settled else numbers)
    if corners and cylinders:
        better = cylinders.value > corners.value and not cylinders.agrees_with(
            corners.value, corners.error
        )
        return cylinders if better or cylinders.error < corners.error else corners
    if found := corners or cylinders:
        return found
    raise NotConverged("no large grid was found that obeys the hard rules")
