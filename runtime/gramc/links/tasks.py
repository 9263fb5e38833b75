"""Runs one task on a bound scene, and makes a result of the answer."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.links.binding import Binding
from gramc.links.curves import Curves, broken_rule
from gramc.links.drawing import draw_scene
from gramc.links.estimation import estimate
from gramc.links.outcome import arrays_of, kinds_of, terms_of
from gramc.links.scene import NEXT, Scene, successors_of
from gramc.links.scorer import Scorer, accurate_scorer
from gramc.links.solve import solve
from gramc.options import check_options
from gramc.result import Result
from gramc.solving import Options
from gramc_compiler.errors import DataError

_SIMULATION = 204  # the purpose of a random key


def _options(
    task: str, given: Mapping[str, Any], count: int | None, may_close: bool = False
) -> Options:
    options = check_options(task, None, given)
    if options.loss != "likelihood":
        raise DataError("a visual grammar is fitted by its likelihood alone. Leave out `loss`.")
    if given.get("record"):
        raise DataError("`record` is for models of fields; a visual grammar has no terms to trace")
    start = given.get("start")
    if start is None or count is None:
        return options
    if not isinstance(start, Mapping) or NEXT not in start:
        raise DataError(f"`start` is a mapping that holds `{NEXT}`, such as an earlier result")
    successors = successors_of(start[NEXT], count)
    if broken := broken_rule(successors, may_close):
        raise DataError(f"`start` is no grouping: {broken}")
    return replace(options, start={NEXT: successors})


def _result(
    task: str, method: str, draws: list[tuple[dict[str, Array], dict[str, float]]], stack: bool
) -> Result:
    arrays: dict[str, Any] = dict(draws[0][0])
    terms: dict[str, Any] = dict(draws[0][1])
    if stack:
        arrays = {name: np.stack([each[name] for each, _ in draws]) for name in arrays}
        terms = {name: np.array([each[name] for _, each in draws]) for name in terms}
    return Result(task, method, arrays, {}, energy=sum(terms.values()), terms=terms)


def _score(scorer: Scorer, scene: Scene, successors: Array | None) -> Result:
    if successors is None:
        raise DataError(f"`score` needs `{NEXT}`: for each dot, the row of its successor or -1")
    if broken := broken_rule(successors, scorer.law.visual.closed):
        result = Result("score", "exact", {NEXT: successors}, {}, energy=math.inf)
    else:
        curves = Curves.of_successors(successors)
        running = scorer.running(scene, curves)
        arrays = arrays_of(curves, kinds_of(scorer, scene, curves))
        result = _result(
            "score", "exact", [(arrays, terms_of(scorer.law, curves, running[curves.lasts]))], False
        )
        if result.energy == math.inf:
            dot = curves.dots[running.argmax()]
            broken = f"`{scorer.law.visual.name}` cannot draw the curve at dot {dot}"
    return replace(result, broken=broken, diagnostics={"broken": broken} if broken else {})


def _simulate(binding: Binding, scorer: Scorer, options: Options, stack: bool) -> Result:
    law, visual = scorer.law, binding.visual
    if binding.successors is not None:
        raise DataError(f"`simulate` draws the grouping with the dots, so it takes no `{NEXT}`")
    if stack and binding.count is None:
        raise DataError(f"several draws need one size; give `{visual.count_axis}`")
    box, corner = binding.box, np.zeros(law.dimensions)
    if box is None and binding.scene is not None and len(binding.scene):
        given = binding.scene.points[:, : law.dimensions]
        box, corner = np.ptp(given, axis=0), given.min(axis=0)
    if box is None and not all(each.chart.centre for each in visual.productions):
        raise DataError(
            f"`{visual.name}` has a uniform point, and without data there is no box for it. "
            "Add a `param box`, the length of its side."
        )
    require_memory(150 * options.draws * (binding.count or 0), "these dots")
    rng, sides = np.random.default_rng(options.key(_SIMULATION)), np.ones(1) if box is None else box
    draws = [draw_scene(binding, scorer, corner, sides, rng) for _ in range(options.draws)]
    return _result("simulate", "exact", draws, stack)


def _infer(task: str, scorer: Scorer, scene: Scene, options: Options) -> Result:
    require_memory(50 * options.draws * len(scene), f"{options.draws:,} groupings")
    grouped = solve(task, scorer, scene, options)
    rng = np.random.default_rng(options.key(_SIMULATION)) if task == "sample" else None
    draws = [
        (
            arrays_of(curves, kinds_of(scorer, scene, curves, rng)),
            terms_of(scorer.law, curves, energies),
        )
        for curves, energies in zip(grouped.curves, grouped.energies, strict=True)
    ]
    if task == "mean" and grouped.pairs:
        (tails, heads, linked), arrays = grouped.pairs, draws[0][0]
        chosen = arrays[NEXT][tails] == heads
        arrays["link"] = np.zeros(len(scene))
        arrays["link"][tails[chosen]] = np.minimum(linked[chosen], 1)
    result = _result(task, grouped.method, draws, task == "sample")
    bound = result.energy if (task, grouped.method) == ("map", "exact") else None
    return replace(
        result,
        bound=bound,
        approximate=grouped.approximate,
        diagnostics=grouped.diagnostics,
        notes=grouped.notes,
    )


def _notes_on_fit(diagnostics: Mapping[str, Any]) -> list[str]:
    if diagnostics.get("converged", True):
        return []
    return [f"The fit had not converged after {diagnostics['rounds']} rounds of EM."]


def _plain(params: Mapping[str, Array]) -> dict[str, Any]:
    return {name: value if value.ndim else float(value) for name, value in params.items()}


def run_task(task: str, binding: Binding, to_fit: list[str], given: Mapping[str, Any]) -> Result:
    began, options = (
        time.perf_counter(),
        _options(task, given, binding.count, binding.visual.closed),
    )
    if task in ("score", "simulate") and options.method not in (None, "exact"):
        raise DataError(f"`{task}` of dots has one method, `exact`")
    fitting: dict[str, Any] = {}
    if task == "simulate":
        stack = given.get("draws") is not None
        result = _simulate(binding, accurate_scorer(binding.law()), options, stack)
    elif task == "score":
        scene = binding.observed()
        result = _score(accurate_scorer(binding.law()), scene, binding.successors)
    else:
        scene = binding.observed()
        if binding.successors is not None:
            raise DataError(
                f"`{task}` finds `{NEXT}`; to begin from one, give it in the option `start`"
            )
        if to_fit:
            params, fitting["fit"] = estimate([binding], to_fit, options)
            binding = replace(binding, params=binding.params | params)
        result = _infer(task, accurate_scorer(binding.law()), scene, options)
    return replace(
        result,
        seed=None if task == "score" else options.seed,
        params=_plain(binding.params),
        diagnostics=result.diagnostics | fitting,
        notes=result.notes + _notes_on_fit(fitting.get("fit", {})),
        timings={"solve": time.perf_counter() - began},
    )


def fit_all(bindings: Sequence[Binding], names: list[str], given: Mapping[str, Any]) -> Result:
    options = _options("fit", given, None)
    params, diagnostics = estimate(bindings, names, options)
    return Result(
        "fit",
        "em",
        {},
        {},
        approximate=any(binding.successors is None for binding in bindings),
        seed=options.seed,
        params=_plain(bindings[0].params | params),
        diagnostics=diagnostics,
        notes=_notes_on_fit(diagnostics),
    )
