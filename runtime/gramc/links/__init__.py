"""What a visual grammar does for each call of the API: it groups unordered dots into curves."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gramc.links.binding import bind
from gramc.result import Result
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError

if TYPE_CHECKING:
    from gramc.explain import Views

# Most imports wait for their function, since a model that is only checked has no use for numba.


def check(declarations: Declarations) -> None:
    bind(declarations, {}).law()


def energy(declarations: Declarations) -> dict[str, Any]:
    from gramc_compiler.explain.dots import expressions
    from gramc_compiler.visual.rules import lower_rules

    return expressions(lower_rules(declarations, declarations.constants()))


def explain(declarations: Declarations, data: Mapping[str, Any]) -> "Views":
    from gramc.links.views import views

    return views(declarations, data)


def run(
    task: str, declarations: Declarations, data: Mapping[str, Any], given: dict[str, Any]
) -> Result:
    from gramc.links.tasks import run_task

    if task not in ("sample", "map", "mean", "simulate", "score"):
        raise DataError(f"`{task}` is for models of fields, and this is a visual grammar")
    binding = bind(declarations, data)
    result = run_task(task, binding, declarations.to_fit_in_run(data), given)
    if binding.stride > 1 and task != "simulate":
        result.notes.append(
            f"Only one frame in {binding.stride} holds dots, so steps and params count those alone."
        )
    if binding.visual.closed and task == "simulate":
        result.notes.append("Only open curves are drawn, since closed ones have no start.")
    return result


def fit(
    declarations: Declarations,
    data_sets: Sequence[Mapping[str, Any]],
    names: list[str],
    given: dict[str, Any],
) -> Result:
    from gramc.links.tasks import fit_all

    given = {name: value for name, value in given.items() if name != "titles"}
    return fit_all([bind(declarations, data) for data in data_sets], names, given)
