"""result.json: all of a result but its arrays, as strict JSON.

In comes a `Result`, and out comes text. A saved report gives back its params.
"""

import json
import math
import platform
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gramc.io.loaded import read_text
from gramc.measurement import Measurement
from gramc.result import Result
from gramc_compiler.errors import DataError

REPORT, FORMAT_VERSION = "result.json", 1
TOTALS = ("value", "error", "log_z", "count")  # which only some tasks have
MOST_SLOPES = 4096  # of one gradient; more are left to the archive
LARGEST_NUMBER = 10**300  # most readers hold a number as a float, so a larger count is text
PACKAGES = ("gramc", "numpy", "numba")


def report(result: Result) -> str:
    return as_json(contents_of(result))


def as_json(contents: object) -> str:
    return _indented(contents, "") + "\n"


def _indented(value: object, margin: str) -> str:
    """JSON with a line for each key. A list stays on one, as it may have a number a draw."""
    if not (isinstance(value, Mapping) and value):
        return json.dumps(_plain(value), allow_nan=False)
    inner = f"{margin}  "
    lines = (f"{inner}{json.dumps(str(key))}: {_indented(value[key], inner)}" for key in value)
    return "{\n" + ",\n".join(lines) + f"\n{margin}}}"


def contents_of(result: Result) -> dict[str, Any]:
    fields = {
        name: {"axes": field.axes, "symbols": field.symbols, "shape": result[name].shape}
        for name, field in result.fields.items()
        if name in result
    }
    return {
        "format": FORMAT_VERSION,
        "task": result.task,
        "method": result.method,
        "approximate": result.approximate,
        "notes": list(result.notes),
        "seed": result.seed,
        "energy": result.energy,
        "terms": dict(result.terms),
        "bound": result.bound,
        **{key: found for key in TOTALS if (found := getattr(result, key)) is not None},
        **(_evidence(result) if result.task == "evidence" else {}),
        "measures": {name: _measurement(each) for name, each in result.measures.items()},
        "params": result.params,
        "fields": fields,
        "diagnostics": result.diagnostics,
        "timings": result.timings,
        "versions": versions(),
    }


def _evidence(result: Result) -> dict[str, Any]:
    found: dict[str, Any] = {"log_likelihood": result.log_likelihood}
    for key in ("gradient", "likelihood_gradient"):
        found[key] = {
            name: each if np.size(each) <= MOST_SLOPES else {"shape": each.shape}
            for name, each in getattr(result, key).items()
        }
    return found


def _measurement(found: Measurement) -> dict[str, Any]:
    """Its trace is left to the archive, as are arrays."""
    parts = {"value": found.value, "error": found.error, "sd": found.sd}
    return parts if np.ndim(found.value) == 0 else {"shape": np.shape(found.value)}


@cache
def versions() -> dict[str, str]:
    from importlib import metadata

    found = {package: metadata.version(package) for package in PACKAGES}
    return {**found, "python": platform.python_version()}


def _plain(value: Any) -> Any:
    """A value as strict JSON holds it. Python and JavaScript both read "Infinity" as a number."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind != "f" or np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, int) and value >= LARGEST_NUMBER:
        return str(Decimal(value))  # which has no limit on its digits
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def read_params(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: this is not JSON: {error}") from None
    if not isinstance(contents, dict) or not isinstance(contents.get("params"), dict):
        raise DataError(f'{path}: there is no "params" object here, as there is in a result.json')
    if contents.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        found = json.dumps(contents["format"])
        raise DataError(f"{path}: this has format {found}, and this gramc reads {FORMAT_VERSION}")
    return {name: _numeric(value, name, path) for name, value in contents["params"].items()}


def _numeric(value: Any, name: str, path: Path) -> Any:
    try:
        array = np.asarray(value, dtype=float)
    except (ValueError, TypeError, OverflowError):
        array = np.array(math.nan)
    if np.isnan(array).any():
        raise DataError(f"{path}: `{name}` is neither a number nor a regular list of numbers")
    return value if isinstance(value, int) else array.tolist()
