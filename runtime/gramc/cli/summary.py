"""The summary that a run prints: in comes a `Result`, and out come a few lines of text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import positions_of
from gramc.io.report import SCORES
from gramc.io.words import as_text
from gramc.measurement import Measurement
from gramc.result import Result, first_draw, heading

MOST_SYMBOLS_PRINTED, LONGEST_WORD_PRINTED = 100_000, 10_000
MOST_SHARES, MOST_PARAM_ENTRIES = 10, 24


def summary(
    result: Result,
    written: Sequence[Path] = (),
    scalars: Sequence[str] = (),
    objects: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """The text that a run prints. `scalars` names the `let`s that have no axes, and `objects` has
    the axes of those that number objects.

    Words stand on lines of their own, unless files hold them.
    """
    lines = [heading(result.task, result.method, result.approximate, result.seed)]
    if "curve" in result and "next" in result and "root" in result.terms:
        lines.append(_curves(first_draw(result["curve"])))
    for name in result:
        if name in result.fields:
            lines += _field(name, result, with_words=not written and result.task != "score")
    lines += [_objects(n, result[n], axes) for n, axes in (objects or {}).items() if n in result]
    if SCORES in result.diagnostics:
        lines.append(f"against the truth: {_scores(result.diagnostics[SCORES])}")
    whose = " of the returned fields" * (result.task == "mean")
    lines += [f"{name}{whose}: {_mean(result[name])}" for name in scalars if name in result]
    if result.energy is not None:
        lines.append(f"energy{whose}: {_mean(result.energy)}")
        if len(result.terms) > 1:
            lines += [f"  {name}: {_mean(value)}" for name, value in result.terms.items()]
    if result.task == "capacity":
        lines.append(f"capacity: {result.value:.12g} ± {result.error:.2g} bits a site")
    lines += _sums(result) + _measures(result)
    if result.bound is not None:
        lines.append(f"bound: {result.bound:.8g}")
    if result.params:
        lines.append(f"params: {pairs(result.params)}")
    if result.standard_errors:
        lines.append(f"standard errors: {pairs(result.standard_errors)}")
    if result.task == "fit" and result.log_likelihood is not None:
        lines.append(f"log likelihood: {result.log_likelihood:.12g}")
    if brief := {k: v for k, v in result.diagnostics.items() if isinstance(v, str | int | float)}:
        lines.append(f"diagnostics: {pairs(brief)}")
    if written:
        lines.append(f"wrote {', '.join(path.name for path in written)} in {written[0].parent}")
    return "".join(f"{line}\n" for line in lines)


def _sums(result: Result) -> list[str]:
    if result.count is not None:
        digits = str(Decimal(result.count))  # which has no limit on their number
        if len(digits) > LONGEST_WORD_PRINTED:
            digits = f"{digits[:20]}… ({len(digits):,} digits; --json gives them all)"
        return [f"count: {digits}"]
    if result.log_z is None:
        return []
    error = f" ± {result.error:.2g}" * bool(result.error)
    logs = {"log Z": result.log_z, "log likelihood": result.log_likelihood}
    slopes = {"gradient": result.gradient, "likelihood gradient": result.likelihood_gradient}
    lines = [f"{name}: {each:.12g}{error}" for name, each in logs.items() if each is not None]
    return lines + [f"{name}: {pairs(each)}" for name, each in slopes.items() if each]


def _measures(result: Result) -> list[str]:
    if result.task != "mean":
        plain = {name: each for name, each in result.measures.items() if name != "energy"}
        return [f"{name}: {_mean(each.value)}" for name, each in plain.items()]
    rows = [f"  {name}: {_estimate(each)}" for name, each in result.measures.items()]
    return ["means under the model:"] * bool(rows) + rows


def _estimate(found: Measurement) -> str:
    if np.size(found.value) > MOST_PARAM_ENTRIES:
        return f"{_brief(found.value)}, with errors up to {np.nanmax(found.error):.2g}"
    if np.ndim(found.value):
        errors = ", ".join(f"{error:.2g}" for error in found.error.flat)
        return f"{_brief(found.value)} ± [{errors}]"
    spread = "" if found.sd is None else f" (sd {found.sd:.3g})"
    return f"{found.value + 0.0:.8g} ± {found.error:.2g}{spread}"


def one_line(report: Mapping[str, Any]) -> str:
    """A batch's line for one report, which may have been read back from its file."""
    how = heading(*(report[key] for key in ("task", "method", "approximate", "seed")))
    if report.get("value") is not None:
        return f"{how}; {report['value']}"
    scores = f"; {_scores(report[SCORES])}" if SCORES in report else ""
    return f"{how}; energy {_mean(np.array(report['energy'], float))}{scores}"


def _scores(scores: Mapping[str, Any]) -> str:
    if isinstance(dice := scores["dice"], Mapping):
        return "Dice " + ", ".join(f"{each:.3f} for {symbol}" for symbol, each in dice.items())
    matched = ", F1 {f1:.3f} ({matched:,} matched, of {found:,} objects found and {true:,} true)"
    return f"Dice {dice:.3f}" + (matched.format(**scores) if "f1" in scores else "")


def _objects(name: str, numbers: Array, axes: Sequence[str]) -> str:
    counts = numbers.reshape(math.prod(numbers.shape[: -len(axes)]), -1).max(axis=1)
    held = f"{counts.item():,}" if counts.size == 1 else f"{_mean(counts)} a draw"
    return f"{name}[{', '.join(axes)}]: numbered objects: {held}"


def columns(rows: Mapping[str, str]) -> str:
    return table(list(rows.items()))


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _curves(curve: Array) -> str:
    sizes = np.unique(curve[curve >= 0], return_counts=True)[1]
    longest = f", the longest of {sizes.max():,} dots" if sizes.size else ""
    return f"{len(curve):,} dots: {len(sizes):,} curves{longest}; {np.sum(curve < 0):,} clutter"


def _field(name: str, result: Result, with_words: bool) -> Iterator[str]:
    axes, symbols, array = result.fields[name].axes, result.fields[name].symbols, result[name]
    shape = " × ".join(map(str, array.shape[-len(axes) :]))
    draws = f"{len(array):,} draws of " if array.ndim > len(axes) and len(array) > 1 else ""
    held = _shares(array, symbols) if symbols else _range(array)
    if result.fields[name].circular:
        held = _direction(array)
    yield f"{name}[{', '.join(axes)}]: {draws}{shape}; {held}"
    if with_words and symbols and len(axes) == 1:
        words = np.atleast_2d(array)
        length = max(1, words.shape[1])
        count = MOST_SYMBOLS_PRINTED // length if length <= LONGEST_WORD_PRINTED else 0
        yield from as_text(words[:count], symbols).decode().splitlines()
        if len(words) > count:
            yield f"({len(words) - count:,} not shown; -o writes every word)"


def _range(array: Array) -> str:
    return f"from {array.min():.4g} to {array.max():.4g}, mean {array.mean(dtype=float):.4g}"


def _direction(angles: Array) -> str:
    resultant = np.exp(1j * angles).mean()
    return f"mean direction {np.angle(resultant):.4g}, resultant length {abs(resultant):.4g}"


def _shares(array: Array, symbols: Sequence[int | str]) -> str:
    flat, counts = (
        array[~np.isnan(array)] if array.dtype.kind == "f" else array.reshape(-1),
        np.zeros(len(symbols), np.int64),
    )
    for piece in np.array_split(flat, 1 + flat.size // 2**20):  # counting takes 8 bytes a site
        counts += np.bincount(positions_of(piece, symbols), minlength=len(symbols))
    commonest = sorted(np.argsort(-counts, kind="stable")[:MOST_SHARES])
    shares = [f"{symbols[k]}: {counts[k] / max(1, flat.size):.1%}" for k in commonest]
    return ", ".join(shares + ["…"] * (len(symbols) > MOST_SHARES))


def _mean(value: Any) -> str:
    if np.size(value) == 1 or not np.isfinite(value).all():
        return f"{np.mean(value) + 0.0:.8g}"
    return f"mean {np.mean(value) + 0.0:.8g}, sd {np.std(value, ddof=1):.3g}"


def pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {_brief(value)}" for name, value in values.items())


def _brief(value: Any) -> str:
    if np.size(value) > MOST_PARAM_ENTRIES:
        return f"({' × '.join(map(str, np.shape(value)))} numbers)"
    if np.ndim(value):
        return f"[{', '.join(map(_brief, value))}]"
    return str(value) if isinstance(value, str | int) else f"{value:.6g}"
