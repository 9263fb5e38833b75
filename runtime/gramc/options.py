"""Checks the options of a run."""

import numbers as number_types
import secrets
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from gramc.backend.arrays import numbers
from gramc.backend.threads import available_threads
from gramc.graph.arrays import positions, real_values
from gramc.graph.problem import Fields, Problem
from gramc.solving import Options
from gramc_compiler.check.declarations import OPTIONS
from gramc_compiler.errors import DataError, did_you_mean

NAMES = (*OPTIONS, "start", "choose", "progress")  # a `run` line cannot give these three
LOSSES = ("likelihood", "errors", "sites")


def check_options(task: str, problem: Problem | None, given: Mapping[str, Any]) -> Options:
    """Without a problem, `start` and `record` are left to the caller."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given:
        if name not in NAMES:
            hint = did_you_mean(name, NAMES) or "Data and params go in the mapping of data."
            raise DataError(f"there is no option `{name}`. {hint}")
    if "choose" in given:
        raise DataError("`choose` is an option of `map`, `sample` and `mean`, for fields")
    if "gradient" in given:
        raise DataError(f"`gradient` is an option of `evidence`, not of `{task}`")
    for name in ("start", "record") if task in ("evidence", "count") else ():
        if name in given:
            raise DataError(f"`{task}` takes no `{name}`")
    if (loss := given.get("loss")) not in (None, *LOSSES):
        raise DataError(f"there is no loss `{loss}`. The losses are {', '.join(LOSSES)}.")
    device = given.get("device", "cpu")
    if device not in ("cpu", "cuda"):
        raise DataError(f"there is no device `{device}`. The devices are cpu and cuda.")
    if device == "cuda" and (problem is None or task not in ("sample", "mean", "simulate")):
        raise DataError(f"`{task}` is CPU only for this model. Leave out `device`.")
    if "draws" in given and task not in ("sample", "simulate"):
        raise DataError(f"`draws` is an option of `sample` and `simulate`, not of `{task}`")
    draws = _whole(given, "draws", 1) or 1
    seed = _whole(given, "seed", 0)
    seconds = _positive(given, "seconds")
    temperature = _temperature(given.get("temperature", 1.0))
    return Options(
        seed=secrets.randbits(32) if seed is None else seed,
        threads=min(
            _whole(given, "threads", 1) or available_threads(), 4 * available_threads() + 60
        ),
        draws=draws,
        method=given.get("method"),
        sweeps=_whole(given, "sweeps", 1) or (len(temperature) if len(temperature) > 1 else None),
        start=_start(problem, given.get("start", {}), draws) if problem else {},
        temperature=temperature,
        record=_record(problem, given.get("record", ())) if problem else (),
        progress=bool(given.get("progress")),
        device=device,
        loss=loss,
        tolerance=_positive(given, "tolerance"),
        deadline=None if seconds is None else time.monotonic() + seconds,
    )


def _whole(given: Mapping[str, Any], name: str, least: int) -> int | None:
    if name not in given:
        return None
    value = given[name]
    whole = isinstance(value, number_types.Integral) or (
        isinstance(value, float) and value.is_integer()
    )
    if isinstance(value, bool) or not whole or value < least:
        raise DataError(f"`{name}` must be a whole number from {least}, not {value!r}")
    return int(value)


def _positive(given: Mapping[str, Any], name: str) -> float | None:
    if name not in given:
        return None
    value = given[name]
    if (
        isinstance(value, bool)
        or not isinstance(value, number_types.Real)
        or not 0 < float(value) < np.inf
    ):
        raise DataError(f"`{name}` must be a number above 0, not {value!r}")
    return float(value)


def _temperature(value: Any) -> tuple[float, ...]:
    schedule = numbers("temperature", value)
    if schedule.ndim > 1 or not ((schedule > 0) & np.isfinite(schedule)).all():
        raise DataError("`temperature` must be a number above 0, or a list of them")
    return tuple(map(float, schedule.flat))


def _start(problem: Problem, value: Any, draws: int) -> Fields:
    if not isinstance(value, Mapping):
        raise DataError("`start` is a mapping from the names of fields to arrays")
    start, program = {}, problem.program
    free = [*problem.free_reals, *problem.free]
    for name, array in value.items():
        if name not in free:
            if name in (*program.lets, *program.operations, *program.all_fields):
                continue  # so that an earlier result can be the start
            hint = did_you_mean(name, free) or ""
            raise DataError(f"`start` names `{name}`, which is no field. {hint}".strip())
        field, shape = program.all_fields[name], problem.shape(name)
        found = (positions if field.symbols else real_values)(field, array)
        if found.dtype == np.int16 or (not field.symbols and np.isnan(found).any()):
            raise DataError(f"the start of `{name}` holds NaN; it needs a value at every site")
        if found.shape not in ((), shape, (1, *shape), (draws, *shape)):
            raise DataError(
                f"the start of `{name}` has shape {found.shape}, but the field has {shape}"
            )
        found = np.broadcast_to(found, shape if found.ndim == 0 else found.shape)
        if name in problem.pinned:
            found = np.where(problem.pinned[name] < 0, found, problem.pinned[name]).astype(
                found.dtype
            )
        start[name] = found[0] if found.shape == (1, *shape) else found
    return start


def _record(problem: Problem, value: Any) -> tuple[str, ...]:
    program = problem.program
    known = (
        {part.name for part in program.terms}
        | {rule.name for rule in program.rules}
        | {*program.derived}
    )
    names = tuple(value) if isinstance(value, list | tuple | set) else (value,)
    for name in names:
        if name not in known:
            hint = (
                did_you_mean(str(name), known) or f"There are {', '.join(sorted(known)) or 'none'}."
            )
            raise DataError(f"`record` names `{name}`, which is no term or let. {hint}")
    return names
