"""Many draws as pieces that can run anywhere. The pieces do not depend on who runs them.

In comes a request for draws. Out comes one `Result`, joined from those of the pieces.
"""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gramc.cli.bindings import declarations
from gramc.cli.failures import Failure
from gramc.cli.workers import Workers
from gramc.measurement import Measurement
from gramc.model import Model
from gramc.result import Result
from gramc_compiler.syntax import tree

# A piece must outweigh its own test of convergence, which runs at least four chains.
FEWEST_DRAWS, FEWEST_SITES = 16, 2**20


def run_in_pieces(
    model: Model, task: str, data: Mapping[str, Any], options: Mapping[str, Any], workers: Workers
) -> Result:
    """Runs a task, with many draws cut into pieces. The first piece has the seed itself."""
    sizes = piece_sizes(model, task, data, options)
    if len(sizes) < 2:
        return model.run(task, data, **options)
    seed = secrets.randbits(32) if options.get("seed") is None else options["seed"]
    seeds = [seed, *np.random.SeedSequence(seed).generate_state(len(sizes) - 1, np.uint64) >> 1]
    quiet = workers.options_for_a_piece(options)
    calls = {
        f"piece {number + 1}": partial(
            model.run, task, data, **quiet | {"draws": n, "seed": int(s)}
        )
        for number, (n, s) in enumerate(zip(sizes, seeds, strict=True))
    }
    pieces = {}
    for name, outcome in workers.each(calls, "piece", options["progress"]):
        if isinstance(outcome, Failure):
            raise outcome.as_error(f"{name} of the draws")
        pieces[name] = outcome
    return _joined([pieces[name] for name in calls])


def piece_sizes(
    model: Model, task: str, data: Mapping[str, Any], options: Mapping[str, Any]
) -> list[int]:
    draws = options.get("draws", 1)
    if task != "sample" or not isinstance(draws, int) or draws < 2 * FEWEST_DRAWS:
        return [draws]
    # Each piece would estimate these anew, or have a start or a trace of its own.
    declared = declarations(model)
    estimates = (
        declared.to_fit_in_run(data) or declared.to_choose(data) or declared.all(tree.Expect)
    )
    if estimates or {"choose", "start", "record"} & set(options):
        return [draws]
    count = max(1, min(draws // FEWEST_DRAWS, draws * _sites(model, data, options) // FEWEST_SITES))
    return [(draws + number) // count for number in reversed(range(count))]


def _sites(model: Model, data: Mapping[str, Any], options: Mapping[str, Any]) -> int:
    """The number of sites that chains must sweep. Exact draws are quicker made than sent."""
    from gramc.graph.rules.windows import without_windows  # which need numba
    from gramc.plan import make_plan

    if dots := model.dots_name:
        return len(np.atleast_1d(data.get(dots, ())))
    problem = without_windows(model.graph(data))
    by_chains = problem.free_reals or options.get("method") not in (
        None,
        "exact",
        "chain",
        "rejection",
    )
    if by_chains or options.get("method"):
        return problem.free_sites if by_chains else 0
    iterative = bool(options.get("sweeps")) or np.size(options.get("temperature", 1)) > 1
    exact = make_plan("sample", problem, iterative=iterative).method == "exact"
    return 0 if exact else problem.free_sites


def _joined(pieces: Sequence[Result]) -> Result:
    first, timings = pieces[0], Counter[str]()
    for piece in pieces:
        timings.update(piece.timings)
    return replace(
        first,
        arrays={name: np.concatenate([piece[name] for piece in pieces]) for name in first},
        energy=np.concatenate([piece.energy for piece in pieces]),
        terms={name: np.concatenate([p.terms[name] for p in pieces]) for name in first.terms},
        measures={
            name: Measurement(np.concatenate([piece.measures[name].value for piece in pieces]))
            for name in first.measures
        },
        approximate=any(piece.approximate for piece in pieces),
        notes=list(dict.fromkeys(note for piece in pieces for note in piece.notes)),
        diagnostics={"pieces": len(pieces), "each": [piece.diagnostics for piece in pieces]},
        timings=dict(timings),
    )
