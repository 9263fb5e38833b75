"""result.json: all of a result but its arrays, as strict JSON.

In comes a `Result`, and out comes text. Large params go in an archive beside it, and a saved
report gives back its params.
"""

import json
import math
import platform
import shutil
import zipfile
from collections.abc import Collection, Container, Mapping, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.cache import digest
from gramc.io import archives, finished
from gramc.io.atomic import write_bytes, writing
from gramc.io.loaded import read_text
from gramc.measurement import Measurement
from gramc.result import Result
from gramc_compiler.errors import DataError

REPORT, FORMAT_VERSION = "result.json", 1
SCORES = "truth"  # against known labels: one of a result's diagnostics, and a key of its own here
TOTALS = ("value", "error", "log_z", "count")  # which only some tasks have
MOST_SLOPES = 4096  # of one gradient; more are left to the archive
MOST_HASHED = 2**24  # bytes of one file, which take some hundredths of a second
MOST_LISTED = 2**16  # entries of one param, which are over 1 MB of text
LARGEST_NUMBER = 10**300  # most readers hold a number as a float, so a larger count is text
PACKAGES = ("gramc", "numpy", "numba")


def report(result: Result) -> str:
    return as_json(contents_of(result))


def params_archive(path: Path) -> Path:
    """Where the large params of a report go."""
    return path.with_name(f"{path.stem}.params.npz")


def write_report(
    path: Path, result: Result, not_saved: Container[str] = (), beside: Sequence[Path] = ()
) -> list[Path]:
    """Gives the files written. Of a large param that is `not_saved`, it keeps only the shape.

    It lists the run's other files, `beside`, so that a later run can tell them from a user's own.
    """
    contents, archive = outline_of(result), params_archive(path)
    large = {name: each for name, each in _large(result).items() if name not in not_saved}
    if large:
        path.unlink(missing_ok=True)  # so that it never names the archive of another run
        with writing(archive) as stream:
            archives.write_npz(stream, large)
    for name in large:
        contents["params"][name]["file"] = archive.name
    contents |= listing(path, [*beside, *[archive] * bool(large)])
    write_bytes(path, as_json(contents).encode())
    return [archive] * bool(large) + [path]


def listing(report: Path, files: Sequence[Path]) -> dict[str, Any]:
    """The key that lists a report's files. A fit leaves those of an earlier run, and their list."""
    listed = _listed(report) | {file.name: _digest(file) for file in files}
    return {"files": listed} if listed else {}


def clear_earlier(folder: Path, keep: Collection[Path] = ()) -> None:
    """Removes a folder's report, and the files that it lists unless they have changed since."""
    kept = {path.resolve() for path in keep}
    for name, recorded in _listed(folder / REPORT).items():
        path = folder / name
        is_inside = path.name == name and name != ".." and not path.is_symlink()
        is_kept = any(each.is_relative_to(path.resolve()) for each in kept)
        if is_inside and not is_kept and recorded and _digest(path) == recorded:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    (folder / REPORT).unlink(missing_ok=True)


def _listed(report: Path) -> dict[str, str]:
    try:
        return dict(json.loads(report.read_bytes())["files"]) if report.is_file() else {}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}


def _digest(path: Path) -> str:
    """Of a small file's contents, or else of sizes and times. Empty if there is nothing."""
    if not path.exists():
        return ""
    if path.is_file() and path.stat().st_size <= MOST_HASHED:
        return "".join(finished.digests([path]).values())
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    states = ((str(each.relative_to(path)), each.lstat()) for each in files)
    return digest([(name, state.st_size, state.st_mtime_ns) for name, state in states])


def _large(result: Result) -> dict[str, Array]:
    return {name: each for name, each in result.params.items() if np.size(each) > MOST_LISTED}


def outline_of(result: Result) -> dict[str, Any]:
    """`contents_of`, with only the shapes of large params."""
    shapes = {name: {"shape": np.shape(each)} for name, each in _large(result).items()}
    return contents_of(result) | {"params": result.params | shapes}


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
        **({"log_likelihood": result.log_likelihood} if result.task == "fit" else {}),
        **({"standard_errors": result.standard_errors} if result.standard_errors else {}),
        "fields": fields,
        **({SCORES: result.diagnostics[SCORES]} if SCORES in result.diagnostics else {}),
        "diagnostics": {key: each for key, each in result.diagnostics.items() if key != SCORES},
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


def read_params(path: Path) -> tuple[dict[str, Any], list[Path]]:
    """The params, and the files that held them."""
    try:
        contents = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: this is not JSON: {error}") from None
    if not isinstance(contents, dict) or not isinstance(contents.get("params"), dict):
        raise DataError(f'{path}: there is no "params" object here, as there is in a result.json')
    if contents.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        found = json.dumps(contents["format"])
        raise DataError(f"{path}: this has format {found}, and this gramc reads {FORMAT_VERSION}")
    params, files = {}, {path: None}
    for name, value in contents["params"].items():
        if isinstance(value, dict) and "shape" in value:
            params[name], archive = _archived(value, name, path)
            files[archive] = None
        else:
            params[name] = _numeric(value, name, path)
    return params, list(files)


def _archived(entry: Mapping[str, Any], name: str, path: Path) -> tuple[Array, Path]:
    if not isinstance(file := entry.get("file"), str) or file != Path(file).name:
        raise DataError(
            f"{path}: `{name}` is too large to be listed here, and no file beside it is named. "
            "Use the result.json that `gramc fit -o` wrote."
        )
    archive = path.parent / file
    try:
        with zipfile.ZipFile(archive) as held, held.open(f"{name}.npy") as stream:
            array = np.asarray(np.lib.format.read_array(stream, allow_pickle=False), float)
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"{path}: `{name}` cannot be read from {archive}: {error}") from None
    if list(array.shape) != entry["shape"] or np.isnan(array).any():
        raise DataError(f"{path}: {archive} does not hold the `{name}` that was saved with it")
    return array, archive


def _numeric(value: Any, name: str, path: Path) -> Any:
    try:
        array = np.asarray(value, dtype=float)
    except (ValueError, TypeError, OverflowError):
        array = np.array(math.nan)
    if np.isnan(array).any():
        raise DataError(f"{path}: `{name}` is neither a number nor a regular list of numbers")
    return value if isinstance(value, int) else array.tolist()
