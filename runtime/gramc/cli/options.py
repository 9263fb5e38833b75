"""The options of a run, from the command line to the API.

In come click's values and the file's `run` line. Out come the keywords of a task.
"""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar

import click

from gramc.cli.bindings import TRUTH, Bindings, split, value_of
from gramc.cli.values import parse_literal
from gramc.model import Model
from gramc_compiler.errors import DataError

Command = TypeVar("Command", bound=Callable[..., Any])


def _temperature(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if (value := parse_literal(text)) is None:
        raise click.BadParameter(f"`{text}` is not a number or a list of numbers")
    return value


def _with_truth(command: Callable[..., Any]) -> Any:
    @wraps(command)
    def bound(assignments: Sequence[str], truth: str | None, **given: Any) -> Any:
        return command(assignments=[*assignments, *[f"{TRUTH}={truth}"] * bool(truth)], **given)

    return bound


def run_options(command: Command) -> Command:
    command = _with_truth(command)
    for option in reversed(
        [
            click.option(
                "--json", "as_json", is_flag=True, help="Print result.json, not a summary."
            ),
            click.option(
                "--draws", type=click.IntRange(min=1), help="How many independent draws to make."
            ),
            click.option(
                "--seed", type=click.IntRange(min=0), help="One seed always gives one result."
            ),
            click.option("--method", help="Use this method, and not the default."),
            click.option("--sweeps", type=int, help="Run exactly this many sweeps."),
            click.option("--tolerance", type=float, help="How precise the answer must be."),
            click.option("--seconds", type=float, help="Stop after about this long."),
            click.option("--loss", help="What a fit lowers: likelihood, errors or sites."),
            click.option("--threads", type=int, help="How many threads to use."),
            click.option("--device", type=click.Choice(["cpu", "cuda"]), help="Where kernels run."),
            click.option("--start", multiple=True, metavar="FIELD=VALUE", help="Begin from this."),
            click.option(
                "--temperature", callback=_temperature, help="A number, or a list for a schedule."
            ),
            click.option(
                "--record", multiple=True, metavar="NAMES", help="Keep these means for each sweep."
            ),
            click.option(
                "--choose",
                multiple=True,
                metavar="PARAM=LIST",
                help="Pick the value that best predicts held-out data.",
            ),
            click.option(
                "--gradient",
                multiple=True,
                metavar="NAMES",
                help="Differentiate evidence by these.",
            ),
            click.option(TRUTH, metavar="FILE", help="Report Dice and F1 against these labels."),
            click.option("--by", metavar="COLUMN", help="Make a data set of each of its values."),
        ]
    ):
        command = option(command)
    return command


def api_options(
    model: Model, task: str, given: dict[str, Any], bindings: Bindings
) -> dict[str, Any]:
    """A task's options: those given, over those of the file's `run` line if it is for this task."""
    if task == "fit" and bindings.truth:
        raise DataError(
            f"`fit` takes no `{TRUTH}`. Give labels as a field, as in `C=mask.png:0,255`."
        )
    starts = Bindings(bindings.data, files=bindings.files)
    start = {}
    for name, text in (split(model, assignment) for assignment in given["start"]):
        start[name] = value_of(model, name, text, starts)
    chosen = {**given, "start": start or None}
    for key in ("record", "gradient"):
        chosen[key] = [name.strip() for names in given[key] for name in names.split(",")] or None
    chosen["choose"] = dict(_candidates(model, text) for text in given["choose"]) or None
    defaults = model.default_options if task == model.default_task else {}
    defaults = defaults | {n: v for n, v in model.default_options.items() if n == "loss"}
    chosen = {name: value for name, value in chosen.items() if value is not None}
    return {**defaults, **chosen, "progress": sys.stderr.isatty()}


def _candidates(model: Model, assignment: str) -> tuple[str, list[Any]]:
    name, text = split(model, assignment)
    values = parse_literal(text)
    if not isinstance(values, list):
        raise DataError(f"`--choose {assignment}` needs a list of values, such as {name}=1,3,10")
    return name, values
