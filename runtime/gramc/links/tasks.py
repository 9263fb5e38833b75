"""Runs one task on a bound scene, and makes a result of the answer."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array, plain
from gramc.backend.memory import require_memory
from gramc.links.binding import Binding
from gramc.links.copies import Distinct
from gramc.links.curves import Curves, broken_rule
from gramc.links.drawing import draw_scene
from gramc.links.estimation import estimate
from gramc.links.outcome import arrays_of, kinds_of, terms_of
from gramc.links.scene import NEXT, Scene, successors_of
from gramc.links.scorer import Scorer, accurate_scorer
from gramc.links.solve import solve
from gramc.links.thick import tasks as thick
from gramc.links.thick.fitting import ThickFit
from gramc.links.thick.grammar import is_thick, scatter_names
from gramc.options import check_options
from gramc.result import Result
from gramc.solving import Options
from gramc_compiler.errors import DataError

_SIMULATION = 204  # the purpose of a random key


def _options(
    task: str, given: Mapping[str, Any], count: int | None, may_close: bool = False
) -> Options:
    options = check_options(task, None, given)
    if options.loss not in (None, "likelihood"):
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
    if is_thick(scorer.law):
        raise DataError(
            f"`score` is for thin curves, since `{NEXT}` does not say where an axis lies. "
            "`map` reports the energy of the thick ones that it finds."
        )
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
    if is_thick(law):
        if stack:
            raise DataError("the axes of thick curves differ in size, so draw one scene at a time")
        return thick.draw(scorer, binding.count, corner, sides, rng)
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


def _plain(params: Mapping[str, Array]) -> dict[str, Any]:
    return {name: plain(value) for name, value in params.items()}


def _solved(task: str, binding: Binding, to_fit: list[str], options: Options) -> Result:
    if binding.successors is not None:
        raise DataError(
            f"`{task}` finds `{NEXT}`; to begin from one, give it in the option `start`"
        )
    only_thin = task == "sample" or options.start or options.temperature != (1.0,)
    if (only_thin or options.method not in (None, thick.METHOD)) and not is_thick(binding.law()):
        to_fit = [name for name in to_fit if name not in scatter_names(binding.visual)]
    # Where the width may be above 0, copies would be the narrowest curves of all.
    distinct = Distinct.of(binding) if binding.visual.thick and not only_thin else Distinct(binding)
    binding, scene = distinct.binding, distinct.binding.observed()
    if fit := estimate([binding], to_fit, options) if to_fit else None:
        binding = replace(binding, params=binding.params | fit.params)
    scorer = accurate_scorer(binding.law())
    if is_thick(scorer.law):
        start = fit.pieces if isinstance(fit, ThickFit) else []
        result = thick.infer(task, scorer, scene, options, start)
    else:
        result = _infer(task, scorer, scene, options)
    result = replace(distinct.restored(result), params=_plain(binding.params))
    if fit is None:
        return result
    return fit.reported(replace(result, diagnostics=result.diagnostics | {"fit": fit.diagnostics}))


def run_task(task: str, binding: Binding, to_fit: list[str], given: Mapping[str, Any]) -> Result:
    began = time.perf_counter()
    options = _options(task, given, binding.count, binding.visual.closed)
    if task in ("score", "simulate") and options.method not in (None, "exact"):
        raise DataError(f"`{task}` of dots has one method, `exact`")
    if task == "simulate":
        stack = given.get("draws") is not None
        result = _simulate(binding, accurate_scorer(binding.law()), options, stack)
    elif task == "score":
        scene = binding.observed()
        result = _score(accurate_scorer(binding.law()), scene, binding.successors)
    else:
        result = _solved(task, binding, to_fit, options)
    seconds = time.perf_counter() - began - result.timings.get("fit", 0)
    return replace(
        result,
        seed=None if task == "score" else options.seed,
        params=result.params or _plain(binding.params),
        timings=result.timings | {"solve": seconds},
    )


def fit_all(bindings: Sequence[Binding], names: list[str], given: Mapping[str, Any]) -> Result:
    options = _options("fit", given, None)
    fit = estimate(bindings, names, options)
    result = Result(
        "fit",
        fit.method,
        {},
        {},
        log_likelihood=fit.log_likelihood,
        approximate=any(binding.successors is None for binding in bindings),
        seed=options.seed,
        params=_plain(bindings[0].params | fit.params),
        diagnostics=fit.diagnostics,
    )
    return fit.reported(result)
