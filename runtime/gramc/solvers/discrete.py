"""Carries out a plan for discrete fields: a plan and options in, an answer out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gramc.backend import compiled
from gramc.exact import elimination, forward_backward, lines
from gramc.exact.stationary import sample_chain
from gramc.exact.viterbi import viterbi
from gramc.graph.factor_graph import factor_graph
from gramc.graph.problem import Fields, Problem
from gramc.graph.score import recorded
from gramc.mcmc.samplers import gibbs_sampler
from gramc.mcmc.tasks import of_given_length
from gramc.messages.belief_propagation import belief_propagation
from gramc.messages.network import why_not_messages
from gramc.optimise.annealing import annealed
from gramc.optimise.discrete import minimise_by_min_cut, minimise_by_trws
from gramc.optimise.mean_field import relax
from gramc.plan import Plan, make_plan
from gramc.solvers import rejection
from gramc.solvers.labels import best_labels
from gramc.solvers.markov import by_markov_chains
from gramc.solvers.measures import measured, site_by_site
from gramc.solving import Answer, Options
from gramc_compiler.ir.program import ENERGY

SWEEPS_A_STEP = 40  # of EM, where beliefs cannot be had
_ALONG_LINES = {"sample": forward_backward.sample, "mean": forward_backward.mean, "map": viterbi}
_BY_ELIMINATION = {
    "sample": elimination.sample,
    "mean": elimination.mean,
    "map": elimination.lowest,
}


def _exact(plan: Plan, options: Options) -> Answer:
    solver = (_BY_ELIMINATION if plan.eliminates else _ALONG_LINES)[plan.task]
    # It makes no sweeps, so of a schedule only the end matters.
    answer = solver(plan.graph, replace(options, temperature=options.temperature[-1:]))
    if not answer.fields:
        answer.fields = best_labels(plan.graph, options, answer.probabilities, exactly=True)
    answer.trace = {
        name: np.array([recorded(plan.graph, name, answer.fields)]) for name in options.record
    }
    return answer


def _chain(plan: Plan, options: Options) -> Answer:
    grammars, rules = compiled.grammars(plan.graph.origin), plan.graph.program.rules
    chains = {rule.name: grammars[rule.grammar].relaxed.stationary_chain() for rule in rules}
    answer = sample_chain(plan.graph, options, chains)
    answer.notes.append("The stationary chain ignores the ends of a line, so it is biased there.")
    return answer


def _propagated(plan: Plan, options: Options) -> Answer:
    answer = belief_propagation(plan.graph, options)
    answer.notes.insert(0, "Belief propagation is exact only on trees; around loops it is biased.")
    return answer


def _by_rejection(plan: Plan, options: Options) -> Answer:
    tasks = {"sample": rejection.sample, "mean": rejection.mean, "map": rejection.lowest}
    return tasks[plan.task](plan.graph, options, solve)


_RUNNERS: dict[str, Callable[[Plan, Options], Answer]] = {
    "exact": _exact,
    "chain": _chain,
    "rejection": _by_rejection,
    "gibbs": by_markov_chains,
    "cluster": by_markov_chains,
    "tempering": by_markov_chains,
    "langevin": by_markov_chains,
    "bp": _propagated,
    "meanfield": lambda plan, options: relax(plan.graph, options, "meanfield"),
    "descent": lambda plan, options: relax(plan.graph, options, "descent"),
    "trw": lambda plan, options: minimise_by_trws(plan.graph, options),
    "min_cut": lambda plan, options: minimise_by_min_cut(plan.graph, options),
    "anneal": lambda plan, options: annealed(plan.graph, options),
}


_BY_CHAINS = ("gibbs", "cluster", "tempering")  # these measure as they run


def carry_out(plan: Plan, options: Options) -> Answer:
    if not plan.graph.free:
        return Answer("exact", {})
    answer = _RUNNERS[plan.method](plan, options)
    if not answer.fields:
        answer.fields = best_labels(plan.graph, options, answer.probabilities)
    if plan.task == "mean" and plan.method not in _BY_CHAINS:
        _measure(plan, options, answer)
    return answer


def _measure(plan: Plan, options: Options, answer: Answer) -> None:
    """Adds the measures to an answer that no chains made. Those that it has exactly, it keeps."""
    if ENERGY in answer.measures and not plan.graph.program.measures.names:
        return
    if answer.approximate:
        draw = site_by_site(answer.probabilities)
        answer.notes.append("The measures are those of independent sites with these probabilities.")
    else:

        def draw(seed: int, count: int) -> Fields:
            drawing = replace(options, seed=seed, draws=count, record=(), progress=False)
            return _RUNNERS[plan.method](replace(plan, task="sample"), drawing).fields

    drawn = measured(plan.graph, options, draw)
    answer.measures = drawn | {
        name: replace(drawn[name], value=exact.value, error=exact.error)
        for name, exact in answer.measures.items()
    }


def solve(task: str, problem: Problem, options: Options) -> Answer:
    """Plans a task on a problem that has no unknown real field, and carries it out."""
    plan = make_plan(task, problem, options.method, options.device, options.iterative)
    return carry_out(plan, options)


def marginals(problem: Problem, options: Options) -> Answer:
    """Probabilities by the quickest sound method, for the steps of EM."""
    graph = factor_graph(problem)
    if lines.why_not_exact(graph) is None:
        return Answer("exact", {}, forward_backward.marginals(graph, options))
    if why_not_messages(graph) is None:
        return belief_propagation(graph, options)
    return of_given_length(
        "mean", graph, replace(options, sweeps=SWEEPS_A_STEP), gibbs_sampler(graph)
    )
